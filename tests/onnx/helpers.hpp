// Small models and scratch folders for the C++ tests.
#pragma once

#include <fewbits/onnx.hpp>

#include <onnx/defs/parser.h>

#include <cmath>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <stdexcept>
#include <string>
#include <system_error>

namespace fewbits::test {

namespace rw = rewriter;
namespace fs = std::filesystem;

/// A model at opset 17, from a graph in ONNX's text syntax.
inline onnx::ModelProto parse(const std::string& graph) {
  onnx::ModelProto model;
  const std::string source = R"(<ir_version: 8, opset_import: ["": 17]>)" + graph;
  const auto status = onnx::OnnxParser::Parse(model, source.c_str());
  if (!status.IsOK()) throw std::invalid_argument(status.ErrorMessage());
  return model;
}

inline onnx::TensorProto weight(const std::string& name, int rows, int columns) {
  onnx::TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_dims(rows);
  tensor.add_dims(columns);
  for (int at = 0; at < rows * columns; ++at) {
    const float value = std::sin(static_cast<float>(at));
    tensor.mutable_raw_data()->append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  return tensor;
}

inline onnx::ModelProto dense_layer() {
  onnx::ModelProto model = parse("g (float[2, 64] x) => (float[2, 48] y) { y = MatMul(x, w) }");
  *model.mutable_graph()->add_initializer() = weight("w", 64, 48);
  return model;
}

struct scratch_folder {
  fs::path path =
      fs::temp_directory_path() / ("fewbits-test-" + std::to_string(std::random_device()()));

  scratch_folder() { fs::create_directory(path); }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  [[nodiscard]] fs::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path / name, std::ios::binary) << bytes;
    return path / name;
  }

  [[nodiscard]] onnx::ModelProto read(const std::string& name) const {
    onnx::ModelProto model;
    std::ifstream file(path / name, std::ios::binary);
    if (!model.ParseFromIstream(&file)) throw std::runtime_error(name + " is not a model");
    return model;
  }

  [[nodiscard]] std::ptrdiff_t file_count() const {
    return std::distance(fs::directory_iterator(path), fs::directory_iterator());
  }
};

} // namespace fewbits::test
