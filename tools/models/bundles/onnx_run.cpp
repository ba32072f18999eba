// All of fewbits::onnx_run as one source.
#include "../onnx/run/run.cpp"
#include "../onnx/tune/tune.cpp"
