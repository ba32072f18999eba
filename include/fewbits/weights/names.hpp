// The words by which users choose a type and a scaling. They are in lower case.
#pragma once

#include <fewbits/weights/options.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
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

/// The usual names that `type_named` takes, as a list for people.
inline std::string type_names() {
  std::string list;
  for (const dtype type : target_types) list += text(list.empty() ? "" : ", ", name_of(type));
  for (const auto& entry : short_type_names) list += text(", ", entry.first);
  return list + ", float32, fp32";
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

} // namespace fewbits::rewriter::detail
