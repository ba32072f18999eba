// Reads a model's inputs from the files that people keep them in.
#pragma once

#include "npz.hpp"
#include "tensor_list.hpp"

#include <onnx/onnx-data.pb.h>

#include <strings.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// One sample as it was saved.
struct saved_sample {
  tensor_list arrays;
  std::vector<std::string> others{}; // the arrays that the model does not take, which are not read
  std::vector<fs::path> unread{};    // what else its folder holds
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

/// The names and bytes of the arrays in an .npy or an .npz file, whatever its own name.
inline std::vector<std::pair<std::string, std::string>> arrays_in(const fs::path& path) {
  const std::string start = input_file(path).start(npy_magic.size());
  if (start == npy_magic) return {{"", contents_of(path)}};
  if (is_pickle(start)) refuse_torch_file();
  std::vector<std::pair<std::string, std::string>> arrays = read_archive(path);
  for (auto& [member, bytes] : arrays) {
    if (fs::path(member).filename() == "data.pkl") refuse_torch_file();
    member = member.substr(0, member.rfind(".npy"));
  }
  return arrays;
}

inline saved_sample read_arrays(const fs::path& path, const model_interface& expected) {
  saved_sample sample;
  for (auto& [name, bytes] : arrays_in(path)) add_array(sample, name, std::move(bytes), expected);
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

/// Sorted, and without the files that systems and version control leave about.
inline std::vector<fs::path> entries_of(const fs::path& folder) {
  constexpr const char* litter = ".DS_Store __MACOSX Thumbs.db desktop.ini .git .gitattributes "
                                 ".gitignore .gitkeep .ipynb_checkpoints";
  std::error_code problem;
  std::vector<fs::path> entries;
  for (fs::directory_iterator next(folder, problem), end; !problem && next != end;
       next.increment(problem)) {
    const std::string name = next->path().filename().string();
    if (name.rfind("._", 0) != 0 && !is_listed(name, litter)) entries.push_back(next->path());
  }
  if (problem) fail_system("read the folder", folder, problem.value());
  std::sort(entries.begin(), entries.end());
  return entries;
}

inline bool has_extension(const fs::path& path, const char* extension) {
  return ::strcasecmp(path.extension().c_str(), extension) == 0;
}

/// A tensor is for the input whose name it has, and otherwise for the one at its position. The
/// outputs that such a folder holds are no part of the sample.
inline saved_sample read_test_data_set(const fs::path& folder, const model_interface& expected) {
  std::vector<const onnx::ValueInfoProto*> by_position;
  for (const model_input& input : expected.inputs()) {
    if (!input.has_default) by_position.push_back(&input.info);
  }
  const std::vector<fs::path> entries = entries_of(folder);
  std::set<fs::path> left(entries.begin(), entries.end());
  saved_sample sample;
  for (std::size_t number = 0;; ++number) {
    const fs::path path = folder / text("input_", number, ".pb");
    const auto& port = number < by_position.size() ? *by_position[number]
                                                   : onnx::ValueInfoProto::default_instance();
    if (left.erase(path) == 0) {
      if (number != 0 || by_position.empty()) break;
      fail("input-file", "the folder has no .npz or .npy file, and no input_0.pb",
           "Write the inputs with numpy.savez, or name a folder such as test_data_set_0.");
    }
    for (onnx::TensorProto& tensor : read_test_input(path, port.type())) {
      if (port.has_name() && expected.find(tensor.name()) == nullptr) tensor.set_name(port.name());
      sample.arrays.push_back(std::move(tensor));
    }
  }
  std::size_t outputs = 0;
  while (left.erase(folder / text("output_", outputs, ".pb")) != 0) ++outputs;
  sample.unread.assign(left.begin(), left.end());
  return sample;
}

/// Whether a folder is one sample, with a file NAME.npy for each of several inputs.
inline bool has_array_per_input(const std::vector<fs::path>& entries,
                                const model_interface& expected) {
  std::set<const model_input*> given;
  for (const fs::path& entry : entries) {
    if (has_extension(entry, ".npy")) given.insert(expected.find(entry.stem()));
  }
  given.erase(nullptr);
  const std::vector<const model_input*> needed = expected.needed();
  return given.size() > 1 && std::all_of(needed.begin(), needed.end(), [&given](const auto* input) {
           return given.count(input) != 0;
         });
}

inline saved_sample read_saved(const fs::path& path, const model_interface& expected) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return read_arrays(path, expected);
  const std::vector<fs::path> entries = entries_of(path);
  if (!has_array_per_input(entries, expected)) return read_test_data_set(path, expected);
  saved_sample sample;
  for (const fs::path& entry : entries) {
    if (has_extension(entry, ".npy")) {
      add_array(sample, entry.stem(), contents_of(entry), expected);
    } else {
      sample.unread.push_back(entry);
    }
  }
  return sample;
}

/// The samples that a path stands for: itself, or all those below it.
class sample_listing {
public:
  std::vector<fs::path> samples;
  std::vector<fs::path> unread; // all else that is there

  /// A folder with no sample gives itself or a file from torch, so that reading it says why.
  sample_listing(const fs::path& path, const model_interface& expected) : expected_(expected) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) add_folder(path);
    if (!samples.empty()) return;
    const auto from_torch = std::find_if(
        unread.begin(), unread.end(), [](const auto& file) { return has_extension(file, ".pt"); });
    samples = {from_torch != unread.end() ? *from_torch : path};
    unread.clear();
  }

private:
  void add_folder(const fs::path& folder) {
    std::error_code ignored;
    if (!entered_.insert(fs::canonical(folder, ignored)).second) return; // a link leads back
    const std::vector<fs::path> entries = entries_of(folder);
    if (fs::exists(folder / "input_0.pb", ignored) || has_array_per_input(entries, expected_)) {
      return samples.push_back(folder);
    }
    for (const fs::path& entry : entries) {
      const bool is_hidden = entry.filename().string().front() == '.';
      if (!is_hidden && fs::is_directory(entry, ignored)) {
        add_folder(entry);
      } else if (!is_hidden && (has_extension(entry, ".npz") || has_extension(entry, ".npy"))) {
        samples.push_back(entry);
      } else {
        unread.push_back(entry);
      }
    }
  }

  const model_interface& expected_;
  std::set<fs::path> entered_;
};

} // namespace fewbits::rewriter::detail
