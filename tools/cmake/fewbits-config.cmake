# find_package(fewbits) gives fewbits::fewbits, with xsimd if it is found and FEWBITS_USE_XSIMD is
# not off. The components `safetensors`, `onnx`, `onnx_run` and `onnx_compiled` give the targets of
# those names.
if(NOT TARGET fewbits::fewbits)
  include(${CMAKE_CURRENT_LIST_DIR}/fewbits-targets.cmake)
  if(FEWBITS_USE_XSIMD OR NOT DEFINED FEWBITS_USE_XSIMD)
    find_package(xsimd 14 CONFIG QUIET)
    if(xsimd_FOUND)
      target_link_libraries(fewbits::fewbits INTERFACE xsimd)
      target_compile_definitions(fewbits::fewbits INTERFACE FEWBITS_USE_XSIMD)
    endif()
  endif()
endif()

foreach(fewbits_component IN LISTS fewbits_FIND_COMPONENTS)
  if(fewbits_component STREQUAL "safetensors")
    include(${CMAKE_CURRENT_LIST_DIR}/safetensors.cmake)
  else()
    include(${CMAKE_CURRENT_LIST_DIR}/rewriter.cmake)
  endif()
  if(TARGET fewbits::${fewbits_component})
    set(fewbits_${fewbits_component}_FOUND ON)
  elseif(fewbits_FIND_REQUIRED_${fewbits_component})
    set(fewbits_FOUND OFF)
    set(fewbits_NOT_FOUND_MESSAGE "The component ${fewbits_component} is unknown, or what it needs \
was not found. onnx and onnx_compiled need the CMake packages Protobuf and ONNX 1.22 or later. \
onnx_run also needs libzip and ONNX Runtime's headers. safetensors needs nlohmann_json 3.11.")
  endif()
endforeach()
