// What `inspect` and `check` say of a GGUF model.
#pragma once

#include "read.hpp"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace fewbits::safetensors::detail {

inline document document_of(const gguf::value& given, std::size_t longest) {
  if (const auto words = given.string()) return *words;
  if (given.type() == value_type::boolean) return given.integer() != 0;
  if (const auto whole = given.integer()) return *whole;
  if (given.type() == value_type::uint64) return little_endian(given.bytes());
  if (const auto number = given.number()) return *number;
  if (given.items().size() > longest) return text("[", counted(given.items().size(), "item"), "]");
  document all = document::array();
  for (const gguf::value& item : given.items()) all.push_back(document_of(item, longest));
  return all;
}

std::string gguf_keys_text(const contents& model, std::size_t longest) {
  document all = document::object();
  for (const gguf::key& next : model.gguf->files.front().keys()) {
    all[std::string(next.name)] = document_of(next.value, longest);
  }
  return all.dump(-1, ' ', false, document::error_handler_t::replace);
}

void describe_gguf(const contents& model, checkpoint_summary& summary) {
  summary.shards = model.gguf->sizes;
  summary.model_type = model.gguf->files.front()["general.architecture"].string().value_or("");
}

inline void note_tensor_traps(const gguf::file& read, finding_list& found) {
  constexpr const char* for_others = "Loaders of image models take it.";
  std::uint64_t expected = 0;
  bool is_size_known = true;
  for (const gguf::tensor& next : read.tensors()) {
    if (next.name.size() > 63) {
      found.warn("name", next.name, "llama.cpp refuses a name of more than 63 bytes", for_others);
    }
    if (next.rank > 4)
      found.warn("rank", next.name, "llama.cpp refuses more than 4 axes", for_others);
    if (is_size_known && next.offset != expected) {
      found.add(severity::error, "order", next.name,
                "llama.cpp refuses data that does not follow that of the tensor before",
                "Converting the model to a GGUF file mends that.");
    }
    is_size_known = next.type().values != 0;
    if (!is_size_known) {
      found.warn("tensor-type", next.name,
                 text("type ", next.type_number, " is not known, so it was not checked"),
                 "Load the model in the program that wrote it.");
    }
    expected = next.offset + block_count(next.bytes(), read.alignment()) * read.alignment();
  }
}

std::vector<finding> gguf_findings(const contents& model) {
  std::vector<finding> findings;
  const auto warn = [&findings](const char* code, const std::string& message, const char* advice) {
    findings.push_back({severity::warning, code, message, advice});
  };
  const gguf::file& first = model.gguf->files.front();
  if (!first["general.architecture"].string()) {
    warn("architecture", "llama.cpp refuses a model with no general.architecture",
         "Load it in the program that it was made for.");
  }
  if (first["tokenizer.ggml.model"].string() == "gpt2" && !first["tokenizer.ggml.pre"]) {
    warn("tokenizer", "there is no tokenizer.ggml.pre, so llama.cpp may split text wrongly",
         "Convert the model's folder again.");
  }
  for (const gguf::key& next : first.keys()) {
    const auto items = next.value.items();
    if (items.size() == 0 || items.begin()->type() != value_type::array) continue;
    warn("key", text("llama.cpp refuses arrays of arrays, as in ", quote(next.name)),
         "Load the model in the program that wrote it.");
    break;
  }
  finding_list found;
  for (const gguf::file& read : model.gguf->files) note_tensor_traps(read, found);
  found.append_to(findings);
  return findings;
}

} // namespace fewbits::safetensors::detail
