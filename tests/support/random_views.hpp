// Matrices of random schemes in random layouts, with their true values.
#pragma once

#include "kernels.hpp"

#include <fewbits/scaled.hpp>

#include <cmath>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

namespace test {

class dice {
public:
  explicit dice(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t count) { return random_() % count; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

private:
  std::mt19937 random_;
};

/// Any scheme that a view can have.
inline scheme random_scheme(dice& roll) {
  scheme held = roll.pick<scheme>({scheme::int4(), scheme::int4(), scheme::int8(), scheme::nvfp4(),
                                   scheme::mxfp4(), scheme::mxfp8(), dtype::float8_e4m3fn,
                                   dtype::float8_e5m2, dtype::bfloat16, dtype::float16,
                                   dtype::float32, scheme::plain(dtype::float8_e4m3fn)});
  if (!held.has_scales() || (held.block != 0 && roll.below(2) == 0)) return held;
  constexpr std::size_t whole = scheme::whole;
  held = held.per_tile(roll.pick<std::size_t>({1, 1, 1, 1, 3, 16, whole}),
                       roll.pick<std::size_t>({1, 5, 16, 32, 32, 48, 128, whole}));
  held = held.with_scales(roll.pick({dtype::float32, dtype::bfloat16, dtype::float16,
                                     dtype::float64, dtype::float8_e8m0fnu, dtype::float8_e4m3fn}));
  return held.is_integer && roll.below(4) == 0 ? held.with_zero_points() : held;
}

/// A view with arrays of its own, which have no room to spare.
class random_view {
public:
  writable_matrix_view view;
  std::vector<double> values;

  random_view(dice& roll, const scheme& held, std::size_t rows, std::size_t columns)
      : view(held, rows, columns, nullptr) {
    const std::size_t down = held.groups_down(rows), across = held.groups_across(columns);
    const auto elements = fill(roll, view.elements, held, rows, columns);
    if (!held.has_scales()) {
      values = elements;
      return;
    }
    const auto scales = fill(roll, view.scales, scheme::plain(held.scale_type()), down, across);
    std::vector<double> zeros(scales.size());
    if (held.has_zero_points()) zeros = fill(roll, view.zero_points, held, down, across);
    if (held.has_tensor_scale) (roll.below(2) == 0 ? view.tensor_scale : view.tensor_divisor) = 4;
    for (std::size_t i = 0; i != elements.size(); ++i) {
      const std::size_t group = i / columns / held.block_rows * across + i % columns / held.block;
      values.push_back((elements[i] - zeros[group]) * scales[group] * view.tensor_scale /
                       view.tensor_divisor);
    }
  }

private:
  /// A code, and the value that it has. A float is a small multiple of a power of two.
  static std::pair<std::uint64_t, double> random_item(dice& roll, const scheme& kind, int bias) {
    if (kind.is_integer) {
      const int count = 1 << kind.bits, value = int(roll.below(std::size_t(count))) - count / 2;
      return {std::uint64_t((value + bias + count) % count), value};
    }
    const bool is_power = kind.element == dtype::float8_e8m0fnu;
    const double size = is_power ? 1 : roll.pick({1.0, -1.0, 1.5, -1.5});
    const double value = std::ldexp(size, int(roll.below(3)));
    std::uint8_t code[8] = {};
    convert(&value, dtype::float64, code, kind.element, 1);
    std::uint64_t bytes = code[0];
    if (kind.bits > 8) std::memcpy(&bytes, code, sizeof bytes);
    return {bytes, value};
  }

  /// Chooses a layout, and walks through it in the order of its bytes.
  std::vector<double> fill(dice& roll, plane<void>& place, const scheme& kind, std::size_t rows,
                           std::size_t columns) {
    const bool is_turned = roll.below(6) == 0;
    const std::size_t lines = is_turned ? columns : rows, length = is_turned ? rows : columns;
    const std::size_t run = roll.below(8) == 0 ? 8 : 1,
                      gap = roll.pick<std::size_t>({0, 0, 0, 3, 8});
    const int half = kind.is_integer ? 1 << (kind.bits - 1) : 0;
    place = {nullptr, (length + gap) * run, run, run, 1};
    place.bias = kind.is_integer ? roll.pick({0, 0, half, half, half - 1}) : 0;
    if (is_turned) place = place.transposed();

    const std::size_t offset = roll.below(8) == 0 ? 1 : 0, size = kind.element_bytes(1);
    auto& bytes = *arrays_.emplace_back(std::make_shared<std::vector<std::uint8_t>>(offset));
    std::vector<double> found(rows * columns);
    std::size_t next = 0;
    for (std::size_t first = 0; first < lines; first += run) {
      for (std::size_t along = 0; along != length + gap; ++along) {
        for (std::size_t line = first; line != first + run; ++line, ++next) {
          if (line >= lines || along >= length) continue;
          const auto [code, value] = random_item(roll, kind, place.bias);
          found[is_turned ? along * columns + line : line * columns + along] = value;
          bytes.resize(offset + kind.element_bytes(next + 1));
          std::uint8_t* const end = bytes.data() + bytes.size();
          if (kind.bits == 4) {
            end[-1] = std::uint8_t(end[-1] | code << (next % 2 * 4));
          } else if (size == 1) {
            end[-1] = std::uint8_t(code);
          } else {
            std::memcpy(end - size, &code, size);
          }
        }
      }
    }
    bytes.shrink_to_fit();
    place.data = bytes.data() + offset;
    return found;
  }

  std::vector<std::shared_ptr<std::vector<std::uint8_t>>> arrays_;
};

inline std::vector<float> decoded(const matrix_view& view) {
  std::vector<float> values(view.rows() * view.columns());
  decode(view, values.data(), dtype::float32);
  return values;
}

} // namespace test
