// Only float32 and bfloat16 get kernels. The others are decoded a band at a time, which a batch
// pays for, and which spares the build most of a minute.
#include "products.hpp"

#include "stored_matrices.hpp"

#include <fewbits/bulk/tile_copy.hpp>
#include <fewbits/linalg.hpp>
#include <fewbits/scaled/blocks/fit.hpp>

#include <algorithm>
#include <cstdint>

namespace fewbits::rewriter::detail {
namespace {

namespace numbers = fewbits::detail;

/// Calls visit(first row, typed view) for all of w.
template <class Visit>
void for_each_typed_band(const matrix_view& w, const Visit& visit) {
  const auto visit_as = [&](auto value) {
    using T = decltype(value);
    const plane<const void>& in = w.elements;
    const bool fits = w.held == dtype_of<T> && in.has_plain_rows() &&
                      reinterpret_cast<std::uintptr_t>(in.data) % sizeof(T) == 0;
    if (!fits) return false;
    const T* const first =
        static_cast<const T*>(in.data) + in.index(w.first_row(), w.first_column());
    visit(std::size_t{0}, linalg::matrix<T>(first, w.rows(), w.columns(), in.row_step));
    return true;
  };
  if (visit_as(float()) || visit_as(bfloat16())) return;
  constexpr std::size_t band = 64;
  const scratch<float> values(std::min(band, w.rows()) * w.columns());
  for (std::size_t row = 0; row < w.rows(); row += band) {
    const std::size_t height = std::min(band, w.rows() - row);
    decode_to_floats(w.slice(row, height), values.data());
    visit(row, linalg::matrix<float>(values.data(), height, w.columns()));
  }
}

/// Replaces each value with change(value, its index), a vector at a time.
template <class Change>
struct changing {
  float* values;
  Change change;

  FEWBITS_INLINE static bool may_repeat() noexcept { return false; }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    vectors<numbers::one_lane>(begin, end);
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    const changing own = *this;
    for (std::size_t i = begin; i != end; i += numbers::words<Isa>::size) {
      own.change(numbers::real<Isa>::load(own.values + i), i).bits.store(own.values + i);
    }
  }
};

template <class Change>
void change_each(float* values, std::size_t count, Change change) {
  numbers::run(changing<Change>{values, change}, count);
}

/// It holds x within -87 to 87.
template <class Isa>
FEWBITS_INLINE numbers::real<Isa> exponential(const numbers::real<Isa>& given) noexcept {
  using R = numbers::real<Isa>;
  const R x(min(given.bits & numbers::float_magnitude, numbers::code_of(87.0F)) |
            (given.bits & numbers::float_sign));
  numbers::words<Isa> exponent;
  const R doublings = nearest_within(x * 1.44269504F, -127, 127, exponent);
  const R r = x - doublings * 0.693359375F - doublings * -2.12194440e-4F; // ln 2, in two parts
  const R high = ((r * (1 / 720.0F) + 1 / 120.0F) * r + 1 / 24.0F) * r + 1 / 6.0F;
  return (((high * r + 0.5F) * r + 1.0F) * r + 1.0F) * R(exponent << 23);
}

} // namespace

void add_products(const matrix_view& w, float_rows<const float> x, float_rows<float> y,
                  std::size_t batch) {
  for_each_typed_band(w, [&](std::size_t row, const auto& band) {
    linalg::matmul(band, x.first, y.first + row, batch, {x.stride, y.stride, nullptr, true});
  });
}

void add_transposed_products(const matrix_view& w, float_rows<const float> x, float_rows<float> y,
                             std::size_t batch) {
  for_each_typed_band(w, [&](std::size_t row, const auto& band) {
    linalg::matmul_transposed(band, x.first + row, y.first, batch,
                              {x.stride, y.stride, nullptr, true});
  });
}

float dot(const float* a, const float* b, std::size_t count) { return linalg::dot(a, b, count); }

void transpose(float_rows<const float> from, std::size_t rows, std::size_t columns,
               float_rows<float> to) {
  numbers::copy_tile<std::uint32_t>(
      {reinterpret_cast<const char*>(from.first), std::ptrdiff_t(4 * from.stride), 4},
      {reinterpret_cast<char*>(to.first), 4, std::ptrdiff_t(4 * to.stride)}, rows, columns);
}

void multiply_by(float* values, std::size_t count, float factor) {
  change_each(values, count,
              [=](const auto& x, std::size_t) FEWBITS_INLINE_LAMBDA { return x * factor; });
}

void multiply_by(float* values, std::size_t count, const float* factors) {
  change_each(values, count, [=](const auto& x, std::size_t i) FEWBITS_INLINE_LAMBDA {
    return x * x.load(factors + i);
  });
}

void apply_sigmoid(float* values, std::size_t count) {
  change_each(values, count, [](const auto& x, std::size_t) FEWBITS_INLINE_LAMBDA {
    return 1.0F / (exponential(-x) + 1.0F);
  });
}

void exponentiate(float* values, std::size_t count, float shift, float scale) {
  change_each(values, count, [=](const auto& x, std::size_t) FEWBITS_INLINE_LAMBDA {
    return exponential((x - shift) * scale);
  });
}

} // namespace fewbits::rewriter::detail
