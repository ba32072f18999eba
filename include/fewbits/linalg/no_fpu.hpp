// `products::int8` where each float operation is a call of a hundred instructions.
//
// A strip of x becomes 16-bit integers times one power of two, which takes only shifts. They cost
// the loop no more than bytes would, and hold at least 8 bits of each block of 32. Floats are left
// for the weights' scales.
#pragma once

#include "integer_sums.hpp"
#include "integer_weights.hpp"
#include "rounded_columns.hpp"
#include "scalar.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

#if defined(__SOFTFP__) || (defined(__riscv) && !defined(__riscv_flen))
inline constexpr bool has_fpu = false;
#else
inline constexpr bool has_fpu = true;
#endif

class fixed_point_strip {
public:
  static constexpr std::size_t longest = 4 * x_block;

  /// Takes as many blocks of x as can share an exponent.
  fixed_point_strip(const float* x, std::size_t available) noexcept {
    int lowest = 255;
    while (count_ != smaller(longest, available)) {
      const std::size_t end = smaller(count_ + x_block, available);
      std::uint32_t largest = 0;
      for (std::size_t i = count_; i != end; ++i) largest = larger(largest, code_of(x[i]) << 1);
      const auto field = static_cast<int>(largest >> 24);
      if (largest != 0) lowest = smaller(lowest, field);
      if (count_ != 0 && larger(field_, field) - lowest > bits - 9) break;
      field_ = larger(field_, field);
      count_ = end;
    }
    for (std::size_t i = 0; i != count_; ++i) {
      const std::uint32_t code = code_of(x[i]), digits = (code & 0x7f'ffff) | 0x80'0000;
      const int field = static_cast<int>(code << 1 >> 24), dropped = 24 - bits + field_ - field;
      const auto size =
          dropped > 24 || field == 0 ? 0 : std::int32_t((digits >> (dropped - 1)) + 1) / 2;
      values_[i] = static_cast<std::int16_t>(code >> 31 != 0 ? -size : size);
    }
  }

  std::size_t count() const noexcept { return count_; }
  const std::int16_t* values() const noexcept { return values_; }

  /// Whether every sum of products will be a normal float or zero. It is not with a NaN.
  bool is_moderate() const noexcept {
    return field_ == 0 || (field_ > 2 * bits && field_ < 254 - 2 * bits);
  }

  /// A sum of integers times `values`, as a sum of them times x, over 2^halvings.
  float restored(std::int32_t sum, int halvings) const noexcept {
    if (sum == 0) return 0;
    const int exponent = field_ - 127 - (bits - 1) - halvings;
    return from_code<float>(code_of(static_cast<float>(sum)) + exponent_step(exponent));
  }

private:
  static constexpr int bits = 14; ///< Of the largest magnitude, which may round up to one more.

  std::int16_t values_[longest];
  std::size_t count_ = 0;
  int field_ = 0; ///< The largest of the exponent fields.
};

template <class Element>
static std::int32_t integer_dot(nibbles<Element, const std::uint8_t> w, const std::int16_t* x,
                                std::size_t count) noexcept {
  static constexpr integer_table<Element> table(0);
  const auto value = [](unsigned code) { return static_cast<std::int8_t>(table.of[code]); };
  const std::uint8_t* byte = w.bytes + w.first / 2;
  std::int32_t sum = 0;
  if (w.first % 2 != 0) {
    sum = value(*byte++ >> 4U) * *x++;
    --count;
  }
  for (const std::uint8_t* const end = byte + count / 2; byte != end; ++byte, x += 2) {
    sum += value(*byte & 0x0fU) * x[0] + value(*byte >> 4U) * x[1];
  }
  return count % 2 != 0 ? sum + value(*byte & 0x0fU) * *x : sum;
}

/// `count` is not 0.
template <class Elements>
static two_sums integer_dots(Elements first, Elements second, const std::int16_t* x,
                             std::size_t count) noexcept {
  two_sums sums{0, 0};
  if constexpr (std::is_same_v<Elements, const std::int8_t*>) {
    add_integer_sums(first, second, x, count, sums);
  } else if constexpr (std::is_same_v<Elements, const biased_int8*>) {
    for (std::size_t i = 0; i != count; ++i) {
      sums.first += (int(first[i]) - bias_of<biased_int8>)*x[i];
      sums.second += (int(second[i]) - bias_of<biased_int8>)*x[i];
    }
  } else {
    sums = {integer_dot(first, x, count), integer_dot(second, x, count)};
  }
  return sums;
}

/// Adds to y the product of a matrix with integer weights.
template <class Matrix>
static void add_product_without_fpu(const Matrix& m, const float* x, float* y) noexcept {
  constexpr int halvings = integer_factor<typename Matrix::element> - 1;
  const std::size_t block = m.block == 0 ? m.columns : m.block;
  const bool has_tensor_scale = code_of(m.tensor_scale) != code_of(1.0F);
  for (std::size_t begin = 0, end = 0; begin != m.columns; begin = end) {
    const fixed_point_strip strip(x + begin, m.columns - begin);
    end = begin + strip.count();
    if (!strip.is_moderate()) {
      add_scalar_product(m, begin, end, x, y);
      continue;
    }
    const std::size_t first_group = begin / block;
    for (std::size_t row = 0; row < m.rows; row += 2) {
      const std::size_t other = smaller(row + 1, m.rows - 1);
      auto scale = m.scales_of(row, first_group), other_scale = m.scales_of(other, first_group);
      // With a tensor scale the sums start from zero, to be multiplied by it once.
      float total = has_tensor_scale ? 0 : y[row], other_total = has_tensor_scale ? 0 : y[other];
      for (std::size_t at = begin, next = first_group * block; at != end; at = next) {
        next = smaller(next + block, end);
        const two_sums sums =
            integer_dots(m.elements + (row * m.stride + at), m.elements + (other * m.stride + at),
                         strip.values() + (at - begin), next - at);
        total += strip.restored(sums.first, halvings) * value_of(*scale++);
        other_total += strip.restored(sums.second, halvings) * value_of(*other_scale++);
      }
      if (has_tensor_scale) {
        total = y[row] + total * m.tensor_scale;
        other_total = y[other] + other_total * m.tensor_scale;
      }
      y[row] = total;
      y[other] = other_total;
    }
  }
}

} // namespace fewbits::detail
