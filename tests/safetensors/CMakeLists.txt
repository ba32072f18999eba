fewbits_test(safetensors SOURCES reader_test.cpp FLAGS -O0 -D_GLIBCXX_ASSERTIONS)
target_link_libraries(test_safetensors PRIVATE fewbits::safetensors)

# Built only on request, and only by Clang; docs/architecture.md says how to run it.
set(fuzzing -O0 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_executable(fuzz_safetensors EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzz_safetensors PRIVATE fewbits::safetensors)
target_compile_options(fuzz_safetensors PRIVATE ${fuzzing})
target_link_options(fuzz_safetensors PRIVATE ${fuzzing})

# The command, against the safetensors package and NumPy. `tools/dev test torch` runs the rest.
if(TARGET fewbits_cli AND Python3_FOUND)
  foreach(suite layouts reading choices loaders files replacing side_files export decoder)
    fewbits_pytest(safetensors.${suite} test_${suite}.py "not torch")
  endforeach()
endif()
