if(TARGET fewbits::onnx AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/onnx)
  add_subdirectory(onnx)
endif()
