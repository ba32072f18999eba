// Gives a classifier a temperature, returns its logits too, and stores its weights in float8.
//
//     edit_model digits/digits.onnx edited.onnx
#include <fewbits/onnx.hpp>

#include <iostream>

namespace rw = fewbits::rewriter;

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: edit_model IN OUT\n";
    return 2;
  }
  rw::editor edit(rw::load(argv[1]));

  const rw::node_ref softmax = edit.graph().outputs().at(0).producer();
  const rw::value_ref logits = softmax.input();
  const rw::value_ref two = edit.add_initializer("temperature", rw::make_tensor<float>({}, {2}));
  edit.set_input(softmax, 0, edit.add_node({"Div", {logits, two}}).output());
  edit.rename(logits, "logits");
  edit.add_output(logits);

  rw::model model = edit.result();
  rw::convert_options options;
  options.to = fewbits::dtype::float8_e4m3fn;
  for (const rw::weight_report& weight : rw::convert(model, options).weights) {
    std::cout << weight.name << ": " << (weight.left ? weight.left->text : "converted") << '\n';
  }
  std::cout << rw::save(model, argv[2]).bytes << " bytes\n";
} catch (const rw::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
