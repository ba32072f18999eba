# Each example must print what the comments at the ends of its lines say.
foreach(name types matvec in_place own_format)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE fewbits::fewbits)
  fewbits_strict_warnings(example_${name})

  file(READ ${name}.cpp source)
  string(REPLACE ";" "" source "${source}")
  string(REGEX MATCHALL "' +// [^\n]+\n" promised "${source}")
  string(REGEX REPLACE ";?' +// " "" promised "${promised}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.cpp)
  add_test(NAME example.${name} COMMAND example_${name})
  set_tests_properties(example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "^${promised}$")
endforeach()

# tests/onnx/test_initializers.py runs this one.
if(TARGET fewbits::onnx_tensor)
  add_executable(narrow_model narrow_model.cpp)
  target_link_libraries(narrow_model PRIVATE fewbits::onnx_tensor)
  target_compile_options(narrow_model PRIVATE -O0)
  fewbits_strict_warnings(narrow_model)
endif()

# tests/onnx/test_edit.py runs this one.
if(TARGET fewbits::onnx)
  add_executable(edit_model edit_model.cpp)
  target_link_libraries(edit_model PRIVATE fewbits::onnx)
  target_compile_options(edit_model PRIVATE -O0)
  fewbits_strict_warnings(edit_model)
endif()

# tests/safetensors/test_decoder.py runs this one.
if(TARGET fewbits::safetensors)
  add_executable(decoder decoder/main.cpp)
  find_package(Threads REQUIRED)
  target_link_libraries(decoder PRIVATE fewbits::safetensors Threads::Threads)
  # These let its loops of floats be vectorised.
  target_compile_options(decoder PRIVATE -fopenmp-simd -fno-trapping-math)
  fewbits_strict_warnings(decoder)
endif()
