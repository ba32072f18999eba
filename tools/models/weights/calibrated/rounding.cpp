// The columns are rounded one by one, in the metric's order, and each first takes up what it can of
// the errors so far. A group's scale is chosen on reaching it, for its values as they have moved by
// then. A vector's lanes are rows.
#include "rounding.hpp"

#include "../products.hpp"

#include <fewbits/scaled/blocks/fit.hpp>

#include <algorithm>
#include <cmath>

namespace fewbits::rewriter::detail {
namespace {

namespace numbers = fewbits::detail;
using numbers::real;
using spacing = levels::spacing;

/// The errors of so many columns reach the later ones as one product of matrices.
constexpr std::size_t columns_at_once = 128;

/// The numbers that a try takes a group's least and greatest value to. With no minimum, the value
/// of the largest magnitude goes to `end`.
struct stretch {
  float start, end;
};

std::vector<stretch> tries_for(const value_space& space) {
  const levels& grid = space.numbers;
  // The ends of a long group are rare values, which are cheap to clip.
  const float outwards = space.group > columns_at_once ? 3 : 1;
  std::vector<stretch> tries;
  const auto add_ends = [&tries](int first, int last, const auto& end_for) {
    for (int k = first; k <= last; ++k) tries.push_back({0, end_for(float(k))});
  };
  if (space.minimums) {
    for (const float below : {-0.4F, 0.0F, 0.4F * outwards, 0.9F * outwards, 1.5F * outwards}) {
      for (const float above : {-0.4F, 0.0F, 0.4F * outwards, 0.9F * outwards, 1.5F * outwards}) {
        tries.push_back({grid.lowest - below, grid.highest + above});
      }
    }
  } else if (grid.kind == spacing::floats) {
    add_ends(-14, 5, [&](float k) { return grid.highest * std::exp2(k / 12); });
  } else if (grid.kind == spacing::iq4) {
    add_ends(-5, 6, [&](float k) { return grid.lowest * (1 + k / 40); });
    add_ends(-5, 6, [&](float k) { return grid.highest * (1 + k / 40); });
  } else {
    const float step = std::clamp(grid.highest / 64, 0.2F, 0.5F);
    const bool is_signed = space.scales && space.scales->lowest < 0;
    const float far = is_signed ? -grid.lowest : grid.highest, sign = is_signed ? -1 : 1;
    add_ends(-7, 8, [&](float k) { return sign * (far + k * step * (k > 0 ? outwards : 1)); });
    if (is_signed) add_ends(-1, 2, [&](float k) { return grid.highest + 2 * k * step; });
  }
  return tries;
}

/// The nearest level to x * per_unit.
template <spacing Kind, class Isa>
FEWBITS_INLINE real<Isa> nearest(const levels& grid, const real<Isa>& x,
                                 const real<Isa>& per_unit) noexcept {
  using V = numbers::words<Isa>;
  using numbers::code_of;
  [[maybe_unused]] V unused;
  if constexpr (Kind == spacing::integers) {
    return nearest_within(steps_in(x, per_unit), grid.lowest, grid.highest, unused);
  } else if constexpr (Kind == spacing::iq4) {
    static constexpr numbers::code_grid table(numbers::layout_of(block_type::iq4_nl));
    return table.nearest</*IsLinear=*/false>(steps_in(x, per_unit), unused);
  } else {
    // It adds a power of two whose last bit is one step, and takes that off again.
    const V bits = (x * per_unit).bits;
    const V size =
        max(min(bits & numbers::float_magnitude, code_of(grid.highest)), code_of(grid.least));
    const real<Isa> power(
        max(size & numbers::float_infinity, numbers::exponent_step(grid.min_exponent + 127)) +
        numbers::exponent_step(23 - grid.mantissa_bits));
    const real<Isa> sum((real<Isa>(size) + power).bits & numbers::float_magnitude);
    return real<Isa>((sum - power).bits | (bits & (grid.lowest < 0 ? numbers::float_sign : 0)));
  }
}

/// The nearest multiple of a unit that can be stored.
template <class Isa>
FEWBITS_INLINE real<Isa> storable(const levels& grid, const real<Isa>& x,
                                  const real<Isa>& unit) noexcept {
  return unit * (grid.kind == spacing::floats ? nearest<spacing::floats>(grid, x, inverse(unit))
                                              : nearest<spacing::integers>(grid, x, inverse(unit)));
}

/// Chooses one group's scale and minimum, in each lane.
template <spacing Kind, class Isa>
class scale_choice {
  using R = real<Isa>;

public:
  /// `values` has a line for each weight.
  FEWBITS_INLINE scale_choice(const value_space& space, const float* values, const float* weights,
                              std::size_t count, band& home, std::size_t group,
                              std::size_t lane) noexcept
      : scale(R::load(home.scales[group] + lane)), minimum(R::load(home.minimums[group] + lane)),
        space_(space), values_(values), weights_(weights), count_(count),
        unit_(R::load(home.units[group] + lane)),
        minimum_unit_(R::load(home.minimum_units[group] + lane)), least_(error(scale, minimum)) {}

  FEWBITS_INLINE void search(const std::vector<stretch>& tries, const levels& scales) noexcept {
    R low = value(0), high = low;
    for (std::size_t j = 1; j != count_; ++j) {
      low = if_less(value(j), low, value(j), low);
      high = if_less(high, value(j), value(j), high);
    }
    if (space_.minimums && space_.minimums->kind == spacing::integers) {
      low = if_less(low, R(0), low, R(0));
      if (space_.has_zero_points) high = if_less(high, R(0), R(0), high);
    }
    const R range = space_.minimums ? high - low : if_less(high, -low, low, high);
    for (const stretch& next : tries) {
      const R tried = storable(scales, range * (1 / (next.end - next.start)), unit_);
      consider(tried, tried * ((next.start + next.end) / 2) - (low + high) * 0.5F);
    }
    for (int round = 0; round != 2; ++round) refit(scales);
  }

  R scale, minimum;

private:
  FEWBITS_INLINE R value(std::size_t j) const noexcept {
    return R::load(values_ + j * lines::stride);
  }

  FEWBITS_INLINE R error(const R& tried, const R& lowered) const noexcept {
    const levels grid = space_.numbers;
    const R per_scale = inverse(tried), lift = -lowered;
    R minus_sum;
    for (std::size_t j = 0; j != count_; ++j) {
      const R x = value(j) - lift, miss = x - tried * nearest<Kind>(grid, x, per_scale);
      minus_sum = minus_sum - miss * miss * weights_[j];
    }
    return -minus_sum;
  }

  FEWBITS_INLINE void consider(const R& tried, const R& wanted_minimum) noexcept {
    R lowered;
    if (space_.minimums) {
      lowered = storable(*space_.minimums, wanted_minimum,
                         space_.has_zero_points ? tried : minimum_unit_);
    }
    const R found = error(tried, lowered);
    scale = if_less(found, least_, tried, scale);
    minimum = if_less(found, least_, lowered, minimum);
    least_ = if_less(found, least_, found, least_);
  }

  /// Tries the line that fits the best numbers so far, by least squares.
  FEWBITS_INLINE void refit(const levels& scales) noexcept {
    const R per_scale = inverse(scale);
    R sum_n, sum_nn, sum_x, sum_nx;
    float total = 0;
    for (std::size_t j = 0; j != count_; ++j) {
      const R x = value(j), n = nearest<Kind>(space_.numbers, x + minimum, per_scale);
      const R weighted = n * weights_[j];
      total += weights_[j];
      sum_n = sum_n + weighted;
      sum_nn = sum_nn + weighted * n;
      sum_x = sum_x + x * weights_[j];
      sum_nx = sum_nx + weighted * x;
    }
    const R share = space_.minimums ? 1 / total : 0.0F, mean_n = sum_n * share;
    const R slope = (sum_nx - mean_n * sum_x) * inverse(sum_nn - mean_n * sum_n);
    const R tried = storable(scales, slope, unit_);
    consider(tried, tried * mean_n - sum_x * share);
  }

  const value_space& space_;
  const float *values_, *weights_;
  std::size_t count_;
  R unit_, minimum_unit_, least_;
};

/// All that the rounding of one band works on. Lines count in the metric's order.
struct rounding_state {
  band& home;
  const value_space& space;
  const input_metric& metric;
  std::vector<stretch> tries;
  lines errors; ///< A column's values until it is rounded.
  lines pulls;  ///< What the errors so far add to each of the columns at hand.
  lines moved;  ///< One group's values, where they would best be.

  [[nodiscard]] std::size_t columns() const { return metric.order.size(); }
  [[nodiscard]] std::size_t group_at(std::size_t j) const { return metric.order[j] / space.group; }
  [[nodiscard]] std::size_t length_of(std::size_t group) const {
    return std::min(space.group, columns() - group * space.group);
  }
};

/// Rounds the columns from `first` to `last`, which are whole groups unless those are long.
template <spacing Kind>
struct column_rounder {
  rounding_state* state;
  std::size_t first, last;

  /// The range is of rows.
  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t, std::size_t rows) const noexcept {
    for (std::size_t lane = 0; lane < rows; lane += numbers::words<Isa>::size) {
      for (std::size_t begin = first, end = first; begin != last; begin = end) {
        while (end != last && state->group_at(end) == state->group_at(begin)) ++end;
        round_run<Isa>(begin, end, lane);
      }
    }
  }

private:
  /// Takes feedback[j][i] times a line off `start`, for each i from `begin` to `end`.
  template <class R>
  FEWBITS_INLINE R less_feedback(const R& start, std::size_t j, std::size_t begin, std::size_t end,
                                 const float* line) const noexcept {
    if (state->metric.feedback.empty()) return start;
    const float* const factors = state->metric.feedback.data() + j * state->columns();
    R sum = start;
    for (std::size_t i = begin; i != end; ++i, line += lines::stride) {
      sum = sum - R::load(line) * factors[i];
    }
    return sum;
  }

  template <class Isa>
  FEWBITS_INLINE void round_run(std::size_t begin, std::size_t end,
                                std::size_t lane) const noexcept {
    using R = real<Isa>;
    rounding_state& s = *state;
    const auto pull = [&](std::size_t j) { return s.pulls[j - first] + lane; };
    for (std::size_t j = begin; j != end; ++j) {
      (-less_feedback(-R::load(pull(j)), j, first, begin, s.errors[first] + lane))
          .bits.store(pull(j));
    }
    const std::size_t group = s.group_at(begin);
    if (s.space.scales && (begin == 0 || s.group_at(begin - 1) != group)) {
      const std::size_t length = s.length_of(group);
      const bool is_whole = begin + length == end;
      for (std::size_t j = begin; is_whole && j != end; ++j) {
        less_feedback(R::load(pull(j)), j, begin, j, s.moved[0] + lane)
            .bits.store(s.moved[j - begin] + lane);
      }
      for (std::size_t j = begin; is_whole && j != end; ++j) {
        float* const place = s.moved[j - begin] + lane;
        (R::load(place) + R::load(s.errors[j] + lane)).bits.store(place);
      }
      scale_choice<Kind, Isa> best(s.space, (is_whole ? s.moved[0] : s.errors[begin]) + lane,
                                   &s.metric.weights[begin], length, s.home, group, lane);
      best.search(s.tries, *s.space.scales);
      best.scale.bits.store(s.home.scales[group] + lane);
      best.minimum.bits.store(s.home.minimums[group] + lane);
    }
    const R scale = R::load(s.home.scales[group] + lane), per_scale = inverse(scale);
    const R minimum = R::load(s.home.minimums[group] + lane);
    for (std::size_t j = begin; j != end; ++j) {
      const R x = R::load(s.errors[j] + lane) + minimum;
      const R wanted = x - less_feedback(-R::load(pull(j)), j, begin, j, s.errors[begin] + lane);
      const R number = nearest<Kind>(s.space.numbers, wanted, per_scale);
      number.bits.store(s.home.values[s.metric.order[j]] + lane);
      (x - scale * number).bits.store(s.errors[j] + lane);
    }
  }
};

} // namespace

void round_band(band& rounded, const value_space& space, const input_metric& metric) {
  const std::size_t columns = metric.order.size();
  rounding_state s{rounded,
                   space,
                   metric,
                   tries_for(space),
                   lines(columns),
                   lines(columns_at_once),
                   lines(columns_at_once)};
  for (std::size_t j = 0; j < columns; ++j) {
    std::copy_n(rounded.values[metric.order[j]], rounded.rows, s.errors[j]);
  }
  for (std::size_t first = 0, last = 0; first != columns; first = last) {
    last = std::min(first + columns_at_once, columns);
    while (space.group <= columns_at_once && last != columns &&
           s.group_at(last) == s.group_at(last - 1))
      --last;
    if (!metric.feedback.empty() && first != 0) {
      std::fill(s.pulls[0], s.pulls[columns_at_once], 0.0F);
      add_transposed_products(view_of({s.errors[0], lines::stride}, first, rounded.rows),
                              {&metric.feedback[first * columns], columns},
                              {s.pulls[0], lines::stride}, last - first);
    }
    const auto round_as = [&](auto rounder) { numbers::run_across(rounder, rounded.rows); };
    switch (space.numbers.kind) {
    case spacing::integers: round_as(column_rounder<spacing::integers>{&s, first, last}); break;
    case spacing::floats: round_as(column_rounder<spacing::floats>{&s, first, last}); break;
    case spacing::iq4: round_as(column_rounder<spacing::iq4>{&s, first, last}); break;
    }
  }
}

} // namespace fewbits::rewriter::detail
