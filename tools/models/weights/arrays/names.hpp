// The words by which a caller chooses a type, a policy or a scheme for an array. An array can have
// more of them than a file can. Each function throws a usage error for a word that it does not
// know.
#pragma once

#include "../schemes.hpp"

#include <fewbits/arrays.hpp>

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::rewriter::detail::arrays {

inline constexpr std::array<std::pair<const char*, std::optional<rounding>>, 6> rounding_names{
    {{"nearest_even", rounding::nearest_even},
     {"nearest_away", rounding::nearest_away},
     {"toward_zero", rounding::toward_zero},
     {"upward", rounding::upward},
     {"downward", rounding::downward},
     {"stochastic", std::nullopt}}};

inline constexpr std::array<std::pair<const char*, dtype>, 3> further_mx_names{
    {{"mxfp8_e5m2", dtype::float8_e5m2},
     {"mxfp6_e2m3", dtype::float6_e2m3fn},
     {"mxfp6_e3m2", dtype::float6_e3m2fn}}};

using fewbits::arrays::type_count;

[[noreturn]] inline void refuse_word(std::string_view word, const char* kind,
                                     const std::string& known) {
  fail("usage", text(quote(word), " is not ", kind), text("Choose one of ", known, "."));
}

template <class Table>
auto look_up(const Table& names, std::string_view word, const char* kind) {
  for (const auto& [name, value] : names) {
    if (word == name) return value;
  }
  refuse_word(word, kind, words_in(names));
}

template <class Items>
std::string names_of(const Items& items) {
  return with_commas(items, [](const auto& item) { return item.name; });
}

/// Full names come first, since float8_e4m3 is a type of its own here.
inline std::optional<dtype> find_type(std::string_view word) {
  for (std::size_t at = 0; at < type_count; ++at) {
    if (word == name_of(static_cast<dtype>(at))) return static_cast<dtype>(at);
  }
  return type_named(word);
}

inline dtype type_for(std::string_view word) {
  if (const std::optional<dtype> type = find_type(word)) return *type;
  refuse_word(word, "a type", names_of(fewbits::detail::dtypes));
}

/// A type of one byte has scales, and a wider one has none.
inline scheme scheme_for(std::string_view word) {
  if (const std::optional<dtype> type = find_type(word); type && *type != dtype::float64) {
    return size_of(*type) == 1 ? scheme::scaled(*type) : scheme::plain(*type);
  }
  if (const std::optional<scheme> known = scheme_named(word)) return *known;
  for (const auto& [name, element] : further_mx_names) {
    if (word == name) return scheme::mx(element);
  }
  refuse_word(
      word, "a scheme",
      text(names_of(further_schemes), ", ", words_in(further_mx_names), ", or a narrow type"));
}

/// With no `scale`, a scheme gets the one that it would in a checkpoint.
inline weight_format format_for(std::string_view word, std::optional<std::string_view> scale) {
  const scheme to = scheme_for(word);
  if (!scale && to.scales == scale_format::float32 && !to.is_integer) return {to, scaling::channel};
  if (!scale) return matrix_format(to, scaling::automatic, mx_block_size);
  const auto named = scaling_named(*scale);
  if (!named) refuse_word(*scale, "a scale", scaling_names);
  const auto [kind, block] = *named;
  if (to.block != 0 || kind == scaling::none) return matrix_format(to, kind, block);
  if (kind == scaling::block && (block == 0 || block > longest_row)) {
    fail("usage", "a block has from 1 to 2^20 values", "Try block:32.");
  }
  return {to.is_integer ? to : scheme::scaled(to.element), kind, 0,
          kind == scaling::tile ? tile_size : block};
}

} // namespace fewbits::rewriter::detail::arrays
