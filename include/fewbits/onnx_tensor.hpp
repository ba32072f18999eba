// The thin rewriter: converts tensors, and the initializers of a model in memory. It is
// header-only, and needs only <onnx/onnx_pb.h>, so link onnx_proto and protobuf.
//
//     onnx::ModelProto model = ...;
//     fewbits::rewriter::convert_initializers(model, fewbits::dtype::float16);
//
// A fault in a tensor, a model or a request is thrown as `rewriter::error`.
#pragma once

#include "onnx_tensor/error.hpp"        // error, finding
#include "onnx_tensor/initializers.hpp" // convert_initializers
#include "onnx_tensor/tensors.hpp"      // convert_tensor, make_tensor, to_vector, element_name
