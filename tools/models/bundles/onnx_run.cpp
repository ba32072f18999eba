// All of fewbits::onnx_run as one source, for a build without CMake. CMake compiles each line
// apart.
#include "../onnx/run/run.cpp"
#include "../onnx/tune/tune.cpp"
