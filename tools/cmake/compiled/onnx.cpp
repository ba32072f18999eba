// The part of fewbits::onnx_compiled that onnx.hpp declares.
#include <fewbits/onnx/definitions.hpp>
