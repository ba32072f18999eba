// Reads a language model's token ids from the files that NumPy writes.
#pragma once

#include "sample_files.hpp"

#include <fewbits/onnx/calibrate.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

[[noreturn]] inline void refuse_tokens(const std::string& fault) {
  fail("input-file", fault,
       "Save the ids that the model's tokenizer gives, as numpy.savez(path, **tokenizer(texts, "
       "padding=True)) does.");
}

inline onnx::TensorProto integers_in(const std::string& name, std::string bytes) {
  onnx::TensorProto array = npy_reader(name, std::move(bytes)).read(onnx::TensorProto::INT64);
  const int type = array.data_type();
  const bool is_mask = name == "attention_mask";
  if (array.dims_size() == 0 || (type == onnx::TensorProto::BOOL && !is_mask) ||
      !change_type(array, is_mask && element(type).number ? onnx::TensorProto::DOUBLE
                                                          : onnx::TensorProto::INT64)) {
    refuse_tokens(text(name.empty() ? "the array" : quote(name), " is ", element(type).name, " ",
                       list_text(array.dims()), ", and not rows of token ids"));
  }
  return array;
}

inline void add_token_ids(const fs::path& path, std::vector<integers>& texts) {
  std::vector<std::pair<std::string, std::string>> arrays = arrays_in(path);
  std::map<std::string, onnx::TensorProto> named;
  for (auto& [name, bytes] : arrays) {
    if (is_listed(name, "input_ids attention_mask"))
      named[name] = integers_in(name, std::move(bytes));
  }
  const auto add = [&](const onnx::TensorProto& ids) {
    const integers all = values_from<std::int64_t>(ids.raw_data());
    std::vector<double> mask(all.size(), 1);
    if (const auto given = named.find("attention_mask"); given != named.end()) {
      if (list_text(given->second.dims()) != list_text(ids.dims()))
        refuse_tokens("'attention_mask' has another shape than the ids");
      read_doubles(given->second, 0, mask.size(), mask.data());
    }
    const auto length = std::size_t(ids.dims(ids.dims_size() - 1));
    for (std::size_t at = 0; at < all.size(); ++at) {
      if (at % length == 0) texts.emplace_back();
      if (mask[at] != 0) texts.back().push_back(all[at]);
    }
  };
  if (named.count("input_ids") != 0) return add(named["input_ids"]);
  for (auto& [name, bytes] : arrays) {
    if (named.count(name) == 0) add(integers_in(name, std::move(bytes)));
  }
}

} // namespace detail

std::vector<std::vector<std::int64_t>>
read_token_ids(const std::vector<std::filesystem::path>& paths) {
  using namespace detail;
  const model_interface no_inputs({});
  std::vector<integers> texts;
  for (const fs::path& path : paths) {
    const std::size_t before = texts.size();
    for (const fs::path& file : sample_listing(path, no_inputs).samples) {
      about_file(file, [&] {
        if (fs::is_directory(file)) refuse_tokens("the folder has no .npy or .npz file");
        if (is_listed(file.extension().string(), ".txt .md .raw .json .jsonl"))
          refuse_tokens("this is text, and fewbits has no tokenizer");
        add_token_ids(file, texts);
      });
    }
    if (texts.size() == before) about_file(path, [] { refuse_tokens("it holds no token"); });
  }
  return texts;
}

} // namespace fewbits::rewriter
