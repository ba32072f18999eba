add_library(fewbits_oracle STATIC support/oracle.cpp)
target_link_libraries(fewbits_oracle PUBLIC fewbits::fewbits Catch2::Catch2WithMain)
fewbits_strict_warnings(fewbits_oracle)

# The programs of the long tests are built only when those are run.
add_custom_target(long_tests)
add_test(NAME build_long_tests COMMAND ${CMAKE_COMMAND} --build ${CMAKE_BINARY_DIR} --target long_tests)
set_tests_properties(build_long_tests PROPERTIES LABELS long FIXTURES_SETUP long_tests RUN_SERIAL ON)

# fewbits_test(name [LONG] [AS_ONE] SOURCES file... [FLAGS flag...])
# AS_ONE compiles the sources together, so that the kernels which they share are compiled once.
function(fewbits_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "LONG;AS_ONE" "" "SOURCES;FLAGS")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE fewbits_oracle)
  target_compile_options(test_${name} PRIVATE ${arg_FLAGS})
  target_link_options(test_${name} PRIVATE ${arg_FLAGS})
  fewbits_strict_warnings(test_${name})
  set_target_properties(test_${name} PROPERTIES UNITY_BUILD ${arg_AS_ONE} UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME ${name} COMMAND test_${name})
  if(arg_LONG)
    set_target_properties(test_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    add_dependencies(long_tests test_${name})
    set_tests_properties(${name} PROPERTIES LABELS long FIXTURES_REQUIRED long_tests)
  endif()
endfunction()

fewbits_test(types AS_ONE SOURCES types/cast_test.cpp types/known_cases_test.cpp types/operators_test.cpp
                                  types/standard_library_test.cpp types/idioms_test.cpp
                                  types/math_test.cpp types/text_test.cpp)
fewbits_test(bulk AS_ONE SOURCES bulk/pairs_test.cpp bulk/dynamic_test.cpp bulk/buffers_test.cpp
                                 bulk/environment_test.cpp bulk/stochastic_test.cpp
                                 bulk/counting_test.cpp bulk/strided_test.cpp)
fewbits_test(scaled AS_ONE SOURCES scaled/scaled_test.cpp scaled/schemes_test.cpp scaled/division_test.cpp
                                   scaled/views_test.cpp scaled/blocks_test.cpp)
fewbits_test(gguf SOURCES gguf/file_test.cpp)
fewbits_test(linalg AS_ONE SOURCES linalg/dot_test.cpp linalg/products_test.cpp linalg/any_scheme_test.cpp
                                   linalg/integers_test.cpp linalg/blocks_test.cpp)
fewbits_test(exhaustive LONG SOURCES bulk/exhaustive_test.cpp)

find_package(Eigen3 CONFIG QUIET)
find_package(fmt CONFIG QUIET)
if(TARGET Eigen3::Eigen AND TARGET fmt::fmt)
  fewbits_test(neighbours SOURCES neighbours/libraries_test.cpp FLAGS -O0)
  target_link_libraries(test_neighbours PRIVATE Eigen3::Eigen fmt::fmt)
else()
  message(STATUS "fewbits: without Eigen and fmt, their headers are not tested")
endif()

if(NOT MSVC)
  fewbits_test(fast_math SOURCES bulk/environment_test.cpp FLAGS -ffast-math)
  # Tracking the scope of every vector temporary would take four times as long to compile.
  set(sanitizers -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                 -fno-sanitize-address-use-after-scope)
  # builds/test_platforms.py runs these on every change with Clang, which takes a quarter as long.
  fewbits_test(sanitized LONG
               SOURCES bulk/buffers_test.cpp gguf/file_test.cpp scaled/scaled_test.cpp
                       scaled/schemes_test.cpp scaled/views_test.cpp scaled/blocks_test.cpp
                       linalg/products_test.cpp linalg/any_scheme_test.cpp linalg/blocks_test.cpp
               FLAGS ${sanitizers} -DFEWBITS_TEST_FEW_KINDS)
endif()

if(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Without optimisation nothing is inlined away, which gives the linker the most to mix up.
  fewbits_test(mixed_flags SOURCES bulk/mixed_flags_wide.cpp bulk/mixed_flags_test.cpp FLAGS -O0)
  set_source_files_properties(bulk/mixed_flags_wide.cpp PROPERTIES COMPILE_OPTIONS
                              -march=skylake-avx512)
  # Most processors that run these tests have VNNI, which would hide the kernels for those without.
  fewbits_test(no_vnni AS_ONE SOURCES linalg/products_test.cpp linalg/blocks_test.cpp
               FLAGS -DFEWBITS_AVX_VNNI=0 -DFEWBITS_TEST_FEW_KINDS)
  # Single values then use the processor's conversion.
  fewbits_test(f16c SOURCES bulk/environment_test.cpp FLAGS -mf16c)
endif()

# fewbits_pytest(name path marks [LABELS label...]) runs the Python tests that have these marks.
function(fewbits_pytest name path marks)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" LABELS)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND Python3::Interpreter -m pytest -q -rs -p no:cacheprovider -m ${marks} ${path})
  set(variables CXX=${CMAKE_CXX_COMPILER} FEWBITS_BUILD=${PROJECT_BINARY_DIR}
                FEWBITS=$<TARGET_FILE:fewbits_cli> FEWBITS_BINDINGS=$<TARGET_FILE:test_bindings>
                FEWBITS_EDIT_MODEL=$<TARGET_FILE:edit_model> PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${variables}" LABELS "${arg_LABELS}" TIMEOUT 7200)
endfunction()

# These need all of tools/environment.yml.
find_package(Python3 COMPONENTS Interpreter)
if(TARGET fewbits_cli AND TARGET fewbits::onnx_run AND Python3_FOUND)
  set(can_run_pytest ON)
endif()
if(can_run_pytest)
  add_library(test_bindings MODULE python/bindings.cpp)
  target_link_libraries(test_bindings PRIVATE fewbits::fewbits)
  fewbits_strict_warnings(test_bindings)
  fewbits_pytest(numpy python "not long and not download")
  fewbits_pytest(numpy.smollm python download LABELS download)

  foreach(subject embedded misuse packaging platforms preconditions readme)
    fewbits_pytest(builds.${subject} builds/test_${subject}.py "not long and not platforms")
  endforeach()
  fewbits_pytest(builds.long builds long LABELS long)
  fewbits_pytest(builds.everywhere builds platforms LABELS platforms)
endif()

if(TARGET fewbits::safetensors)
  add_subdirectory(safetensors)
endif()
if(TARGET fewbits::onnx)
  add_subdirectory(onnx)
endif()

if(TARGET fewbits::weights)
  fewbits_test(weights AS_ONE SOURCES weights/driver_test.cpp weights/transaction_test.cpp FLAGS -O0)
  target_link_libraries(test_weights PRIVATE fewbits::weights)
endif()
if(can_run_pytest)
  fewbits_pytest(builds.layers builds/test_layers.py "not long")
endif()
if(TARGET _core AND can_run_pytest)
  foreach(subject cast compat manual models quantize routes blocks inputs screen)
    fewbits_pytest(package.${subject} package/test_${subject}.py "not torch and not long")
  endforeach()
  fewbits_pytest(package.long package/test_routes.py long LABELS long)
  fewbits_pytest(builds.wheel builds/test_wheel.py "not download and not long")
  fewbits_pytest(builds.pip builds/test_wheel.py download LABELS download)
endif()
