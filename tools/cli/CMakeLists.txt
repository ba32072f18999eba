# What every build of the command has: all that is not about ONNX.
add_library(fewbits_cli_common OBJECT main.cpp arguments.cpp console.cpp json.cpp calibration.cpp
                                      check.cpp checkpoints.cpp convert.cpp export.cpp inspect.cpp
                                      printing.cpp)
target_link_libraries(fewbits_cli_common PUBLIC fewbits::safetensors CLI11::CLI11)
fewbits_strict_warnings(fewbits_cli_common)

# CLI11's definitions are compiled once. They would take two fifths of each subcommand's time.
find_path(FEWBITS_CLI11_DEFINITIONS App_inl.hpp PATH_SUFFIXES CLI/impl include/CLI/impl)
if(FEWBITS_CLI11_DEFINITIONS)
  file(GLOB definitions ${FEWBITS_CLI11_DEFINITIONS}/*_inl.hpp)
  list(TRANSFORM definitions REPLACE ".*/(.*)" "#include <CLI/impl/\\1>\n")
  string(JOIN "" definitions ${definitions})
  file(CONFIGURE OUTPUT cli11.cpp CONTENT "${definitions}")
  target_sources(fewbits_cli_common PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
  target_compile_definitions(fewbits_cli_common PUBLIC CLI11_COMPILE)
endif()

# Each group shares most of its headers, which are then read once.
set_source_files_properties(main.cpp arguments.cpp calibration.cpp check.cpp checkpoints.cpp convert.cpp
                            export.cpp inspect.cpp PROPERTIES UNITY_GROUP commands)
set_source_files_properties(console.cpp json.cpp printing.cpp PROPERTIES UNITY_GROUP output)
set_source_files_properties(onnx/edit.cpp onnx/files.cpp onnx/json.cpp onnx/models.cpp
                            PROPERTIES UNITY_GROUP models)
set_source_files_properties(onnx/compare.cpp onnx/run.cpp onnx/running.cpp onnx/tune.cpp
                            PROPERTIES UNITY_GROUP running)
set_target_properties(fewbits_cli_common PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

add_executable(fewbits_cli)
target_link_libraries(fewbits_cli PRIVATE fewbits_cli_common)
fewbits_strict_warnings(fewbits_cli)
set_target_properties(fewbits_cli PROPERTIES OUTPUT_NAME fewbits UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                                             RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(NOT TARGET fewbits::onnx_run)
  target_sources(fewbits_cli PRIVATE without_onnx.cpp)
  return()
endif()

target_sources(fewbits_cli PRIVATE onnx/compare.cpp onnx/edit.cpp onnx/files.cpp onnx/json.cpp
                                   onnx/models.cpp onnx/run.cpp onnx/running.cpp onnx/tune.cpp)
target_link_libraries(fewbits_cli PRIVATE fewbits::onnx_run)

# The loader looks for ONNX Runtime along the run path: where the build found it or, once the
# command is installed, beside it.
find_library(FEWBITS_ONNXRUNTIME_LIBRARY onnxruntime)
if(FEWBITS_ONNXRUNTIME_LIBRARY)
  cmake_path(GET FEWBITS_ONNXRUNTIME_LIBRARY PARENT_PATH runtime_folder)
  set_property(TARGET fewbits_cli APPEND PROPERTY BUILD_RPATH ${runtime_folder})
endif()
set_property(TARGET fewbits_cli APPEND PROPERTY INSTALL_RPATH
             $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/../${CMAKE_INSTALL_LIBDIR})
