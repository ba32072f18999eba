cmake_minimum_required(VERSION 3.25)

file(STRINGS include/fewbits/version.hpp version_line REGEX "define FEWBITS_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(fewbits VERSION ${version} LANGUAGES CXX
        DESCRIPTION "Low-precision floats with SIMD bulk converters")

option(FEWBITS_USE_XSIMD "Use xsimd for the portable kernels, if it is found" ON)
option(FEWBITS_ONNX "Define fewbits::onnx, if the onnx library is found" ON)
option(FEWBITS_BUILD_CLI "Build the fewbits command, given fewbits::onnx" ${PROJECT_IS_TOP_LEVEL})
option(FEWBITS_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(FEWBITS_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(FEWBITS_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(FEWBITS_WARNINGS_AS_ERRORS "Fail on warnings in the project's own programs" OFF)

include(GNUInstallDirs)
include(tools/cmake/dependencies.cmake)
include(tools/cmake/warnings.cmake)

add_library(fewbits INTERFACE)
add_library(fewbits::fewbits ALIAS fewbits)
target_compile_features(fewbits INTERFACE cxx_std_17)
target_include_directories(fewbits INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

if(FEWBITS_USE_XSIMD)
  fewbits_find_xsimd()
endif()
if(fewbits_has_xsimd)
  # An installed package looks for xsimd again, on its user's machine.
  target_link_libraries(fewbits INTERFACE $<BUILD_INTERFACE:xsimd>)
  target_compile_definitions(fewbits INTERFACE $<BUILD_INTERFACE:FEWBITS_USE_XSIMD>)
endif()

if(FEWBITS_ONNX)
  fewbits_find_onnx()
endif()
if(fewbits_has_onnx)
  add_library(fewbits_onnx INTERFACE)
  add_library(fewbits::onnx ALIAS fewbits_onnx)
  set_target_properties(fewbits_onnx PROPERTIES EXPORT_NAME onnx)
  target_link_libraries(fewbits_onnx INTERFACE fewbits::fewbits ONNX::onnx ONNX::onnx_proto
                                               protobuf::libprotobuf Threads::Threads)
elseif(PROJECT_IS_TOP_LEVEL)
  message(STATUS "fewbits: without onnx 1.22, the rewriter and the command line are left out")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CXX_STANDARD 17 CACHE STRING "C++ standard of the project's own programs")
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
endif()

if(FEWBITS_BUILD_CLI AND TARGET fewbits::onnx AND EXISTS ${PROJECT_SOURCE_DIR}/tools/cli)
  add_subdirectory(tools/cli)
endif()
if(FEWBITS_BUILD_TESTS)
  enable_testing()
  fewbits_require_catch2()
  find_package(Python3 COMPONENTS Interpreter)
  add_subdirectory(tests)
endif()
