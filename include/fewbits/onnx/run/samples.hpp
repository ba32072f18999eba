// Reads a model's inputs from the files that people keep them in.
#pragma once

#include <fewbits/onnx/run/npz.hpp>
#include <fewbits/onnx/run/tensor_list.hpp>
#include <fewbits/support/linkage.hpp>

#include <onnx/onnx-data.pb.h>

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

inline tensor_list read_npz(const fs::path& path, const model_interface& expected) {
  constexpr std::string_view suffix = ".npy";
  tensor_list sample;
  for (auto& [member, bytes] : read_archive(path)) {
    if (fs::path(member).filename() == "data.pkl") {
      fail("input-file", "this file comes from PyTorch's torch.save",
           "Write the inputs with numpy.savez, under the names that the model has for them.");
    }
    const std::string name = member.substr(0, member.rfind(suffix));
    const model_input* input = expected.find(name);
    if (input == nullptr) expected.refuse("input-name", "the model has no input " + quote(name));
    const int type = element_in(input->info.type());
    sample.push_back(npy_reader(name, std::move(bytes)).read(type));
  }
  return sample;
}

template <class Message>
Message read_message(const fs::path& path) {
  const input_file file(path, false);
  Message message;
  if (!message.ParseFromString(file.read(0, static_cast<std::size_t>(file.size())))) {
    fail("input-file", text("this is not an ", message.GetTypeName()),
         "Write it again with onnx.numpy_helper.", path.string());
  }
  return message;
}

/// The tensors in one input_N.pb. Only the input's type says which message the file holds.
inline tensor_list read_test_input(const fs::path& path, const onnx::TypeProto& type) {
  onnx::SequenceProto sequence;
  if (type.has_optional_type()) {
    const auto optional = read_message<onnx::OptionalProto>(path);
    if (optional.has_tensor_value()) return {optional.tensor_value()};
    sequence = optional.sequence_value();
  } else if (type.has_sequence_type()) {
    sequence = read_message<onnx::SequenceProto>(path);
  } else {
    return {read_message<onnx::TensorProto>(path)};
  }
  return {sequence.tensor_values().begin(), sequence.tensor_values().end()};
}

/// A tensor is for the input whose name it has, and otherwise for the one at its position.
inline tensor_list read_test_data_set(const fs::path& folder, const model_interface& expected) {
  std::vector<const onnx::ValueInfoProto*> by_position;
  for (const model_input& input : expected.inputs()) {
    if (!input.has_default) by_position.push_back(&input.info);
  }
  tensor_list sample;
  std::error_code ignored;
  for (std::size_t number = 0;; ++number) {
    const fs::path path = folder / text("input_", number, ".pb");
    const auto& port = number < by_position.size() ? *by_position[number]
                                                   : onnx::ValueInfoProto::default_instance();
    if (!fs::exists(path, ignored)) {
      if (number != 0 || by_position.empty()) return sample;
      fail("input-file", "the folder has no input_0.pb", "Name a folder such as test_data_set_0.");
    }
    for (onnx::TensorProto& tensor : read_test_input(path, port.type())) {
      if (port.has_name() && expected.find(tensor.name()) == nullptr) tensor.set_name(port.name());
      sample.push_back(std::move(tensor));
    }
  }
}

} // namespace detail

FEWBITS_API tensor_list read_sample(const std::filesystem::path& path, const model& subject) {
  using namespace detail;
  return about_file(path, [&] {
    const model_interface expected(subject.skeleton);
    std::error_code ignored;
    return expected.fit(fs::is_directory(path, ignored) ? read_test_data_set(path, expected)
                                                        : read_npz(path, expected));
  });
}

} // namespace fewbits::rewriter
