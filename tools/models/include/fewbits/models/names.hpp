// The words by which users choose a type, a scaling and a policy. They are in lower case.
#pragma once

#include <fewbits/models/options.hpp>
#include <fewbits/models/reports.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::rewriter {

/// One of the target types, or float32, by any of its names.
std::optional<dtype> type_named(std::string_view typed);

/// The usual names that `type_named` takes, as a list for people.
std::string type_names();

/// The scheme that a word stands for. A float8 type has scales.
std::optional<scheme> scheme_named(std::string_view word);

/// All that `scheme_named` takes, as a list for people.
std::string scheme_names();

/// Such as "int4 in blocks of 32".
std::string describe(const weight_format& format);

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
std::optional<std::pair<scaling, std::uint64_t>> scaling_named(std::string_view word);

inline constexpr std::array<std::pair<const char*, saturation>, 3> saturation_names{
    {{"none", saturation::none},
     {"finite", saturation::finite},
     {"keep_inf", saturation::keep_inf}}};

inline constexpr std::array<std::pair<const char*, scale_rule>, 3> scale_rule_names{
    {{"standard", scale_rule::standard},
     {"no_clipping", scale_rule::no_clipping},
     {"least_error", scale_rule::least_error}}};

} // namespace fewbits::rewriter
