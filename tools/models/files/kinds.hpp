// The kinds of file that fewbits writes, and how each is known by its contents.
#pragma once

#include "file.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fewbits::rewriter::detail {

inline constexpr std::string_view page_start =
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n";

/// The time of every array among saved outputs: noon on 1 January 2000, in UTC. It marks them as
/// ours, and equal arrays give equal files.
inline constexpr std::int64_t saved_outputs_time = 946'728'000;

inline bool begins_with(const input_file& file, std::string_view start) {
  return file.start(start.size()) == start;
}

inline std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (auto next = bytes.rbegin(); next != bytes.rend(); ++next) {
    number = number << 8U | static_cast<unsigned char>(*next);
  }
  return number;
}

/// Steps over the outermost fields of a ModelProto, up to its IR version and its graph. A model
/// that is cut short after that is still one.
inline bool is_onnx_model(const input_file& file) {
  std::uint64_t at = 0;
  const auto varint = [&]() -> std::optional<std::uint64_t> {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && at < file.size(); shift += 7) {
      const std::uint64_t byte = little_endian(file.read(at++, 1));
      number |= (byte & 0x7fU) << shift;
      if (byte < 0x80) return number;
    }
    return std::nullopt;
  };
  constexpr int most_fields = 1000;
  bool has_version = false, has_graph = false;
  for (int count = 0; count < most_fields && !(has_version && has_graph); ++count) {
    const auto tag = varint(), value = varint();
    if (!tag || !value) return false;
    const std::string field = text(*tag >> 3U);
    const bool has_length = is_listed(field, "2 3 4 6 7 8 14 20 25 26");
    if ((*tag & 7U) != (has_length ? 2U : 0U) || !(has_length || is_listed(field, "1 5"))) {
      return false;
    }
    if (has_length) at += std::min(*value, file.size() - at);
    has_version = has_version || field == "1";
    has_graph = has_graph || field == "7";
  }
  return has_version && has_graph;
}

/// The length of a header, and then a JSON object.
inline bool is_safetensors(const input_file& file) {
  const std::string start = file.start(64);
  const std::size_t brace = start.find_first_not_of(" \t\r\n", 8);
  return brace != std::string::npos && start[brace] == '{' &&
         little_endian(start.substr(0, 8)) <= file.size() - 8;
}

/// A JSON object whose own "format" says so.
inline bool is_recipe(const input_file& file) {
  constexpr std::size_t most = 100'000'000;
  const std::string all = file.start(most);
  std::string outermost; // without spaces, or what lies in inner brackets
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t at = 0; at < all.size(); ++at) {
    const char c = all[at];
    if (c == '\\') ++at;
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted && (c == '{' || c == '[')) ++depth;
    if (depth == 1 && c > ' ') outermost += c;
    if (!is_quoted && (c == '}' || c == ']') && --depth == 0) break;
  }
  return outermost.find(R"("format":"fewbits-recipe")") != std::string::npos;
}

inline bool is_gguf(const input_file& file) { return begins_with(file, "GGUF"); }

inline bool is_page(const input_file& file) { return begins_with(file, page_start); }

inline bool is_exported_header(const input_file& file) {
  return begins_with(file, "// A model's weights, written by fewbits.");
}

/// A zip archive whose first member has the date of `saved_outputs_time`, in some time zone.
inline bool is_saved_outputs(const input_file& file) {
  constexpr std::size_t date_at = 12;
  constexpr std::uint64_t january_2000 = (2000U - 1980U) << 9U | 1U << 5U;
  if (file.size() < date_at + 2 || !begins_with(file, "PK\x03\x04")) return false;
  const std::uint64_t date = little_endian(file.read(date_at, 2));
  return date == january_2000 + 1 || date == january_2000 + 2;
}

struct file_kind {
  const char* what;
  const char* example_name;
  bool (*is_kind_of)(const input_file&);
  /// For a model, the names that say that a file is one.
  std::string_view model_names{};

  [[nodiscard]] constexpr bool is_model() const { return !model_names.empty(); }
};

namespace file_kinds {

inline constexpr file_kind onnx{"an ONNX model", "model.onnx", is_onnx_model, "*.onnx"};
inline constexpr file_kind safetensors{"a safetensors file", "model.safetensors", is_safetensors,
                                       "*.safetensors *.sft"};
inline constexpr file_kind gguf{"a GGUF file", "model.gguf", is_gguf, "*.[Gg][Gg][Uu][Ff]"};
inline constexpr file_kind recipe{"a recipe", "recipe.json", is_recipe};
inline constexpr file_kind page{"a page that fewbits wrote", "report.html", is_page};
inline constexpr file_kind header{"a header that fewbits wrote", "weights.hpp", is_exported_header};
inline constexpr file_kind outputs{"a file of outputs that fewbits saved", "outputs.npz",
                                   is_saved_outputs};

inline constexpr std::array all{&onnx, &safetensors, &gguf, &recipe, &page, &header, &outputs};

} // namespace file_kinds

} // namespace fewbits::rewriter::detail
