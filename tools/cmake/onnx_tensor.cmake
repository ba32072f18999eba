# Defines fewbits::onnx_tensor, the header-only rewriter, if any release of onnx is found.
if(NOT TARGET fewbits::onnx_tensor)
  if(NOT TARGET ONNX::onnx_proto AND NOT TARGET onnx_proto)
    find_package(Protobuf CONFIG QUIET GLOBAL)
    # Debian's protobuf has no package. Unasked, this could clash with a parent project's own.
    if(NOT Protobuf_FOUND AND "onnx_tensor" IN_LIST fewbits_FIND_COMPONENTS)
      find_package(Protobuf MODULE QUIET GLOBAL)
    endif()
    if(Protobuf_FOUND)
      find_package(ONNX CONFIG QUIET GLOBAL)
    endif()
  endif()
  # Older releases, and onnx as a subproject, have no namespace.
  if(TARGET ONNX::onnx_proto OR TARGET onnx_proto)
    add_library(fewbits::onnx_tensor INTERFACE IMPORTED GLOBAL)
    target_link_libraries(fewbits::onnx_tensor INTERFACE fewbits::fewbits
                          $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>
                          $<TARGET_NAME_IF_EXISTS:protobuf::libprotobuf>)
  endif()
endif()
