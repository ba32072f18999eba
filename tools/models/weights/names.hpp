// The words by which users choose a type, a scaling and a policy. They are in lower case.
#pragma once

#include "options.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::rewriter::detail {

inline constexpr std::array<std::pair<std::string_view, dtype>, 3> short_type_names{
    {{"fp16", dtype::float16}, {"bf16", dtype::bfloat16}, {"fp8", dtype::float8_e4m3fn}}};

/// The name that fewbits has for a type that people also call "half", "f16", "e4m3" or "fp8-e5m2".
inline std::string usual_type_name(std::string word) {
  std::replace(word.begin(), word.end(), '-', '_');
  if (is_listed(word, "half f16")) return "float16";
  if (is_listed(word, "fp32 f32 float single")) return "float32";
  if (is_listed(word, "f8 float8")) return "fp8";
  const std::size_t layout = std::min(word.find("e4m3"), word.find("e5m2"));
  if (layout == std::string::npos ||
      (layout != 0 && !is_listed(word.substr(0, layout), "f8 f8_ fp8 fp8_ float8 float8_"))) {
    return word;
  }
  word.erase(0, layout);
  return "float8_" + (word == "e4m3" ? "e4m3fn" : word);
}

/// One of the target types, or float32, by any of its names.
inline std::optional<dtype> type_named(std::string_view typed) {
  const std::string word = usual_type_name(std::string(typed));
  if (word == name_of(dtype::float32)) return dtype::float32;
  for (const dtype type : target_types) {
    if (word == name_of(type)) return type;
  }
  for (const auto& [name, type] : short_type_names) {
    if (word == name) return type;
  }
  return std::nullopt;
}

/// The words in a table of names, as a list for people.
template <class Table>
std::string words_in(const Table& names) {
  return with_commas(names, [](const auto& entry) { return entry.first; });
}

/// The usual names that `type_named` takes, likewise.
inline std::string type_names() {
  return text(with_commas(target_types, [](dtype type) { return name_of(type); }), ", ",
              words_in(short_type_names), ", float32, fp32");
}

constexpr const char* scaling_name(scaling scale) {
  switch (scale) {
  case scaling::automatic: return "auto";
  case scaling::none: return "none";
  case scaling::tensor: return "tensor";
  case scaling::channel: return "channel";
  case scaling::block: return "block";
  case scaling::tile: return "tile";
  }
  return "";
}

constexpr const char* scaling_names = "none|tensor|channel|tile|block:N";

/// The scaling that one of `scaling_names` stands for, and its N or else 0.
inline std::optional<std::pair<scaling, std::uint64_t>> scaling_named(std::string_view word) {
  for (const scaling plain : {scaling::none, scaling::tensor, scaling::channel, scaling::tile}) {
    if (word == scaling_name(plain)) return {{plain, 0}};
  }
  constexpr std::string_view block = "block:";
  if (word.substr(0, block.size()) != block) return std::nullopt;
  const std::optional<std::uint64_t> size = parse_count(word.substr(block.size()));
  return size ? std::optional(std::pair(scaling::block, *size)) : std::nullopt;
}

inline constexpr std::array<std::pair<const char*, saturation>, 3> saturation_names{
    {{"none", saturation::none},
     {"finite", saturation::finite},
     {"keep_inf", saturation::keep_inf}}};

inline constexpr std::array<std::pair<const char*, scale_rule>, 3> scale_rule_names{
    {{"standard", scale_rule::standard},
     {"no_clipping", scale_rule::no_clipping},
     {"least_error", scale_rule::least_error}}};

} // namespace fewbits::rewriter::detail
