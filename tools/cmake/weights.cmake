# Defines fewbits::weights, on which the other libraries for models build, and fewbits::arrays. A
# build and an installed package both use this file, and both set `fewbits_models` to the folder
# with the sources.
#
# Each library is compiled in its user's build, and only if it is linked, because protobuf's ABI
# depends on the version and the compiler.

# Defines fewbits::NAME. Its sources share most of their templates and kernels, so compiling them as
# one takes far less time.
function(fewbits_add_library name)
  add_library(fewbits_${name} STATIC EXCLUDE_FROM_ALL ${fewbits_models}/bundles/${name}.cpp)
  add_library(fewbits::${name} ALIAS fewbits_${name})
  set_target_properties(fewbits_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(fewbits_${name} PUBLIC ${ARGN})
endfunction()

if(UNIX AND NOT TARGET fewbits::weights)
  find_package(Threads GLOBAL QUIET)
  if(Threads_FOUND)
    fewbits_add_library(weights fewbits::fewbits Threads::Threads)
    # Once they are installed, these headers lie among those of the number library.
    if(EXISTS ${fewbits_models}/include)
      target_include_directories(fewbits_weights PUBLIC ${fewbits_models}/include)
    endif()
    fewbits_add_library(arrays fewbits::weights)
  endif()
endif()

if(TARGET fewbits::weights AND NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.11 CONFIG QUIET GLOBAL)
endif()
