#include "statistics.hpp"

#include "../../files/payload.hpp"
#include "../products.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

namespace fewbits::rewriter::detail {
namespace {

/// A task takes so many rows and columns of a square.
constexpr std::size_t strip_height = 96, strip_width = 512;
constexpr std::size_t inputs_at_once = 512;

/// Adds `sign` times some rows of x' x to a square, up to their diagonal and a little beyond.
void add_strips(float_rows<const float> x, std::size_t count, float sign, float_rows<float> square,
                std::size_t begin, std::size_t end, crew& workers) {
  const std::size_t across = block_count(end, strip_width);
  workers.for_each(block_count(end - begin, strip_height) * across, [&](std::size_t task) {
    const std::size_t row = begin + task / across * strip_height;
    const std::size_t height = std::min(strip_height, end - row);
    const std::size_t column = task % across * strip_width;
    if (column >= row + height) return;
    const std::size_t width = std::min(strip_width, row + height - column);
    constexpr std::size_t depth = inputs_at_once, stride = depth + 16;
    const scratch<float> turned(height * stride);
    for (std::size_t first = 0; first < count; first += depth) {
      const std::size_t some = std::min(depth, count - first);
      transpose(x.from(first, row), some, height, {turned.data(), stride});
      for (std::size_t r = 0; sign < 0 && r < height; ++r) {
        multiply_by(turned.data() + r * stride, some, sign);
      }
      add_transposed_products(view_of(x.from(first, column), some, width), {turned.data(), stride},
                              square.from(row, column), height);
    }
  });
}

/// Turns H, on and below its diagonal, into the M there for which H = M' M. It is Cholesky's
/// method, from the last row up. Returns false if rounding has left H with no such factor.
bool factorise(float_rows<float> m, std::size_t size, crew& workers) {
  for (std::size_t end = size, begin = 0; end != 0; end = begin) {
    begin = (end - 1) / strip_height * strip_height;
    if (end != size) add_strips(m.from(end, 0), size - end, -1, m, begin, end, workers);
    const auto take_off_later_rows = [&](std::size_t row, std::size_t column, std::size_t width) {
      if (row + 1 == end) return;
      std::array<float, strip_height> factors;
      for (std::size_t k = row + 1; k != end; ++k) factors[k - row - 1] = -m[k][row];
      add_transposed_products(view_of(m.from(row + 1, column), end - row - 1, width),
                              {factors.data(), 0}, m.from(row, column), 1);
    };
    for (std::size_t row = end; row-- != begin;) {
      take_off_later_rows(row, begin, row + 1 - begin);
      if (!std::isnormal(m[row][row]) || m[row][row] < 0) return false;
      multiply_by(m[row] + begin, row + 1 - begin, 1 / std::sqrt(m[row][row]));
    }
    workers.for_each_range(begin, strip_width / 2, [&](std::size_t column, std::size_t width) {
      for (std::size_t row = end; row-- != begin;) {
        take_off_later_rows(row, column, width);
        multiply_by(m[row] + column, width, 1 / m[row][row]);
      }
    });
  }
  return true;
}

/// Groups go by their largest cost, and the columns of each by theirs.
std::vector<std::uint32_t> costliest_first(const std::vector<float>& costs, std::size_t group) {
  std::vector<float> of_groups((costs.size() - 1) / group + 1);
  for (std::size_t at = 0; at < costs.size(); ++at) {
    of_groups[at / group] = std::max(of_groups[at / group], costs[at]);
  }
  std::vector<std::uint32_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0U);
  const auto key = [&](std::size_t at) {
    return std::tuple(-of_groups[at / group], at / group, -costs[at], at);
  };
  std::sort(order.begin(), order.end(), [&](auto a, auto b) { return key(a) < key(b); });
  return order;
}

/// Of those above zero, of which there are some.
double median_of(std::vector<float> values) {
  values.erase(std::remove(values.begin(), values.end(), 0.0F), values.end());
  const auto middle = values.begin() + std::ptrdiff_t(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

} // namespace

input_statistics::input_statistics(std::size_t columns)
    : is_full_(columns <= widest_square), diagonal_(columns) {}

input_statistics::input_statistics(std::vector<float> diagonal)
    : is_full_(false), diagonal_(std::move(diagonal)) {}

bool input_statistics::add(const float* inputs, std::size_t count, crew& workers) {
  const std::size_t size = columns();
  for (const float* row = inputs; row != inputs + count * size; row += size) {
    constexpr float most = 0x1p90F; // Any number of these can be added up.
    const float energy = dot(row, row, size);
    if (std::isnan(energy) || energy > most) return false;
    if (!std::isnormal(energy)) continue;
    energies_.push_back(energy);
    waiting_.insert(waiting_.end(), row, row + size);
    if (waiting_.size() == inputs_at_once * size) add_waiting(workers);
  }
  return true;
}

/// An input counts for at most a thousand usual ones. In a language model a text's first token can
/// be a million times as large, and all the other outputs would be spoilt to get its own right.
void input_statistics::add_waiting(crew& workers) {
  const std::size_t size = columns(), count = waiting_.size() / size;
  if (count == 0) return;
  const auto recent =
      energies_.end() - std::ptrdiff_t(std::min(energies_.size(), 4 * inputs_at_once));
  const double most = 1000 * median_of({recent, energies_.end()});
  for (std::size_t at = 0; at < count; ++at) {
    float* const row = &waiting_[at * size];
    const double energy = energies_[energies_.size() - count + at];
    if (energy > most) multiply_by(row, size, float(std::sqrt(most / energy)));
    for (std::size_t j = 0; !is_full_ && j < size; ++j) diagonal_[j] += row[j] * row[j];
  }
  if (is_full_) {
    square_.resize(size * size);
    add_strips({waiting_.data(), size}, count, 1, {square_.data(), size}, 0, size, workers);
    for (std::size_t j = 0; j < size; ++j) diagonal_[j] = square_[j * size + j];
  }
  waiting_.clear();
}

/// What is added to H's diagonal, lest a row be fitted to the accidents of the sample. It goes by a
/// median, which a few huge inputs cannot move, and is larger for a smaller sample.
double input_statistics::damping() const {
  if (!is_full_) return 0.05 * median_of(diagonal_);
  const auto count = double(energies_.size()), size = double(columns());
  return (0.15 + size / count) * median_of(energies_) * count / size;
}

shared_metric input_statistics::metric(std::size_t group, crew& workers,
                                       const std::vector<float>& factors) {
  add_waiting(workers);
  if (std::all_of(diagonal_.begin(), diagonal_.end(), [](float sum) { return sum == 0; }))
    return nullptr;
  const std::size_t size = columns();
  const auto made = std::make_shared<input_metric>();
  for (double added = damping();; added *= 4) {
    // Each input is scaled so that the damping is 1, which keeps every figure far from overflow.
    std::vector<double> gains(size, 1 / std::sqrt(added));
    std::vector<float> costs(size);
    for (std::size_t at = 0; at < size; ++at) {
      if (!factors.empty()) gains[at] /= factors[at];
      costs[at] = float(std::min((diagonal_[at] + added) * gains[at] * gains[at], 0x1p40));
    }
    const std::vector<std::uint32_t>& order = made->order = costliest_first(costs, group);
    made->weights.resize(size);
    for (std::size_t j = 0; j < size; ++j) made->weights[j] = costs[order[j]];
    if (!is_full_) return made;

    made->feedback.resize(size * size);
    const float_rows<float> m{made->feedback.data(), size};
    workers.for_each_range(size, strip_height, [&](std::size_t first, std::size_t count) {
      for (std::size_t j = first; j != first + count; ++j) {
        for (std::size_t i = 0; i < j; ++i) {
          const auto [low, high] = std::minmax(order[i], order[j]);
          m[j][i] = float(square_[high * size + low] * gains[low] * gains[high]);
        }
        m[j][j] = made->weights[j];
      }
    });
    if (!factorise(m, size, workers)) continue;
    workers.for_each_range(size, strip_height, [&](std::size_t first, std::size_t count) {
      for (std::size_t j = first; j != first + count; ++j) {
        made->weights[j] = m[j][j] * m[j][j];
        multiply_by(m[j], j, 1 / m[j][j]);
      }
    });
    return made;
  }
}

} // namespace fewbits::rewriter::detail
