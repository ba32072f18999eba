// Moves some items of a row between a view's planes and the plain arrays that the kernels take.
// Rows and columns here are those of the planes, so they count from before any slice.
#pragma once

#include "../bulk/convert.hpp"
#include "any_array.hpp"
#include "runs.hpp"
#include "view.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// Neighbours in one row of a plane: at most `chunk_size` of them.
struct items {
  std::size_t row, column, count;
};

/// Room for a chunk of items. For doubles, that is half as many.
struct alignas(64) item_buffer {
  std::uint8_t bytes[chunk_size * sizeof(float)];
};

/// Whether the kernels can use a plane's items where they lie, but for their bias.
template <class Void>
static bool lies_in_place(const plane<Void>& in, std::size_t bits, std::size_t index) noexcept {
  const auto address = reinterpret_cast<std::uintptr_t>(in.data);
  return in.is_row_major() && (bits == 4 ? index % 2 : address & (bits / 8 - 1)) == 0;
}

/// Whether some items are whole runs, each of which is a 32-bit word.
template <class Void>
static bool lies_in_words(const plane<Void>& in, std::size_t bits, const items& some,
                          std::size_t index) noexcept {
  return in.column_run * bits == 32 && in.column_order == nullptr &&
         (some.column | some.count | index | in.column_step) % in.column_run == 0;
}

/// Calls visit(number among the items, index in the plane) for each.
template <class Void, class Visit>
static void for_each_item(const plane<Void>& in, const items& some, Visit visit) noexcept {
  if (in.column_order != nullptr) {
    plane<Void> row = in;
    row.column_order = nullptr;
    const std::size_t start = row.index(some.row, 0);
    row = {nullptr, 0, in.column_step, 1, in.column_run, start, 0, nullptr, in.column_order};
    for (std::size_t i = 0; i != some.count; ++i) visit(i, row.index(0, some.column + i));
    return;
  }
  std::size_t at = in.index(some.row, some.column), in_run = some.column % in.column_run;
  for (std::size_t i = 0; i != some.count; ++i, ++at) {
    visit(i, at);
    if (++in_run != in.column_run) continue;
    at += in.column_step - in_run;
    in_run = 0;
  }
}

FEWBITS_INLINE void copy_item(const void* source, std::size_t from, void* target, std::size_t to,
                              std::size_t bits) noexcept {
  const auto* const in = static_cast<const std::uint8_t*>(source);
  auto* const out = static_cast<std::uint8_t*>(target);
  if (bits == 4) {
    const unsigned nibble = in[from / 2] >> (from % 2 * 4) & 0x0fU, shift = to % 2 * 4;
    out[to / 2] = static_cast<std::uint8_t>((out[to / 2] & (0xf0U >> shift)) | nibble << shift);
  } else if (bits == 16) {
    out[2 * to] = in[2 * from];
    out[2 * to + 1] = in[2 * from + 1];
  } else {
    const std::size_t size = bits / 8;
    for (std::size_t k = 0; k != size; ++k) out[to * size + k] = in[from * size + k];
  }
}

/// Adds to each integer, modulo its range. The arrays may be the same.
struct adding {
  const std::uint8_t* source;
  std::uint8_t* target;
  std::uint16_t amounts, tops; ///< For each integer of a short: what is added, and its top bit.

  FEWBITS_INLINE static bool may_repeat() noexcept { return false; }

  template <class T>
  FEWBITS_INLINE T added(const T& x) const noexcept {
    const T low = T(std::uint16_t(~tops)), top = T(tops), more = T(amounts);
    return T(T(T(x & low) + T(more & low)) ^ T(T(x ^ more) & top));
  }

  FEWBITS_INLINE void scalars(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = 2 * begin; i != 2 * end; ++i) {
      target[i] = static_cast<std::uint8_t>(added<std::uint16_t>(source[i]));
    }
  }

  template <class Isa>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t i = begin; i != end; i += Isa::step) {
      added(shorts<Isa>::load(source + 2 * i)).store(target + 2 * i);
    }
  }
};

template <class Byte>
static void add_to_integers(const Byte* source, Byte* target, std::size_t count, std::size_t bits,
                            int amount) noexcept {
  const unsigned ones = bits == 4 ? 0x1111 : 0x0101;
  const adding job{source, target,
                   static_cast<std::uint16_t>(unsigned(amount) % (1U << bits) * ones),
                   static_cast<std::uint16_t>(ones << (bits - 1))};
  const std::size_t bytes = bits == 4 ? packed_size(count) : count;
  run(job, bytes / 2);
  if (bytes % 2 != 0) target[bytes - 1] = Byte(job.added<std::uint16_t>(source[bytes - 1]));
}

/// The items side by side, with no bias: where they lie if they are so, or else in the buffer.
template <class Void>
static const std::uint8_t* gather(const plane<Void>& from, std::size_t bits, const items& some,
                                  item_buffer& buffer) noexcept {
  const std::size_t index = from.index(some.row, some.column);
  const std::uint8_t* found = buffer.bytes;
  if (lies_in_place(from, bits, index)) {
    found =
        static_cast<const std::uint8_t*>(from.data) + (bits == 4 ? index / 2 : index * (bits / 8));
  } else if (lies_in_words(from, bits, some, index)) {
    const auto* word = static_cast<const std::uint8_t*>(from.data) + index * bits / 8;
    for (std::size_t i = 0; i != some.count / from.column_run; ++i) {
      copy_bytes(word + i * (from.column_step * bits / 8), buffer.bytes + 4 * i, 4);
    }
  } else {
    if (bits == 4) clear(buffer.bytes, packed_size(some.count));
    for_each_item(from, some, [&](std::size_t i, std::size_t at) {
      copy_item(from.data, at, buffer.bytes, i, bits);
    });
  }
  if (from.bias == 0) return found;
  add_to_integers(found, buffer.bytes, some.count, bits, -from.bias);
  return buffer.bytes;
}

/// Calls fill(array) to get the items side by side, with no bias, and stores them. No other item
/// changes, even if it shares a byte with one of these.
template <class Fill>
static void scatter(const plane<void>& to, std::size_t bits, const items& some,
                    Fill fill) noexcept {
  const std::size_t index = to.index(some.row, some.column);
  const bool is_direct = lies_in_place(to, bits, index) && (bits != 4 || some.count % 2 == 0);
  item_buffer buffer;
  std::uint8_t* const array =
      is_direct ? static_cast<std::uint8_t*>(to.data) + (bits == 4 ? index / 2 : index * (bits / 8))
                : buffer.bytes;
  fill(array);
  if (to.bias != 0) add_to_integers(array, array, some.count, bits, to.bias);
  if (is_direct) return;
  for_each_item(to, some,
                [&](std::size_t i, std::size_t at) { copy_item(array, i, to.data, at, bits); });
}

constexpr std::size_t element_bits(const scheme& held) noexcept { return std::size_t(held.bits); }
constexpr std::size_t scale_bits(const scheme& held) noexcept { return 8 * held.scale_bytes(1); }

/// A template, so that only a caller compiles the conversions.
template <class Byte>
static void widen_scales(const scheme& held, const Byte* bytes, float* scales,
                         std::size_t count) noexcept {
  const void* const stored = bytes;
  const auto widen = [&](const auto* typed) { fewbits::convert(typed, scales, count); };
  switch (held.scales) {
  case scale_format::bfloat16: return widen(static_cast<const bfloat16*>(stored));
  case scale_format::float16: return widen(static_cast<const float16*>(stored));
  case scale_format::mx: return widen(static_cast<const float8_e8m0fnu*>(stored));
  case scale_format::nvfp4: return widen(static_cast<const float8_e4m3fn*>(stored));
  case scale_format::float64: return widen(static_cast<const double*>(stored));
  default: return widen(static_cast<const float*>(stored));
  }
}

/// Scales as floats, without the tensor's.
template <class Void>
static void read_scales(const basic_matrix_view<Void>& view, const items& groups,
                        float* scales) noexcept {
  item_buffer buffer;
  widen_scales(view.held, gather(view.scales, scale_bits(view.held), groups, buffer), scales,
               groups.count);
}

/// A reciprocal of the divisor would not give a loader's bits.
template <class Void>
static void apply_tensor_scale(const basic_matrix_view<Void>& view, float* factors,
                               std::size_t count) noexcept {
  if (view.tensor_scale == 1 && view.tensor_divisor == 1) return;
  for (std::size_t i = 0; i != count; ++i) factors[i] *= view.tensor_scale;
  if (view.tensor_divisor == 1) return;
  for (std::size_t i = 0; i != count; ++i) factors[i] /= view.tensor_divisor;
}

/// What elements are multiplied by.
template <class Void>
static void read_factors(const basic_matrix_view<Void>& view, const items& groups,
                         float* factors) noexcept {
  read_scales(view, groups, factors);
  apply_tensor_scale(view, factors, groups.count);
}

/// The most elements, and so the most groups, that are handled at a time.
constexpr std::size_t span_size(const scheme& held) noexcept {
  return held.bits == 64 || held.scales == scale_format::float64 ? chunk_size / 2 : chunk_size;
}

/// Covers a view with calls of visit(row in the view, column in the view, elements, groups). The
/// elements start where a group does, or else lie within one.
template <class Void, class Visit>
static void for_each_span(const basic_matrix_view<Void>& view, Visit visit) noexcept {
  const scheme& held = view.held;
  const std::size_t block = held.has_scales() ? held.block : scheme::whole, most = span_size(held);
  const std::size_t in_whole_groups = most - most % block;
  for (std::size_t r = 0; r != view.rows(); ++r) {
    const std::size_t row = view.first_row() + r;
    for (std::size_t c = 0, count = 0; c != view.columns(); c += count) {
      const std::size_t column = view.first_column() + c, into_group = column % block;
      count =
          into_group == 0 && block <= most ? in_whole_groups : smaller(block - into_group, most);
      count = smaller(count, view.columns() - c);
      visit(r, c, items{row, column, count},
            items{row / held.block_rows, column / block, run_count(count, block)});
    }
  }
}

/// The same bytes as a single row, if they can be read so. Short rows then cost no more than long.
template <class Void>
static basic_matrix_view<Void> in_longest_rows(const basic_matrix_view<Void>& view) noexcept {
  const scheme& held = view.held;
  const std::size_t columns = view.columns(), across = held.groups_across(columns);
  const auto is_dense = [](const plane<Void>& in, std::size_t length) {
    return in.has_plain_rows() && in.row_step == length;
  };
  if (view.rows() < 2 || columns == 0 || held.has_blocks() || !is_dense(view.elements, columns)) {
    return view;
  }
  const std::size_t count = view.rows() * columns;
  scheme joined = held;
  if (held.has_scales() && held != held.per_tensor()) {
    joined = held.per_block(smaller(held.block, columns));
    if (held.block_rows != 1 || columns % joined.block != 0 || !is_dense(view.scales, across) ||
        (held.has_zero_points() && !is_dense(view.zero_points, across))) {
      return view;
    }
  }
  basic_matrix_view<Void> row(joined, 1, count, nullptr);
  row.elements = view.elements;
  row.scales = view.scales;
  row.zero_points = view.zero_points;
  row.elements.first = view.elements.index(view.first_row(), view.first_column());
  row.scales.first = view.scales.index(view.first_row() / held.block_rows, 0);
  row.zero_points.first = view.zero_points.index(view.first_row() / held.block_rows, 0);
  row.tensor_scale = view.tensor_scale;
  row.tensor_divisor = view.tensor_divisor;
  return row;
}

/// `apply_scales`, for elements that `for_each_span` has given.
template <scaling_op Op, class Source, class Target>
static void scale_span(Source source, Target target, std::size_t count, const float* scales,
                       std::size_t block) noexcept {
  for_each_piece(count, block, [&](std::size_t first, std::size_t size, std::size_t at, auto runs) {
    apply_scales<Op, saturation::none>(source + first, target + first, size, scales + at, runs);
  });
}

template <class Void>
FEWBITS_INLINE void check_view(const basic_matrix_view<Void>& view) noexcept {
  const scheme& held = view.held;
  FEWBITS_REQUIRE(view.rows() == 0 || view.columns() == 0 ||
                      (view.elements.data && (view.scales.data || !held.has_scales()) &&
                       (view.zero_points.data || !held.has_zero_points())),
                  "the matrix's elements, scales or zero points are null");
}

} // namespace fewbits::detail
