# The C++ interface, in one translation unit, since the headers take most of the compile time.
add_executable(test_rewriter api_test.cpp corpus_test.cpp editor_test.cpp random_edits_test.cpp)
target_link_libraries(test_rewriter PRIVATE fewbits::onnx Catch2::Catch2WithMain)
target_compile_definitions(test_rewriter PRIVATE FEWBITS_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")
fewbits_strict_warnings(test_rewriter)
set_target_properties(test_rewriter PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(NOT MSVC)
  target_compile_options(test_rewriter PRIVATE -O0)
  target_compile_definitions(test_rewriter PRIVATE _GLIBCXX_ASSERTIONS)
endif()
if(TARGET fewbits::onnx_run)
  target_sources(test_rewriter PRIVATE tune_test.cpp)
  target_link_libraries(test_rewriter PRIVATE fewbits::onnx_run)
endif()
add_test(NAME rewriter.api COMMAND test_rewriter)
add_test(NAME rewriter.large_edits COMMAND test_rewriter [long])
set_tests_properties(rewriter.large_edits PROPERTIES LABELS long)

add_executable(edit_model ${PROJECT_SOURCE_DIR}/examples/edit_model.cpp)
target_link_libraries(edit_model PRIVATE fewbits::onnx)
fewbits_strict_warnings(edit_model)
if(NOT MSVC)
  target_compile_options(edit_model PRIVATE -O0)
endif()

# Built only on request, and only by Clang; fuzz/README.md says how to run it.
set(fuzzing -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_executable(fuzz_rewriter EXCLUDE_FROM_ALL fuzz/fuzzer.cpp)
target_link_libraries(fuzz_rewriter PRIVATE fewbits::onnx)
target_compile_definitions(fuzz_rewriter PRIVATE _GLIBCXX_ASSERTIONS)
target_compile_options(fuzz_rewriter PRIVATE ${fuzzing})
target_link_options(fuzz_rewriter PRIVATE ${fuzzing})
fewbits_strict_warnings(fuzz_rewriter)

# The command, against onnx, ONNX Runtime, ml_dtypes and NumPy.
if(NOT TARGET fewbits_cli OR NOT Python3_FOUND)
  return()
endif()

function(fewbits_add_pytest name file marks)
  add_test(NAME rewriter.${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider -m ${marks} ${file})
  set_tests_properties(rewriter.${name} PROPERTIES ENVIRONMENT
    "FEWBITS=$<TARGET_FILE:fewbits_cli>;FEWBITS_EDIT_MODEL=$<TARGET_FILE:edit_model>" ${ARGN})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(REMOVE_ITEM suites test_minilm.py)
foreach(suite IN LISTS suites)
  string(REGEX REPLACE "^test_|\\.py$" "" name ${suite})
  fewbits_add_pytest(${name} ${suite} "not long")
endforeach()
fewbits_add_pytest(long . long LABELS long TIMEOUT 3600)
fewbits_add_pytest(minilm test_minilm.py download LABELS download)
