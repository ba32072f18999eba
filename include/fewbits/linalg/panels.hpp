// What the products of large batches share.
//
// Some rows and columns of the matrix are decoded once, to a *panel* in the cache, and every vector
// of the batch meets them there. A register's lanes are rows, so no sum crosses lanes, and a row's
// bits do not depend on its neighbours. The kernel knows nothing of the scheme.
//
//     panel[column]   | register | register |     times x[b][column], in every lane
//     sums[b]         | register | register |     for a few b; then added to y[b]
//
// A kernel has:
//
//     registers, batch               how many registers of rows meet how many vectors: 4 or 6
//     add(first, count, sums, ahead) adds its panel's products with some vectors to their sums
#pragma once

#include "../bulk/read_ahead.hpp"
#include "../scaled/runs.hpp"
#include "matrix_rows.hpp"
#include "options.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

struct rectangle {
  std::size_t row, height, column, width;
};

/// Covers some of a matrix with rectangles, in the order in which it lies, and calls
/// visit(rectangle, the next one). After the last comes an empty one.
template <class Visit>
static void for_each_rectangle(const rectangle& all, std::size_t height, std::size_t width,
                               Visit visit) noexcept {
  const std::size_t bottom = all.row + all.height, right = all.column + all.width;
  const auto at = [&](std::size_t row, std::size_t column) -> rectangle {
    return {row, smaller(height, bottom - row), column, smaller(width, right - column)};
  };
  for (rectangle now = at(all.row, all.column); now.height != 0 && now.width != 0;) {
    const bool ends_rows = now.column + now.width == right;
    const rectangle next =
        ends_rows ? at(now.row + now.height, all.column) : at(now.row, now.column + now.width);
    visit(now, next);
    now = next;
  }
}

/// Asks for the next panel's bytes, a few rows at a time, while this one is multiplied.
class lookahead {
public:
  /// `step` will be called about so many times.
  FEWBITS_INLINE lookahead(const byte_rows& elements, const byte_rows& scales,
                           const rectangle& next, std::size_t steps) noexcept {
    if (elements.first == nullptr || next.height == 0) return;
    const auto stream_of = [&next](const byte_rows& rows) -> stream {
      return {rows.at(next.row, next.column), rows.row_bytes, rows.bytes(next.width) - 1};
    };
    elements_ = stream_of(elements);
    scales_ = scales.first != nullptr ? stream_of(scales) : stream{elements_.row, 0, 0};
    rows_left_ = next.height;
    rows_a_step_ = run_count(next.height, steps);
  }

  FEWBITS_INLINE void step() noexcept {
    for (std::size_t n = smaller(rows_a_step_, rows_left_); n != 0; --n) {
      for (std::size_t at = 0; at < elements_.last; at += cache_line)
        prefetch_far(elements_.row + at);
      prefetch_far(elements_.row + elements_.last);
      prefetch_far(scales_.row);
      prefetch_far(scales_.row + scales_.last);
      if (--rows_left_ == 0) break;
      elements_.row += elements_.row_bytes;
      scales_.row += scales_.row_bytes;
    }
  }

private:
  struct stream {
    const std::uint8_t* row = nullptr;
    std::size_t row_bytes = 0, last = 0;
  };

  stream elements_, scales_;
  std::size_t rows_left_ = 0, rows_a_step_ = 0;
};

/// Adds one panel's products to `outputs` results of each vector. With Singly, it takes the vectors
/// one at a time.
template <class Kernel, bool Singly = false>
struct panel_product {
  Kernel kernel;
  float* y;
  std::size_t y_stride, outputs;
  lookahead next;

  /// The range is of vectors.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    lookahead ahead = next;
    for (std::size_t b = begin, count = 0; b != end; b += count) {
      // Tiles of 4 and 6 vectors make up every even number.
      [[maybe_unused]] const std::size_t left = end - b;
      if constexpr (Singly) {
        add_tile<Ops, 1>(b, count = 1, ahead);
      } else if (Kernel::batch == 6 && left > 4 && left != 7 && left != 8) {
        add_tile<Ops, Kernel::batch>(b, count = smaller(Kernel::batch, left), ahead);
      } else {
        add_tile<Ops, 4>(b, count = smaller<std::size_t>(4, left), ahead);
      }
    }
  }

private:
  /// Beyond `count` vectors, the kernel repeats the last.
  template <class Ops, std::size_t Batch>
  FEWBITS_INLINE void add_tile(std::size_t first, std::size_t count,
                               lookahead& ahead) const noexcept {
    using V = reals<typename Ops::isa>;
    constexpr std::size_t wide = Kernel::registers;
    float* const out = y + first * y_stride;
    for (std::size_t b = 0; b != count && !Singly; ++b) {
      for (std::size_t i = 0; i < outputs; i += cache_line / 4)
        prefetch_far(out + b * y_stride + i);
      prefetch_far(out + b * y_stride + outputs - 1);
    }
    V sums[Batch][wide];
    FEWBITS_UNROLL
    for (std::size_t b = 0; b != Batch; ++b) {
      FEWBITS_UNROLL
      for (V& sum : sums[b]) sum = 0;
    }
    kernel.add(first, count, sums, ahead);

    alignas(64) float totals[Batch][wide * V::size];
    FEWBITS_UNROLL
    for (std::size_t b = 0; b != Batch; ++b) {
      FEWBITS_UNROLL
      for (std::size_t r = 0; r != wide; ++r) sums[b][r].store(totals[b] + r * V::size);
    }
    const std::size_t in_registers = outputs - outputs % V::size;
    for (std::size_t b = 0; b != count; ++b) {
      float* const results = out + b * y_stride;
      for (std::size_t i = 0; i != in_registers; i += V::size) {
        (V::load(results + i) + V::load(totals[b] + i)).store(results + i);
      }
      for (std::size_t i = in_registers; i != outputs; ++i) results[i] += totals[b][i];
    }
  }
};

/// Calls visit(first, count) for even parts of a batch, of whole tiles and at most `most` vectors.
template <class Visit>
static void for_each_pass(std::size_t batch, std::size_t most, std::size_t tile,
                          Visit visit) noexcept {
  const std::size_t tiles = run_count(batch, tile);
  const std::size_t size = run_count(tiles, run_count(tiles, most / tile)) * tile;
  for (std::size_t first = 0; first < batch; first += size) {
    visit(first, smaller(size, batch - first));
  }
}

/// A longer batch takes several passes, so that its vectors stay in the cache.
inline constexpr std::size_t longest_pass = 384;

} // namespace fewbits::detail
