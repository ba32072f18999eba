# Finds what fewbits builds on. Installed packages come first. Only a top-level build downloads,
# and then only pinned releases.
include(FetchContent)

macro(fewbits_fetch name repository tag)
  FetchContent_Declare(${name} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
                       DOWNLOAD_EXTRACT_TIMESTAMP ON SYSTEM)
  FetchContent_MakeAvailable(${name})
endmacro()

# Sets fewbits_has_xsimd.
macro(fewbits_find_xsimd)
  if(NOT TARGET xsimd)
    find_package(xsimd 14 CONFIG QUIET GLOBAL)
  endif()
  if(NOT TARGET xsimd AND PROJECT_IS_TOP_LEVEL)
    set(XSIMD_SKIP_INSTALL ON)
    fewbits_fetch(xsimd xtensor-stack/xsimd 14.2.0)
  endif()
  if(TARGET xsimd)
    set(fewbits_has_xsimd ON)
  endif()
endmacro()

macro(fewbits_require_catch2)
  find_package(Catch2 3 CONFIG QUIET)
  if(NOT Catch2_FOUND)
    fewbits_fetch(Catch2 catchorg/Catch2 v3.8.1)
    list(APPEND CMAKE_MODULE_PATH ${catch2_SOURCE_DIR}/extras)
  endif()
endmacro()

macro(fewbits_require_benchmark)
  find_package(benchmark CONFIG QUIET)
  if(NOT benchmark_FOUND)
    set(BENCHMARK_ENABLE_TESTING OFF)
    set(BENCHMARK_ENABLE_INSTALL OFF)
    fewbits_fetch(benchmark google/benchmark v1.9.4)
  endif()
endmacro()
