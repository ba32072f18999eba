# Finds what the number library and its tests build on. Installed packages come first. Only a
# top-level build downloads, and then only pinned releases. Offline, it goes on without them.
include(FetchContent)

function(fewbits_fetch name repository tag)
  set(archive ${PROJECT_BINARY_DIR}/_deps/${name}-${tag}.tar.gz)
  if(NOT EXISTS ${archive})
    file(DOWNLOAD https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz ${archive}
         TLS_VERIFY ON INACTIVITY_TIMEOUT 20 TIMEOUT 120 STATUS status)
    if(NOT status MATCHES "^0;")
      file(REMOVE ${archive})
      message(STATUS "fewbits: ${name} is not installed, and could not be downloaded (${status})")
      return()
    endif()
  endif()
  FetchContent_Declare(${name} URL ${archive} DOWNLOAD_EXTRACT_TIMESTAMP ON SYSTEM)
  FetchContent_MakeAvailable(${name})
endfunction()

# Each of these defines its library's usual target, if it can.

macro(fewbits_find_xsimd)
  if(NOT TARGET xsimd)
    find_package(xsimd 14 CONFIG QUIET GLOBAL)
  endif()
  if(NOT TARGET xsimd AND PROJECT_IS_TOP_LEVEL)
    set(XSIMD_SKIP_INSTALL ON)
    fewbits_fetch(xsimd xtensor-stack/xsimd 14.2.0)
  endif()
endmacro()

macro(fewbits_find_catch2)
  find_package(Catch2 3 CONFIG QUIET)
  if(NOT Catch2_FOUND)
    fewbits_fetch(Catch2 catchorg/Catch2 v3.8.1)
  endif()
endmacro()

macro(fewbits_find_benchmark)
  find_package(benchmark CONFIG QUIET)
  if(NOT benchmark_FOUND)
    set(BENCHMARK_ENABLE_TESTING OFF)
    set(BENCHMARK_ENABLE_INSTALL OFF)
    fewbits_fetch(benchmark google/benchmark v1.9.4)
  endif()
endmacro()
