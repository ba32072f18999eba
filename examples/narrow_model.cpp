// Stores a model's weights in 16 or 8 bits, with nothing but headers, onnx_proto and protobuf.
//
//     narrow_model digits/digits.onnx small.onnx float16
//
// It does not follow external data. A model that has some must stay in its folder.
#include <fewbits/onnx_tensor.hpp>
#include <fewbits/scaled.hpp>

#include <fstream>
#include <iostream>

namespace rw = fewbits::rewriter;

int main(int argc, char** argv) try {
  const auto to = argc == 4 ? fewbits::scheme::parse(argv[3]) : std::nullopt;
  if (!to || *to != fewbits::scheme(to->element)) {
    std::cerr << "usage: narrow_model IN OUT float16|bfloat16|float8_e4m3fn|...\n";
    return 2;
  }
  onnx::ModelProto model;
  if (std::ifstream in(argv[1], std::ios::binary); !in || !model.ParseFromIstream(&in)) {
    std::cerr << "cannot read " << argv[1] << '\n';
    return 1;
  }

  for (const auto& [name, left] : rw::convert_initializers(model, to->element)) {
    std::cout << name << ": " << (left.empty() ? "converted" : left) << '\n';
  }

  if (std::ofstream out(argv[2], std::ios::binary);
      !model.SerializeToOstream(&out) || !out.flush()) {
    std::cerr << "cannot write " << argv[2] << '\n';
    return 1;
  }
} catch (const rw::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
