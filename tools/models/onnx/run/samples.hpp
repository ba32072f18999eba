// Fits samples, from files or from memory, to the inputs of a model.
#pragma once

#include "sample_files.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

/// An array that the model does not take is harmless, unless it was meant for an input that is
/// missing.
inline tensor_list fit_saved(saved_sample sample, const model_interface& expected) {
  const auto is_given = [&](const model_input* input) {
    return std::any_of(sample.arrays.begin(), sample.arrays.end(), [&](const auto& array) {
      return expected.input_for(array.name()) == input;
    });
  };
  const std::vector<const model_input*> needed = expected.needed();
  const auto missing = std::find_if_not(needed.begin(), needed.end(), is_given);
  if (missing != needed.end() && !sample.others.empty()) {
    const std::string& other = sample.others.front();
    if (is_nameless(other)) {
      expected.refuse("input-name", text("the model needs ", needed.size(),
                                         " inputs, so each array must have its input's name, as "
                                         "numpy.savez(path, name=array) gives it"));
    }
    expected.refuse("input-name",
                    text("input ", quote((*missing)->info.name()),
                         " is missing, and the model has no input ",
                         first_and_more(other, sample.others.size())),
                    *missing);
  }
  return expected.fit(std::move(sample.arrays));
}

inline finding on_unread(severity level, const std::vector<fs::path>& files) {
  return {
      level, "unused-file",
      text("no sample was read from ", first_and_more(files[0].filename().string(), files.size())),
      "Write each sample with numpy.savez, and keep other files out of the samples' folders.",
      files[0].parent_path().string()};
}

class sample_collector {
public:
  explicit sample_collector(const model& subject) : expected(subject.skeleton) {}

  void add(const std::string& name, saved_sample sample) {
    if (others_.empty()) first_with_others_ = name;
    others_.insert(sample.others.begin(), sample.others.end());
    pass_over(sample.unread);
    set_.samples.push_back(fit_saved(std::move(sample), expected));
    set_.names.push_back(name);
  }

  void pass_over(const std::vector<fs::path>& files) {
    unread_.insert(unread_.end(), files.begin(), files.end());
  }

  sample_set finish() && {
    if (!unread_.empty()) set_.warnings.push_back(on_unread(severity::warning, unread_));
    if (others_.empty()) return std::move(set_);
    set_.warnings.push_back(
        {severity::warning, "unused-array",
         text("the model has no input ", first_and_more(*others_.begin(), others_.size())),
         "Such arrays are passed over. If one is meant for an input, give it that name.",
         first_with_others_});
    return std::move(set_);
  }

  const model_interface expected;

private:
  sample_set set_;
  std::set<std::string> others_;
  std::string first_with_others_;
  std::vector<fs::path> unread_;
};

} // namespace detail

tensor_list read_sample(const std::filesystem::path& path, const model& subject) {
  using namespace detail;
  return about_file(path, [&] {
    const model_interface expected(subject.skeleton);
    saved_sample sample = read_saved(path, expected);
    if (!sample.unread.empty()) throw error(on_unread(severity::error, sample.unread));
    const std::vector<std::string> others = sample.others;
    tensor_list fitted = fit_saved(std::move(sample), expected);
    if (!others.empty()) {
      expected.refuse("input-name", "the model has no input " + quote(others[0]));
    }
    return fitted;
  });
}

sample_set read_samples(const std::vector<std::filesystem::path>& paths, const model& subject) {
  using namespace detail;
  sample_collector all(subject);
  for (const fs::path& path : paths) {
    const sample_listing found(path, all.expected);
    all.pass_over(found.unread);
    for (const fs::path& file : found.samples) {
      about_file(file, [&] { all.add(file.string(), read_saved(file, all.expected)); });
    }
  }
  return std::move(all).finish();
}

sample_set fit_samples(std::vector<tensor_list> samples, const model& subject) {
  using namespace detail;
  sample_collector all(subject);
  for (std::size_t at = 0; at < samples.size(); ++at) {
    saved_sample sample;
    for (onnx::TensorProto& array : samples[at]) {
      if (all.expected.input_for(array.name()) != nullptr) {
        sample.arrays.push_back(std::move(array));
      } else {
        sample.others.push_back(array.name());
      }
    }
    about_file(text("sample ", at), [&] { all.add(text(at), std::move(sample)); });
  }
  return std::move(all).finish();
}

} // namespace fewbits::rewriter
