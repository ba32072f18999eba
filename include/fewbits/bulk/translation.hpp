// Conversion from one byte format to another, by a table of all 256 answers.
#pragma once

#include "dispatch.hpp"
#include "lanes.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// A vector looks up 16 entries at a time, so the table is also kept as rows of 16, arranged so
/// that the answer is the XOR of those rows that an index reaches. See `translation::vectors`.
struct byte_table {
  std::uint8_t answers[256] = {};
  std::uint8_t rows[2][8][16] = {};
  std::uint8_t all_ones[16] = {};

  /// Call after setting `answers`.
  FEWBITS_INLINE constexpr void arrange_rows() noexcept {
    for (int i = 0; i != 128; ++i) {
      const int next = i + 16;
      const int positive = answers[i] ^ (next < 128 ? answers[next] : 0);
      const int negative = answers[128 + i] ^ (next < 128 ? answers[128 + next] : 0);
      rows[0][i / 16][i % 16] = static_cast<std::uint8_t>(negative);
      rows[1][i / 16][i % 16] = static_cast<std::uint8_t>(negative ^ positive);
      all_ones[i % 16] = 0xff;
    }
  }
};

/// An element of this job is a pair of bytes, which fills a lane.
struct translation {
  const std::uint8_t* source;
  std::uint8_t* target;
  const byte_table* table;

  FEWBITS_INLINE bool may_repeat() const noexcept { return source != target; }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    const translation job = *this; // A byte store could alias *this, and would force reloads.
    for (std::size_t i = 2 * begin; i != 2 * end; i += 2) {
      job.target[i] = job.table->answers[job.source[i]];
      job.target[i + 1] = job.table->answers[job.source[i + 1]];
    }
  }

  /// A look-up gives zero for an index with its top bit set, and each round adds 16 to the index.
  /// So an index in row r reaches rows 7 down to r, and the differences between them telescope.
  /// That finds the answer for a byte with its top bit set, and what to change if it is clear.
  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    if constexpr (!Isa::has_look_up) {
      scalars(begin, end);
    } else {
      for (std::size_t i = begin; i != end; i += Isa::step) {
        const auto bytes = shorts<Isa>::load(source + 2 * i);
        shorts<Isa> index = bytes & 0x7f7f, answer = 0, change = 0;
        FEWBITS_UNROLL
        for (int row = 7; row >= 0; --row) {
          answer = answer ^ Isa::look_up(table->rows[0][row], index);
          change = change ^ Isa::look_up(table->rows[1][row], index);
          index = index + 0x1010;
        }
        (answer ^ (change & Isa::look_up(table->all_ones, bytes))).store(target + 2 * i);
      }
    }
  }
};

template <class Void>
static void translate(const Void* source, Void* target, std::size_t count,
                      const byte_table& table) noexcept {
  const translation job{static_cast<const std::uint8_t*>(source),
                        static_cast<std::uint8_t*>(target), &table};
  run(job, count / 2);
  if (count % 2 != 0) job.target[count - 1] = table.answers[job.source[count - 1]];
}

} // namespace fewbits::detail
