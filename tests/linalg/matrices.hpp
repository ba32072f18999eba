// Matrices of every scheme, with their true weights, and products in double to hold them to.
#pragma once

#include "../support/kernels.hpp"
#include "../support/samples.hpp"

#include <fewbits/linalg.hpp>

#include <algorithm>
#include <cmath>
#include <functional>

namespace test {

struct shape {
  std::size_t rows, columns;
  std::size_t block = 0;   ///< Where the scheme leaves the choice.
  std::size_t padding = 0; ///< After each row but the last, of the elements and of the scales.
};

/// A view behind functions, so that the checks are compiled once. Its arrays have no room to
/// spare, so a sanitizer sees any read beyond them.
struct any_matrix {
  /// (first row, row count, x, y, batch, options)
  using product = std::function<void(std::size_t, std::size_t, const float*, float*, std::size_t,
                                     const linalg::product_options&)>;

  std::size_t rows, columns;
  std::vector<double> weights;
  product exact, rounded, transposed;
  product without_fpu{}; ///< For one vector.
  std::size_t workspace_for_7 = 0;
};

/// Gives the code of element or scale number `index`.
using code_source = std::function<std::uint32_t(std::size_t index)>;

struct int4_tag {};

template <class T>
double value_of_code(std::uint32_t code) {
  if constexpr (std::is_same_v<T, int4_tag>) {
    return code % 16 < 8 ? code % 16 : code % 16 - 16.0;
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return code % 256 < 128 ? code % 256 : code % 256 - 256.0;
  } else if constexpr (std::is_same_v<T, float>) {
    return value_of_float_bits(code);
  } else {
    return oracle::of<T>().value(code % oracle::of<T>().code_count());
  }
}

/// Random codes of either sign, whose values are zero or between the bounds in magnitude.
template <class T>
code_source moderate_codes(double least, double most) {
  return [random = std::mt19937(1), least, most](std::size_t) mutable {
    for (;;) {
      const auto code = static_cast<std::uint32_t>(random());
      const double size = std::fabs(value_of_code<T>(code));
      if (size == 0 || (size >= least && size <= most)) return code;
    }
  };
}

inline bool is_near(float value, double truth) {
  const auto nearest = static_cast<float>(truth);
  return value == nearest || (std::isnan(value) && std::isnan(truth)) ||
         std::fabs(value - truth) <= 0x1p-22 * std::fabs(truth) + 0x1p-140;
}

/// One scheme. Block is 0 if the caller chooses it.
template <class Element, class Scale, bool Packed = false, std::size_t Block = 0>
struct kind {
  using element = Element;
  using scale = Scale;
  static constexpr std::size_t fixed_block = Block;
  static constexpr bool is_packed = Packed;
  static constexpr bool is_scaled = !std::is_void_v<Scale>;
  static constexpr bool rounds_x = Packed || std::is_same_v<Element, std::int8_t>;
  static constexpr float tensor_scale = Block == nvfp4_block_size ? 0.75F : 1;

  using stored_element = std::conditional_t<Packed, std::uint8_t, Element>;
  using stored_scale = std::conditional_t<is_scaled, Scale, float>;

  static auto view(const stored_element* e, const stored_scale* s, const shape& size,
                   std::size_t scale_stride) {
    const std::size_t stride = size.padding == 0 ? 0 : size.columns + size.padding;
    if (size.padding == 0) scale_stride = 0;
    if constexpr (!is_scaled) {
      return linalg::matrix(e, size.rows, size.columns, stride);
    } else if constexpr (Block == nvfp4_block_size) {
      return linalg::nvfp4_matrix(e, s, size.rows, size.columns, tensor_scale, stride,
                                  scale_stride);
    } else if constexpr (Block != 0 && Packed) {
      return linalg::mxfp4_matrix(e, s, size.rows, size.columns, stride, scale_stride);
    } else if constexpr (Block != 0) {
      return linalg::mx_matrix(e, s, size.rows, size.columns, stride, scale_stride);
    } else if constexpr (Packed) {
      return linalg::int4_matrix(e, s, size.rows, size.columns, size.block, stride, scale_stride);
    } else {
      return linalg::scaled_matrix(e, s, size.rows, size.columns, size.block, stride, scale_stride);
    }
  }

  static any_matrix make(shape size,
                         const code_source& element_at = moderate_codes<Element>(1e-3, 500),
                         const code_source& scale_at = moderate_codes<stored_scale>(0.1, 10)) {
    if (Block != 0) size = {size.rows, size.columns / Block * Block, Block, size.padding};
    const std::size_t block = size.block != 0 ? size.block : std::max<std::size_t>(size.columns, 1);
    const std::size_t per_row = size.block != 0 ? block_count(size.columns, block) : 1;
    const std::size_t stride = size.columns + size.padding;
    const std::size_t count = size.rows == 0 ? 0 : size.rows * stride - size.padding;

    // The padding is NaN in most formats.
    const std::size_t scale_stride = per_row + size.padding;
    std::vector<stored_scale> scales(size.rows == 0 ? 0 : size.rows * scale_stride - size.padding,
                                     with_bits<stored_scale>(~0U));
    std::vector<double> factors(size.rows * per_row, 1);
    for (std::size_t i = 0; is_scaled && i != factors.size(); ++i) {
      const std::uint32_t code = scale_at(i);
      scales[i / per_row * scale_stride + i % per_row] = with_bits<stored_scale>(code);
      factors[i] = value_of_code<stored_scale>(code) * tensor_scale;
    }
    std::vector<stored_element> elements(Packed ? packed_size(count) : count,
                                         with_bits<stored_element>(Packed ? 0 : ~0U));
    any_matrix m{size.rows, size.columns, {}, {}, {}, {}};
    for (std::size_t i = 0; i != size.rows * size.columns; ++i) {
      const std::size_t row = i / size.columns, column = i % size.columns;
      const std::uint32_t code = element_at(i);
      if constexpr (Packed) {
        const std::size_t at = row * stride + column;
        elements[at / 2] |= static_cast<std::uint8_t>(code % 16 << (at % 2 * 4));
      } else {
        elements[row * stride + column] = with_bits<Element>(code);
      }
      m.weights.push_back(value_of_code<Element>(code) * factors[row * per_row + column / block]);
    }

    const auto whole = view(elements.data(), scales.data(), size, scale_stride);
    for (std::size_t i = 0; i < m.weights.size(); i += 37) {
      const float value = linalg::read_element(whole, i / size.columns, i % size.columns);
      if (!is_near(value, m.weights[i])) FAIL("element " << i << " is " << value);
    }
    m.workspace_for_7 = linalg::workspace_bytes<linalg::products::int8>(whole, 7);
    const auto on_slice = [&](auto call) -> any_matrix::product {
      return [=](std::size_t first, std::size_t rows, auto... arguments) {
        call(view(elements.data(), scales.data(), size, scale_stride).slice(first, rows),
             arguments...);
      };
    };
    m.exact = on_slice([](auto... arguments) { linalg::matmul(arguments...); });
    if constexpr (rounds_x) {
      m.rounded = on_slice([](auto... all) { linalg::matmul<linalg::products::int8>(all...); });
      m.without_fpu = on_slice([](auto w, const float* x, float* y, auto, auto) {
        std::fill_n(y, w.rows(), 0.0F);
        detail::add_product_without_fpu(stored_in(w), x, y);
      });
    }
    m.transposed = on_slice([](auto... arguments) { linalg::matmul_transposed(arguments...); });
    return m;
  }
};

/// A sum in double, and how far a sum in float may be from it.
class true_sum {
public:
  void add(double weight, double x, double x_error = 0) {
    sum_ += weight * x;
    sizes_ += std::fabs(weight * x);
    if (x_error != 0) from_rounding_x_ += std::fabs(weight) * x_error;
    ++count_;
  }

  /// The bound of docs/products.md.
  bool allows(float result) const {
    if (std::isnan(sum_)) return std::isnan(result);
    if (std::isinf(sum_)) return result == sum_;
    const double slack = (count_ + 4) * (0x1p-24 * (sizes_ + from_rounding_x_) + 0x1p-140);
    return std::fabs(result - sum_) <= slack + from_rounding_x_;
  }

  double value() const { return sum_; }

private:
  double sum_ = 0, sizes_ = 0, from_rounding_x_ = 0, count_ = 0;
};

} // namespace test
