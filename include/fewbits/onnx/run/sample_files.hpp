// Reads a model's inputs from the files that people keep them in.
#pragma once

#include <fewbits/onnx/run/npz.hpp>
#include <fewbits/onnx/run/tensor_list.hpp>

#include <onnx/onnx-data.pb.h>

#include <strings.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// One sample as it was saved.
struct saved_sample {
  tensor_list arrays;
  std::vector<std::string> others{}; // the arrays that the model does not take, which are not read
};

/// A pickle starts with the byte 0x80 and the number of its protocol, from 2 to 5.
inline bool is_pickle(const std::string& start) {
  return start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

[[noreturn]] inline void refuse_torch_file() {
  fail("input-file", "this file comes from PyTorch's torch.save, or is another Python pickle",
       "Write the inputs with numpy.savez, under the names that the model has for them.");
}

inline void add_array(saved_sample& sample, const std::string& name, std::string bytes,
                      const model_interface& expected) {
  const model_input* input = expected.input_for(name);
  if (input == nullptr) return sample.others.push_back(name);
  sample.arrays.push_back(npy_reader(name, std::move(bytes)).read(element_in(input->info.type())));
}

inline std::string contents_of(const fs::path& path) {
  const input_file file(path);
  return file.read(0, static_cast<std::size_t>(file.size()));
}

/// An .npy or an .npz file, whatever its name.
inline saved_sample read_arrays(const fs::path& path, const model_interface& expected) {
  const input_file file(path);
  const std::string start = file.read(0, std::min<std::uint64_t>(file.size(), npy_magic.size()));
  saved_sample sample;
  if (start == npy_magic) {
    add_array(sample, "", contents_of(path), expected);
    return sample;
  }
  if (is_pickle(start)) refuse_torch_file();
  for (auto& [member, bytes] : read_archive(path)) {
    if (fs::path(member).filename() == "data.pkl") refuse_torch_file();
    add_array(sample, member.substr(0, member.rfind(".npy")), std::move(bytes), expected);
  }
  return sample;
}

template <class Message>
Message read_message(const fs::path& path) {
  Message message;
  if (!message.ParseFromString(contents_of(path))) {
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
      fail("input-file", "the folder has no .npz or .npy file, and no input_0.pb",
           "Write the inputs with numpy.savez, or name a folder such as test_data_set_0.");
    }
    for (onnx::TensorProto& tensor : read_test_input(path, port.type())) {
      if (port.has_name() && expected.find(tensor.name()) == nullptr) tensor.set_name(port.name());
      sample.push_back(std::move(tensor));
    }
  }
}

/// Whether a folder is one sample, with a file NAME.npy for each of several inputs.
inline bool has_array_per_input(const fs::path& folder, const std::vector<fs::path>& entries,
                                const model_interface& expected) {
  const std::vector<const model_input*> needed = expected.needed();
  return needed.size() > 1 && std::all_of(needed.begin(), needed.end(), [&](const auto* input) {
           return std::binary_search(entries.begin(), entries.end(),
                                     folder / (input->info.name() + ".npy"));
         });
}

/// Sorted, and without the hidden files that systems leave about.
inline std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code problem;
  std::vector<fs::path> entries;
  for (fs::directory_iterator next(folder, problem), end; !problem && next != end;
       next.increment(problem)) {
    if (next->path().filename().string().front() != '.') entries.push_back(next->path());
  }
  if (problem) fail_system("read the folder", folder, problem.value());
  std::sort(entries.begin(), entries.end());
  return entries;
}

inline bool has_extension(const fs::path& path, const char* extension) {
  return ::strcasecmp(path.extension().c_str(), extension) == 0;
}

inline bool is_one_sample(const fs::path& folder, const model_interface& expected) {
  std::error_code ignored;
  return fs::exists(folder / "input_0.pb", ignored) ||
         has_array_per_input(folder, entries_of(folder), expected);
}

inline saved_sample read_saved(const fs::path& path, const model_interface& expected) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return read_arrays(path, expected);
  const std::vector<fs::path> entries = entries_of(path);
  if (!has_array_per_input(path, entries, expected)) return {read_test_data_set(path, expected)};
  saved_sample sample;
  for (const fs::path& entry : entries) {
    if (entry.extension() == ".npy") add_array(sample, entry.stem(), contents_of(entry), expected);
  }
  return sample;
}

/// The samples that a path stands for: itself, or those in a folder. A file from torch is among
/// them, so that it is refused and not missed.
inline std::vector<fs::path> samples_at(const fs::path& path, const model_interface& expected) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored) || is_one_sample(path, expected)) return {path};
  std::vector<fs::path> found, from_torch;
  for (const fs::path& entry : entries_of(path)) {
    if (fs::is_directory(entry, ignored)
            ? is_one_sample(entry, expected)
            : has_extension(entry, ".npz") || has_extension(entry, ".npy")) {
      found.push_back(entry);
    } else if (has_extension(entry, ".pt")) {
      from_torch.push_back(entry);
    }
  }
  if (!found.empty()) return found;
  return {from_torch.empty() ? path : from_torch.front()};
}

} // namespace fewbits::rewriter::detail
