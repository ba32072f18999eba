# What the command needs, when pip builds it on a system with only Debian's libraries.
#
# Debian's onnx is too old, so it is compiled from the sources in its Python package, which pip
# provides. ONNX Runtime's header is in no package at all, so this folder has a stand-in.
set(advice "docs/installing.md lists the system packages that are needed.")
find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(Protobuf MODULE)
find_library(zip_library zip)
find_path(zip_headers zip.h)
if(NOT Protobuf_FOUND OR NOT TARGET protobuf::protoc OR NOT zip_library OR NOT zip_headers)
  message(FATAL_ERROR "fewbits: protobuf, protoc or libzip is missing. ${advice}")
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -c
                        "from importlib.metadata import *; print(distribution('onnx').locate_file(''))"
                OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(onnx_root ${PROJECT_BINARY_DIR}/onnx_sources)
file(COPY ${packages}/onnx DESTINATION ${onnx_root} FILES_MATCHING PATTERN *.h PATTERN *.cc
     PATTERN *.proto PATTERN test EXCLUDE PATTERN backend EXCLUDE PATTERN cpp2py_export.cc EXCLUDE)
execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} --cpp_out=. onnx/onnx-ml.proto
                        onnx/onnx-operators-ml.proto onnx/onnx-data.proto
                WORKING_DIRECTORY ${onnx_root} COMMAND_ERROR_IS_FATAL ANY)
file(GLOB_RECURSE onnx_sources ${onnx_root}/*.cc)
add_library(own_onnx STATIC ${onnx_sources})
target_compile_features(own_onnx PUBLIC cxx_std_17)
target_compile_definitions(own_onnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_USE_LITE_PROTO=1)
target_compile_options(own_onnx PRIVATE -O1 -w) # It is mostly tables, which are slow to optimise.
target_include_directories(own_onnx SYSTEM PUBLIC ${onnx_root})
target_link_libraries(own_onnx PUBLIC protobuf::libprotobuf-lite)
file(GLOB onnx_licences ${packages}/onnx-*.dist-info/licenses/*)
install(FILES ${onnx_licences} DESTINATION fewbits/third-party/onnx)

add_library(fewbits::onnx_needs INTERFACE IMPORTED GLOBAL)
target_link_libraries(fewbits::onnx_needs INTERFACE own_onnx)
add_library(fewbits::onnx_run_needs INTERFACE IMPORTED GLOBAL)
target_include_directories(fewbits::onnx_run_needs INTERFACE ${CMAKE_CURRENT_LIST_DIR} ${zip_headers})
target_link_libraries(fewbits::onnx_run_needs INTERFACE ${zip_library} ${CMAKE_DL_LIBS})
