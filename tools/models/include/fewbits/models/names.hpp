// The words by which users choose a scaling and a policy, in lower case. `scheme::parse` reads
// types.
#pragma once

#include <fewbits/models/options.hpp>
#include <fewbits/models/reports.hpp>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

/// The names of the schemes that a model can be given, as a list for people.
std::string scheme_names();

/// Likewise for GGUF's block types.
std::string gguf_type_names();

/// The mixes of types that a GGUF file can be given. "copy" leaves each tensor the type that it
/// has.
constexpr const char* mix_names = "q3_k_s q3_k_m q3_k_l q4_k_s q4_k_m q5_k_s q5_k_m mxfp4_moe copy";

/// One of those in any letter case, as it is spelt there. Empty for any other word.
std::string mix_named(std::string_view word);

/// Such as "int4 with group size 32".
std::string describe(const scheme& held);

/// That, for a weight that was converted, and how a runtime reads it.
std::string describe_format(const weight_report& weight);

/// A sentence on how many weights were converted, and how much they lost.
std::string describe(const std::vector<weight_report>& weights);

/// A sentence on how many values a model has, and in how many bits. Any errors are told first.
std::string describe(const std::map<std::string, type_summary>& types,
                     const std::vector<finding>& findings);

/// False if no error was measured, or if calibration has added to them, so that they would mislead.
bool have_telling_errors(const std::vector<const weight_report*>& converted);

/// `automatic` if its groups are open.
scaling scaling_of(const scheme& held);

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
