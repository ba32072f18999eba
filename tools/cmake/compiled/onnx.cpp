// The part of fewbits::onnx_compiled that onnx.hpp declares.
#include "../../models/onnx/definitions.hpp"
