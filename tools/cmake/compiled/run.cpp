// The part of fewbits::onnx_compiled that onnx/run.hpp declares.
#include "../../models/onnx/run/definitions.hpp"
