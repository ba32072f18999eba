# Defines the rewriter's targets, each if the libraries for it are found. A build and an installed
# package both use this file.
if(NOT TARGET fewbits::onnx)
  find_package(Protobuf CONFIG QUIET GLOBAL)
  if(Protobuf_FOUND)
    find_package(ONNX 1.22 CONFIG QUIET GLOBAL)
  endif()
  if(Protobuf_FOUND AND ONNX_FOUND)
    find_package(Threads REQUIRED GLOBAL)
    add_library(fewbits::onnx INTERFACE IMPORTED GLOBAL)
    set_target_properties(fewbits::onnx PROPERTIES SYSTEM OFF)
    target_link_libraries(fewbits::onnx INTERFACE fewbits::fewbits ONNX::onnx ONNX::onnx_proto
                                                  protobuf::libprotobuf Threads::Threads)
  endif()
endif()

# ONNX Runtime is loaded on first use, so only its header is needed.
if(TARGET fewbits::onnx AND NOT TARGET fewbits::onnx_run)
  find_package(libzip CONFIG QUIET GLOBAL)
  find_path(FEWBITS_ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
  if(libzip_FOUND AND FEWBITS_ONNXRUNTIME_INCLUDE_DIR)
    add_library(fewbits::onnx_run INTERFACE IMPORTED GLOBAL)
    set_target_properties(fewbits::onnx_run PROPERTIES SYSTEM OFF)
    target_include_directories(fewbits::onnx_run SYSTEM INTERFACE ${FEWBITS_ONNXRUNTIME_INCLUDE_DIR})
    target_link_libraries(fewbits::onnx_run INTERFACE fewbits::onnx libzip::zip ${CMAKE_DL_LIBS})
  endif()
endif()

# The same interface from a library. It is compiled in the user's build, and only if it is linked,
# because protobuf's ABI depends on the version and the compiler.
if(TARGET fewbits::onnx AND NOT TARGET fewbits::onnx_compiled)
  add_library(fewbits_onnx_compiled STATIC EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/compiled/onnx.cpp)
  add_library(fewbits::onnx_compiled ALIAS fewbits_onnx_compiled)
  set_target_properties(fewbits_onnx_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(fewbits_onnx_compiled PUBLIC FEWBITS_ONNX_COMPILED)
  target_link_libraries(fewbits_onnx_compiled PUBLIC fewbits::onnx)
  if(TARGET fewbits::onnx_run)
    target_sources(fewbits_onnx_compiled PRIVATE ${CMAKE_CURRENT_LIST_DIR}/compiled/run.cpp)
    target_link_libraries(fewbits_onnx_compiled PUBLIC fewbits::onnx_run)
  endif()
endif()
