# fewbits_rewriter_test(name source...) compiles the sources as one, since the headers take
# most of the time.
function(fewbits_rewriter_test name)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE Catch2::Catch2WithMain)
  target_compile_options(test_${name} PRIVATE -O0)
  fewbits_strict_warnings(test_${name})
  set_target_properties(test_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME rewriter.${name} COMMAND test_${name})
endfunction()

fewbits_rewriter_test(api api_test.cpp editor_test.cpp wire_test.cpp)
target_link_libraries(test_api PRIVATE fewbits::onnx)
if(TARGET fewbits::onnx_run)
  target_sources(test_api PRIVATE tune_test.cpp)
  target_link_libraries(test_api PRIVATE fewbits::onnx_run)
endif()

# The tests that feed in senseless graphs compile the rewriter again, with bounds checks.
set(bundles ${fewbits_models}/bundles)
fewbits_rewriter_test(checked ${bundles}/onnx.cpp corpus_test.cpp random_edits_test.cpp)
target_link_libraries(test_checked PRIVATE fewbits::weights fewbits::onnx_needs)
target_compile_definitions(test_checked PRIVATE _GLIBCXX_ASSERTIONS
                           FEWBITS_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

add_test(NAME rewriter.large_edits COMMAND test_api [long])
set_tests_properties(rewriter.large_edits PROPERTIES LABELS long)

# Built only on request, and only by Clang; fuzz/README.md says how to run it.
set(fuzzing -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_executable(fuzz_rewriter EXCLUDE_FROM_ALL fuzz/fuzzer.cpp ${bundles}/onnx.cpp ${bundles}/weights.cpp)
target_link_libraries(fuzz_rewriter PRIVATE fewbits::weights fewbits::onnx_needs)
target_compile_definitions(fuzz_rewriter PRIVATE _GLIBCXX_ASSERTIONS)
target_compile_options(fuzz_rewriter PRIVATE ${fuzzing})
target_link_options(fuzz_rewriter PRIVATE ${fuzzing})
fewbits_strict_warnings(fuzz_rewriter)

# The command, against onnx, ONNX Runtime, ml_dtypes and NumPy.
if(NOT can_run_pytest)
  return()
endif()

file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(REMOVE_ITEM suites test_cuda.py test_minilm.py test_on_gpu.py test_piper.py test_pretrained.py)
foreach(suite IN LISTS suites)
  string(REGEX REPLACE "^test_|\\.py$" "" name ${suite})
  fewbits_pytest(rewriter.${name} ${suite} "not long and not download")
endforeach()
fewbits_pytest(rewriter.long . long LABELS long)
fewbits_pytest(rewriter.minilm test_minilm.py download LABELS download)
fewbits_pytest(rewriter.piper test_piper.py download LABELS download)
fewbits_pytest(rewriter.releases test_runtimes.py download LABELS download)
fewbits_pytest(rewriter.cuda test_cuda.py download LABELS download)
