// All of fewbits::onnx as one source.
#include "../onnx/check/check.cpp"
#include "../onnx/convert.cpp"
#include "../onnx/edit/edit.cpp"
#include "../onnx/export.cpp"
#include "../onnx/graph/graph.cpp"
#include "../onnx/io/io.cpp"
#include "../onnx/opset/raise.cpp"
#include "../onnx/storage/options.cpp"
