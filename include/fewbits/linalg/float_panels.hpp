// The exact products of a batch, from panels of floats. panels.hpp has the plan.
#pragma once

#include "panels.hpp"
#include "tiles.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

inline constexpr std::size_t deepest_panel = 512; ///< In columns.

/// A matrix in any scheme. Only `read` is compiled for each.
struct float_source {
  const void* matrix;
  /// Writes the values of a rectangle, whose rows start a multiple of a step into the matrix's.
  void (*read)(const void* matrix, const rectangle&, float* values, std::size_t stride) noexcept;
  std::size_t rows, columns;
  byte_rows elements{}, scales{};
};

template <class Matrix>
struct rectangle_reader {
  Matrix m;
  float* values;
  std::size_t stride;

  /// The range is of columns.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    using Isa = typename Ops::isa;
    using V = words<Isa>;
    const V unit = code_of(unit_of<Ops, typename Matrix::element> *
                           unit_of<Ops, typename Matrix::scale> * m.tensor_scale);
    const byte_rows stored = element_rows(m);
    tile<Matrix, 1> t;
    t.shift = granule_shift(m.block);
    t.first_granule = begin >> t.shift;
    const std::size_t granules = ((end - 1) >> t.shift) + 1 - t.first_granule;
    constexpr std::size_t band = 16;
    float scales[band * (deepest_panel / least_granule + 1)];
    for (std::size_t row = 0; row != m.rows; ++row) {
      if constexpr (Matrix::is_scaled) {
        if (row % band == 0) {
          write_granules<Ops>(m, row, smaller(band, m.rows - row), t.first_granule, granules,
                              t.shift, scales);
        }
      }
      t.rows[0] = stored.at(row, 0);
      t.scales[0] = scales + row % band * granules;
      float* target = values + row * stride;
      for (std::size_t column = begin; column != end; column += Isa::step, target += Isa::step) {
        const floats<Isa> w = t.template weights<Ops, Matrix::is_scaled>(0, column);
        put<Ops>(Isa::multiply(w.first, unit), target);
        put<Ops>(Isa::multiply(w.second, unit), target + V::size);
      }
    }
  }

private:
  template <class Ops, class V>
  FEWBITS_INLINE static void put(const V& some, float* target) noexcept {
    (Matrix::is_packed ? Ops::natural_order(some) : some).store(target);
  }
};

template <class Ops, class Matrix>
static void read_rectangle(const void* matrix, const rectangle& part, float* values,
                           std::size_t stride) noexcept {
  const Matrix m = static_cast<const Matrix*>(matrix)->slice(part.row, part.height);
  const std::size_t done = suits_vectors(m) ? part.width - part.width % Ops::isa::step : 0;
  if (done != 0)
    Ops::run(rectangle_reader<Matrix>{m, values, stride}, part.column, part.column + done);
  for (std::size_t row = 0; done != part.width && row != m.rows; ++row) {
    read_scalars(m, row, part.column + done, part.column + part.width,
                 values + row * stride + done);
  }
}

template <class Ops, class Matrix>
static float_source float_source_of(const Matrix& m) noexcept {
  return {&m, read_rectangle<Ops, Matrix>, m.rows, m.columns, element_rows(m), scale_rows(m)};
}

template <class Ops>
struct float_kernel {
  using V = words<typename Ops::isa>;
  static constexpr std::size_t registers = Ops::registers / 8, batch = 6;
  static constexpr std::size_t width = registers * V::size;
  /// The panel and a register's worth of its rows take at most 48 KiB.
  static constexpr std::size_t depth = smaller<std::size_t>(8192 / width, deepest_panel);
  static constexpr std::size_t line = cache_line / sizeof(float);

  const float* panel; ///< [depth][width]
  std::size_t inputs;
  const float* x;
  std::size_t x_stride, vectors;

  template <std::size_t Wide, std::size_t Batch>
  FEWBITS_INLINE void add(std::size_t first, std::size_t count,
                          reals<typename Ops::isa> (&sums)[Batch][Wide],
                          lookahead& ahead) const noexcept {
    const float* xs[Batch];
    FEWBITS_UNROLL
    for (std::size_t b = 0; b != Batch; ++b) xs[b] = x + (first + smaller(b, count - 1)) * x_stride;
    const std::size_t later = smaller(Batch, vectors - first - count) * x_stride;
    for (std::size_t k = 0; k != inputs;) {
      ahead.step();
      const std::size_t end = smaller(k + line, inputs);
      FEWBITS_UNROLL
      for (const float* one : xs) prefetch_far(one + later + end - 1);
      FEWBITS_UNROLL_TWICE
      for (; k != end; ++k) {
        V w[Wide];
        FEWBITS_UNROLL
        for (std::size_t r = 0; r != Wide; ++r) w[r] = V::load(panel + k * width + r * V::size);
        FEWBITS_UNROLL
        for (std::size_t b = 0; b != Batch; ++b) {
          const V factor = load<std::uint32_t>(xs[b], k);
          FEWBITS_UNROLL
          for (std::size_t r = 0; r != Wide; ++r) {
            sums[b][r] = Ops::multiply_add(w[r], factor, sums[b][r]);
          }
        }
      }
    }
  }
};

/// Turns a register's worth of rows into one register for each column.
struct transposition {
  const float* rows;
  std::size_t row_stride;
  float* columns;
  std::size_t column_stride;

  /// The range is of columns, which it rounds up to fours.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t column = begin; column < end; column += 4) {
      words<typename Ops::isa> four[4];
      Ops::columns(reinterpret_cast<const std::uint8_t*>(rows + column), 4 * row_stride, four);
      FEWBITS_UNROLL
      for (std::size_t i = 0; i != 4; ++i) four[i].store(columns + (column + i) * column_stride);
    }
  }
};

enum class orientation { plain, transposed };

/// Adds to y the products with a matrix, or with its transpose.
template <class Ops>
FEWBITS_OUT_OF_LINE static void add_float_panels(const float_source& w, orientation way,
                                                 const batch_of_vectors& all) noexcept {
  using kernel = float_kernel<Ops>;
  constexpr std::size_t lanes = kernel::V::size, width = kernel::width, depth = kernel::depth;
  alignas(64) float panel[depth * width], rows[lanes * depth];
  const auto read_plain = [&](const rectangle& part) {
    for (std::size_t r = 0; r < part.height; r += lanes) {
      const std::size_t height = smaller(lanes, part.height - r);
      if (height != lanes || part.width % 4 != 0) clear(rows, lanes * depth);
      w.read(w.matrix, {part.row + r, height, part.column, part.width}, rows, depth);
      Ops::run(transposition{rows, depth, panel + r, width}, 0, part.width);
    }
  };
  const bool is_plain = way == orientation::plain;
  // Lanes beyond the last output are multiplied too, and only numbers are sure to be quick.
  if ((is_plain ? w.rows : w.columns) < width) {
    clear(panel, smaller(depth, is_plain ? w.columns : w.rows) * width);
  }
  for_each_pass(all.count, longest_pass, kernel::batch, [&](std::size_t first, std::size_t count) {
    const batch_of_vectors some = all.part(first, count);
    const auto add_panel = [&](const rectangle& part, const rectangle& next) {
      if (is_plain) {
        read_plain(part);
      } else {
        w.read(w.matrix, part, panel, width);
      }
      const rectangle seen =
          is_plain ? part : rectangle{part.column, part.width, part.row, part.height};
      const std::size_t steps =
          run_count(count, kernel::batch) * run_count(seen.width, kernel::line);
      Ops::run(
          panel_product<kernel>{{panel, seen.width, some.x + seen.column, some.x_stride, count},
                                some.y + seen.row,
                                some.y_stride,
                                seen.height,
                                {w.elements, w.scales, next, steps}},
          0, count);
    };
    for_each_rectangle({0, w.rows, 0, w.columns}, is_plain ? width : depth,
                       is_plain ? depth : width, add_panel);
  });
}

} // namespace fewbits::detail
