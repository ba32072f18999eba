find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(fewbits_cli main.cpp arguments.cpp console.cpp running.cpp
                           check.cpp checkpoints.cpp compare.cpp convert.cpp edit.cpp export.cpp
                           inspect.cpp run.cpp tune.cpp)
target_link_libraries(fewbits_cli PRIVATE fewbits::onnx_compiled fewbits::safetensors CLI11::CLI11
                                          nlohmann_json::nlohmann_json)
fewbits_strict_warnings(fewbits_cli)

# CLI11's definitions are compiled once. They would take two fifths of each subcommand's time.
find_path(FEWBITS_CLI11_DEFINITIONS App_inl.hpp PATH_SUFFIXES CLI/impl include/CLI/impl)
if(FEWBITS_CLI11_DEFINITIONS)
  file(GLOB definitions ${FEWBITS_CLI11_DEFINITIONS}/*_inl.hpp)
  list(TRANSFORM definitions REPLACE ".*/(.*)" "#include <CLI/impl/\\1>\n")
  string(JOIN "" definitions ${definitions})
  file(CONFIGURE OUTPUT cli11.cpp CONTENT "${definitions}")
  target_sources(fewbits_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
  target_compile_definitions(fewbits_cli PRIVATE CLI11_COMPILE)
endif()

# These three share most of their headers, which are then read once.
set_source_files_properties(running.cpp compare.cpp run.cpp PROPERTIES UNITY_GROUP running)

# These two use the same kernels, which are then compiled once.
set_source_files_properties(checkpoints.cpp export.cpp PROPERTIES UNITY_GROUP checkpoints)
set_target_properties(fewbits_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

# The loader looks for ONNX Runtime along the run path: where the build found it or, once the
# command is installed, beside it.
find_library(FEWBITS_ONNXRUNTIME_LIBRARY onnxruntime)
if(FEWBITS_ONNXRUNTIME_LIBRARY)
  cmake_path(GET FEWBITS_ONNXRUNTIME_LIBRARY PARENT_PATH runtime_folder)
  set_property(TARGET fewbits_cli APPEND PROPERTY BUILD_RPATH ${runtime_folder})
endif()
set_property(TARGET fewbits_cli APPEND PROPERTY INSTALL_RPATH
             $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/../${CMAKE_INSTALL_LIBDIR})

set_target_properties(fewbits_cli PROPERTIES OUTPUT_NAME fewbits
                                             RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
