// Casts arrays, and reads the words for that.
#include "cast.hpp"
#include "names.hpp"
#include "range.hpp"

#include <fewbits/arrays.hpp>

namespace fewbits::arrays {

namespace own = rewriter::detail::arrays;

dtype type_for(std::string_view word) { return own::type_for(word); }

std::optional<rounding> rounding_for(std::string_view word) {
  return own::look_up(own::rounding_names, word, "a rounding");
}

saturation saturation_for(std::optional<std::string_view> word, dtype to) {
  if (!word) return own::usual_saturation(to);
  return own::look_up(rewriter::saturation_names, *word, "a saturation");
}

void cast(const strided_values<const char>& source, const strided_values<char>& target,
          const array_shape& shape, saturation overflow, rounding direction, unsigned threads) {
  own::cast(source, target, shape, overflow, direction, threads);
}

void cast_stochastic(const char* source, dtype from, char* target, dtype to, std::size_t count,
                     saturation overflow, std::uint64_t seed, unsigned threads) {
  own::cast_stochastic(source, from, target, to, count, overflow, seed, threads);
}

} // namespace fewbits::arrays
