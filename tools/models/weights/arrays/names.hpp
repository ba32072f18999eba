// The words by which a caller chooses a type, a policy or a scheme for an array. An array can have
// more of them than a file can. Each function throws a usage error for a word that it does not
// know.
#pragma once

#include "../schemes.hpp"

#include <fewbits/arrays.hpp>
#include <fewbits/scaled/scheme_text.hpp>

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

inline dtype type_for(std::string_view word) {
  const std::optional<scheme> named = scheme::parse(word);
  if (named && *named == named->element) return named->element;
  refuse_word(word, "a type",
              with_commas(fewbits::detail::dtypes, [](auto& type) { return type.name; }));
}

/// `scale` is the word for the groups, as it would follow the name after a comma.
inline scheme scheme_for(std::string_view word, std::optional<std::string_view> scale) {
  const std::optional<scheme> to = scheme::parse(word);
  if (!to || to->element == dtype::float64) {
    const auto name_of = [](const auto& known) { return known.name; };
    refuse_word(word, "a scheme",
                with_commas(fewbits::detail::named_schemes, name_of) + ", " + gguf_type_names() +
                    ", or a low-precision float");
  }
  if (!scale) return with_usual_groups(with_any_scaling(*to, scaling::automatic, 0));
  if (const auto named = scaling_named(*scale)) {
    const auto [kind, block] = *named;
    if (kind == scaling::block && (block == 0 || block > longest_row)) {
      fail("usage", "a block has from 1 to 2^20 values", "Try block:32.");
    }
    return with_any_scaling(*to, kind, block);
  }
  // Other tiles can be named only in the scheme.
  const scheme same_groups = scheme::int8().per_tile(to->block_rows, to->block);
  if (scheme::parse(text("int8,", *scale)) != same_groups || scale->substr(0, 5) != "tile:") {
    refuse_word(*scale, "a scale", scaling_names);
  }
  return with_scaling(*to, scaling::automatic, 0);
}

} // namespace fewbits::rewriter::detail::arrays
