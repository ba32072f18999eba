// The JSON files of a model's folder, which Python wrote and people have edited.
#pragma once

#include "../files/origin.hpp"
#include "names.hpp"

#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace fewbits::safetensors::detail {

/// With sorted keys, as transformers writes them. Keeping their order would take quadratic time.
using document = nlohmann::json;

/// The most that safetensors allows a header. The other documents get the same limit.
constexpr std::uint64_t largest_document = 100'000'000;

/// A member of an object, or null if there is no such thing.
inline const document& member(const document& object, std::string_view key) {
  static const document none;
  const auto found = object.find(key);
  return found != object.end() ? *found : none;
}

/// The string that a value is, or an empty one if it is anything else.
inline std::string_view string_in(const document& value) {
  return value.is_string() ? value.get_ref<const std::string&>() : std::string_view();
}

/// The whole number from 0 up that a value is, or 0 if it is anything else.
inline std::uint64_t count_in(const document& value) {
  return value.is_number_unsigned() ? value.get<std::uint64_t>() : 0;
}

inline std::string json_string(std::string_view words) {
  return document(words).dump(-1, ' ', false, document::error_handler_t::replace);
}

inline void refuse_lfs_pointer(const input_file& file) {
  if (!is_lfs_pointer(file)) return;
  fail("lfs-pointer", "this is a Git LFS pointer, not the file that it stands for",
       "Run `git lfs install` and `git lfs pull` in the repository.");
}

/// Python writes Infinity and NaN, which JSON lacks, into configs such as Mamba's. They pass
/// through the parser as strings that start with this.
constexpr std::string_view bare_word_mark = R"("\u0000bare:)";

/// Turns those words into strings, and refuses a depth that would overflow the stack.
inline std::string as_strict_json(std::string_view source) {
  constexpr int deepest = 100;
  std::string strict;
  int depth = 0;
  while (!source.empty()) {
    std::size_t size = 1;
    if (source[0] == '"') {
      while (size < source.size() && source[size] != '"') size += source[size] == '\\' ? 2U : 1U;
      ++size;
    }
    bool is_bare = false;
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (source[0] != word[0] || !starts_with(source, word)) continue;
      size = word.size();
      is_bare = true;
    }
    if (source[0] == ']' || source[0] == '}') --depth;
    if ((source[0] == '[' || source[0] == '{') && ++depth > deepest) {
      fail("limit", text("the JSON is nested more than ", deepest, " deep"), "Check the file.");
    }
    const std::string_view token = source.substr(0, size);
    strict += is_bare ? text(bare_word_mark, token, "\"") : token;
    source.remove_prefix(token.size());
  }
  return strict;
}

/// Reads a file that holds one object.
inline document read_document(const input_file& file) {
  refuse_lfs_pointer(file);
  if (file.size() > largest_document) {
    fail("limit", "a JSON file may have at most 100 MB", "Check that this is the right file.");
  }
  constexpr const char* advice = "Fix it and save it as UTF-8, or download it again.";
  try {
    document read = document::parse(as_strict_json(file.read(0, file.size())));
    if (!read.is_object()) fail("json", "the file holds no JSON object", advice);
    return read;
  } catch (const document::exception& problem) {
    fail("json", "this is not valid JSON: " + json_fault(problem), advice);
  }
}

/// A document as the text of a file.
inline std::string document_text(const document& value) {
  const std::string strict = value.dump(2, ' ', false, document::error_handler_t::replace);
  std::string written;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = strict.find(bare_word_mark, done)) != std::string::npos;) {
    const std::size_t word = at + bare_word_mark.size();
    const std::size_t end = strict.find('"', word);
    written += text(strict.substr(done, at - done), strict.substr(word, end - word));
    done = end + 1;
  }
  return text(written, strict.substr(done), "\n");
}

} // namespace fewbits::safetensors::detail
