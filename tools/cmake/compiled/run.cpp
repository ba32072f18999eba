// The part of fewbits::onnx_compiled that onnx/run.hpp declares.
#include <fewbits/onnx/run/definitions.hpp>
