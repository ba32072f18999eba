find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(fewbits_cli main.cpp arguments.cpp console.cpp check.cpp convert.cpp inspect.cpp)
target_link_libraries(fewbits_cli PRIVATE fewbits::onnx CLI11::CLI11 nlohmann_json::nlohmann_json)
fewbits_strict_warnings(fewbits_cli)
# Most of the time goes on the headers that every file includes, so they are compiled once.
set_target_properties(fewbits_cli PROPERTIES
  OUTPUT_NAME fewbits
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin
  UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0)
