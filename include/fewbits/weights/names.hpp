// The words by which users choose a type and a scaling. They are in lower case.
#pragma once

#include <fewbits/weights/options.hpp>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::rewriter::detail {

inline constexpr std::array<std::pair<std::string_view, dtype>, 3> short_type_names{
    {{"fp16", dtype::float16}, {"bf16", dtype::bfloat16}, {"fp8", dtype::float8_e4m3fn}}};

/// One of the target types, by its name or its short name.
inline std::optional<dtype> type_named(std::string_view word) {
  for (const dtype type : target_types) {
    if (word == name_of(type)) return type;
  }
  for (const auto& [name, type] : short_type_names) {
    if (word == name) return type;
  }
  return std::nullopt;
}

/// All that `type_named` takes, as a list for people.
inline std::string type_names() {
  std::string list;
  for (const dtype type : target_types) list += text(list.empty() ? "" : ", ", name_of(type));
  for (const auto& entry : short_type_names) list += text(", ", entry.first);
  return list;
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
