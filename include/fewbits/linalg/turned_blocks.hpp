// GGUF's blocks, with a lane for each row.
//
// Some rows' bytes are first turned, whatever the type, so that each register holds the same word
// of every row. One block of each row is then taken apart with plain shifts and masks, and its
// scales likewise. Those loops unroll over a layout that is a constant.
#pragma once

#include "../scaled/blocks/decode.hpp"
#include "matrix_rows.hpp"
#include "panels.hpp"
#include "rounded_columns.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// Whether a type's numbers need all of a byte.
constexpr bool is_wide(const block_layout& layout) noexcept {
  return layout.code_bits() == 8 || layout.kind == code_kind::nonlinear;
}

/// What makes a type's numbers unsigned.
constexpr int unsigned_offset(const block_layout& layout) noexcept {
  return is_wide(layout) ? 128 : layout.kind == code_kind::float4 ? 12 : layout.code_offset;
}

/// From one turned block to the next, in bytes. A large one that is no whole number of words is
/// turned alone, so that its fields start where words do.
constexpr unsigned turned_size(const block_layout& layout) noexcept {
  return layout.values == largest_block && layout.bytes % 4 != 0 ? largest_block : layout.bytes;
}

template <class Isa>
using turned_word = std::uint32_t[words<Isa>::size];

/// Some rows' bytes, and where the same rows, or the next ones, will be read a little later. Memory
/// keeps up only if those are asked for at an even pace, so each step asks for some.
struct rows_at_hand {
  const std::uint8_t *first, *later;
  std::size_t stride, later_stride;
};

/// It is two pointers, since it runs too briefly to pay for arguments that go through the stack.
template <class Isa>
struct row_turning {
  const rows_at_hand* rows;
  turned_word<Isa>* target;

  /// The range is of bytes, which it rounds up to a register's worth. It reads ahead in the first
  /// half of the rows.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    constexpr std::size_t lanes = words<Isa>::size;
    const rows_at_hand from = *rows;
    turned_word<Isa>* next = target;
    for (std::size_t at = begin; at < end; at += 4 * lanes) {
      FEWBITS_UNROLL
      for (std::size_t r = 0; r != lanes / 2; ++r) {
        if (lanes == 16 || (at - begin) % cache_line == 0)
          prefetch(from.later + r * from.later_stride + at);
      }
      words<Isa> square[lanes];
      Ops::square_columns(from.first + at, from.stride, square);
      FEWBITS_UNROLL_ALL
      for (const words<Isa>& word : square) word.store(*next++);
    }
  }
};

/// Turns a register's worth of a matrix's rows at a time, and a record's worth of its columns.
template <class Ops>
class block_turner {
public:
  using Isa = typename Ops::isa;
  static constexpr std::size_t lanes = words<Isa>::size;

  /// `lead` is how many bytes to read ahead.
  block_turner(const matrix_view& w, std::size_t lead) noexcept
      : layout_(layout_of(w.held.blocks)),
        stored_{block_at(w.elements, layout_, w.first_row(), w.first_column()), w.elements.row_step,
                layout_.bytes, granule_shift(layout_.values)},
        height_(w.rows()), row_size_(stored_.bytes(w.columns())), lead_(smaller(lead, row_size_)) {}

  const byte_rows& stored() const noexcept { return stored_; }
  const rows_at_hand& rows() const noexcept { return rows_; }
  const turned_word<Isa>* turned() const noexcept { return turned_; }

  FEWBITS_INLINE void turn(const rectangle& part) noexcept {
    const std::size_t stride = stored_.row_bytes, bytes = stored_.bytes(part.width);
    const std::size_t before = (part.column >> stored_.shift) * stored_.size;
    const std::uint8_t* const first = stored_.at(part.row, part.column);
    const bool reads_ahead = lead_ != 0 && part.row + 3 * lanes <= height_;
    // Near the rows' end, the next rows' start takes its place.
    const bool wraps = before + lead_ + bytes / 2 > row_size_;
    const std::size_t ahead = wraps ? lanes * stride + lead_ - row_size_ : lead_;
    rows_ = {first, reads_ahead ? first + ahead : first, stride, reads_ahead ? stride : 0};

    const std::size_t size = turned_size(layout_),
                      step = size == layout_.bytes ? bytes : layout_.bytes;
    const std::size_t readable = // From the last lane's start to the matrix's end.
        part.height == lanes ? (height_ - part.row - lanes) * stride + row_size_ - before : 0;
    for (std::size_t at = 0, to = 0; at != bytes; at += step, to += size) {
      const std::size_t safe = smaller(step, (readable - smaller(at, readable)) / side * side);
      Ops::run(row_turning<Isa>{&rows_, turned_ + to / 4}, at, at + safe);
      if (FEWBITS_RARELY(safe != step)) {
        turn_copy(first + at + safe, part.height, step - safe, turned_ + (to + safe) / 4);
      }
    }
  }

private:
  static constexpr std::size_t side = 4 * lanes;
  static constexpr std::size_t most_bytes =
      scheme::gguf(block_type::q8_0).element_bytes(rounded_columns<4>::count);

  /// For what would be read past the matrix's end.
  FEWBITS_OUT_OF_LINE void turn_copy(const std::uint8_t* first, std::size_t height,
                                     std::size_t bytes, turned_word<Isa>* target) const noexcept {
    std::uint8_t copy[lanes][side] = {};
    const rows_at_hand copied{copy[0], copy[0], side, 0};
    for (std::size_t at = 0; at < bytes; at += side) {
      for (std::size_t r = 0; r != height; ++r) {
        copy_bytes(first + r * stored_.row_bytes + at, copy[r], smaller(side, bytes - at));
      }
      Ops::run(row_turning<Isa>{&copied, target + at / 4}, 0, side);
    }
  }

  alignas(64) turned_word<Isa> turned_[run_count(most_bytes, side) * lanes];
  block_layout layout_;
  byte_rows stored_;
  rows_at_hand rows_{};
  std::size_t height_, row_size_, lead_;
};

/// One block of each row. A weight is its scale times its number, less its minimum.
template <class Ops, block_type Type>
class turned_block {
  using Isa = typename Ops::isa;
  using V = words<Isa>;

public:
  static constexpr block_layout layout = layout_of(Type);

  /// Calls visit(its number, block) for each, and so that every offset is a constant.
  template <class Visit>
  FEWBITS_INLINE static void for_each(const turned_word<Isa>* turned, std::size_t count,
                                      Visit visit) noexcept {
    constexpr unsigned size = turned_size(layout);
    constexpr unsigned period = size % 4 == 0 ? 1 : size % 2 == 0 ? 2 : 4;
    for (std::size_t first = 0; first < count; first += period) {
      FEWBITS_UNROLL
      for (unsigned i = 0; i != period; ++i) {
        if (i != 0 && first + i == count) return;
        visit(first + i, turned_block(turned + first * size / 4, i * size));
      }
    }
  }

  /// As `scales_of_group` has them.
  FEWBITS_INLINE V scale(unsigned group) const noexcept {
    if constexpr (layout.kind != code_kind::float4) {
      return layout.has_factors() ? Isa::multiply(scale_, signed_factor(group)) : scale_;
    } else if constexpr (layout.group == 32) {
      const V byte = factor(group);
      return if_greater(byte, 1, (byte - 1) << 23, (byte + 1) << 21);
    } else {
      const V size = if_equal(factor(group), 127, 0, factor(group) & 127);
      const V small = Isa::multiply(Isa::int_to_float(size), code_of(0x1p-10F));
      return if_greater(size, 7, (size << 20) + exponent_step(119), small);
    }
  }

  FEWBITS_INLINE V minimum(unsigned group) const noexcept {
    if constexpr (!layout.has_factors()) return minimum_ ^ float_sign;
    return Isa::multiply(minimum_, signed_factor(layout.groups() + group));
  }

  /// Four, from an item on, each with `unsigned_offset` added unless it is to keep its sign.
  FEWBITS_INLINE V numbers(unsigned item, bool keeps_signs) const noexcept {
    const bit_range at = layout.codes.low[item];
    const V codes =
        ((four_bytes(at.byte) >> int(at.shift)) & (at.mask() * 0x0101'0101)) | high(item);
    if constexpr (layout.kind != code_kind::linear) {
      static constexpr table all;
      return Ops::as_words(Isa::look_up(all.of[keeps_signs], Ops::as_shorts(codes)));
    } else {
      return is_wide(layout) ? codes ^ (keeps_signs ? 0 : 0x8080'8080) : codes;
    }
  }

private:
  FEWBITS_INLINE turned_block(const turned_word<Isa>* turned, unsigned start) noexcept
      : turned_(turned), start_(start) {
    if constexpr (layout.kind != code_kind::float4) {
      scale_ = Ops::from_low_float16(from(layout.scale_at));
    }
    if constexpr (layout.has_minimums()) minimum_ = Ops::from_low_float16(from(layout.minimum_at));
  }

  struct table {
    std::uint8_t of[2][16] = {};

    constexpr table() noexcept {
      for (unsigned code = 0; code != 16; ++code) {
        of[0][code] = std::uint8_t(number_of(layout, code) + unsigned_offset(layout));
        of[1][code] = std::uint8_t(number_of(layout, code));
      }
    }
  };

  /// The bits from there to the end of their word.
  FEWBITS_INLINE V from(unsigned byte, unsigned shift = 0) const noexcept {
    return V::load(turned_[(start_ + byte) / 4]) >> int((start_ + byte) % 4 * 8 + shift);
  }
  FEWBITS_INLINE V four_bytes(unsigned byte) const noexcept {
    const unsigned into = (start_ + byte) % 4;
    return into == 0 ? from(byte) : from(byte) | from(byte + 4 - into) << int(32 - 8 * into);
  }
  FEWBITS_INLINE V bits(const bit_range& at) const noexcept {
    return at.count == 0 ? V(0) : from(at.byte, at.shift) & at.mask();
  }
  FEWBITS_INLINE V factor(unsigned item) const noexcept {
    const in_two_parts<bit_range> at = layout.factor(item);
    return bits(at.low) | bits(at.high) << int(at.low.count);
  }
  FEWBITS_INLINE V signed_factor(unsigned item) const noexcept {
    return Isa::int_to_float((factor(item) ^ flip_of(layout.factor_offset)) -
                             unsigned(layout.factor_offset));
  }

  /// The high bits of four codes, each in its place in its byte.
  FEWBITS_INLINE V high([[maybe_unused]] unsigned item) const noexcept {
    constexpr bit_field field = layout.codes.high;
    if constexpr (field.bits == 0) {
      return 0;
    } else if constexpr (field.run == 1) {
      // The product has a copy of the four bits for each byte, each a bit lower than the last.
      std::uint32_t copies = 0x0204'0810;
      __asm__("" : "+r"(copies)); // Or else GCC spells the product as six shifts and sums.
      return (bits({field[item].byte, field[item].shift, 4}) * copies) & 0x1010'1010;
    } else {
      constexpr unsigned place = layout.codes.low.bits;
      const bit_range at = field[item];
      const V word = four_bytes(at.byte);
      const V moved =
          at.shift < place ? word << int(place - at.shift) : word >> int(at.shift - place);
      return moved & ((at.mask() << place) * 0x0101'0101);
    }
  }

  const turned_word<Isa>* turned_;
  unsigned start_;
  V scale_ = 0, minimum_ = 0;
};

/// Runs Job<type>{&arguments} on some blocks.
template <class Ops, template <block_type, class> class Job, class Arguments>
FEWBITS_INLINE void run_on_blocks(block_type type, const Arguments& arguments,
                                  std::size_t count) noexcept {
  switch (type) {
#define FEWBITS_RUN(name, number)                                                                  \
  case block_type::name: return Ops::run(Job<block_type::name, Arguments>{&arguments}, 0, count);
    FEWBITS_BLOCK_TYPES(FEWBITS_RUN)
#undef FEWBITS_RUN
  default: return;
  }
}

} // namespace fewbits::detail
