# These compile the library again, with their own checks.
set(bundles ${fewbits_models}/bundles)
fewbits_test(safetensors AS_ONE SOURCES reader_test.cpp ${bundles}/safetensors.cpp FLAGS -O0 -D_GLIBCXX_ASSERTIONS)
target_link_libraries(test_safetensors PRIVATE fewbits::weights nlohmann_json::nlohmann_json)

# Built only on request, and only by Clang; fuzzer.cpp says how to run it.
set(fuzzing -O0 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_executable(fuzz_safetensors EXCLUDE_FROM_ALL fuzzer.cpp ${bundles}/safetensors.cpp ${bundles}/weights.cpp)
target_link_libraries(fuzz_safetensors PRIVATE fewbits::weights nlohmann_json::nlohmann_json)
target_compile_options(fuzz_safetensors PRIVATE ${fuzzing})
target_link_options(fuzz_safetensors PRIVATE ${fuzzing})

# The command as a build without ONNX has it, from the same objects.
if(can_run_pytest)
  add_executable(cli_without_onnx ${PROJECT_SOURCE_DIR}/tools/cli/without_onnx.cpp)
  target_link_libraries(cli_without_onnx PRIVATE fewbits_cli_common)
  target_compile_options(cli_without_onnx PRIVATE -O0)
  fewbits_strict_warnings(cli_without_onnx)
endif()

foreach(program print_views print_logits)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE fewbits::safetensors)
  target_compile_options(${program} PRIVATE -O0)
  fewbits_strict_warnings(${program})
endforeach()

# The command, against the safetensors package and NumPy. `tools/dev test torch` runs the rest.
if(can_run_pytest)
  foreach(suite layouts reading views choices rules loaders files replacing side_files export decoder without_onnx
                gptq gguf gguf_folders language calibration)
    fewbits_pytest(safetensors.${suite} test_${suite}.py "not torch")
  endforeach()
endif()
