// GGUF's blocks times a vector or two under `products::int8`, with no panel.
#pragma once

#include "byte_panels.hpp"
#include "turned_blocks.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// Whether a type's numbers are multiplied as they are, with no offset.
template <class Ops>
constexpr bool keeps_signs(const block_layout& layout) noexcept {
  return is_wide(layout) && Ops::byte_offset == 0;
}

template <class Ops>
constexpr column_rounding<4, false> rounding_for(const block_layout& layout) noexcept {
  const int offset = keeps_signs<Ops>(layout) ? 0 : unsigned_offset(layout);
  return {
      nullptr, nullptr, std::uint32_t(offset), layout.group == 16, false, layout.has_minimums()};
}

template <class Isa>
struct block_sum_arguments {
  const turned_word<Isa>* turned;
  const rounded_columns<4>* x;
  const rows_at_hand* rows;
  float unit;
  float* y;
};

template <block_type Type, class Arguments>
struct block_sums {
  const Arguments* job;

  /// The range is of blocks.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t, std::size_t count) const noexcept {
    using Isa = typename Ops::isa;
    using R = reals<Isa>;
    constexpr block_layout layout = layout_of(Type);
    R sum = 0, lowered = 0;
    turned_block<Ops, Type>::for_each(
        job->turned, count, [&](std::size_t number, const auto& w) FEWBITS_INLINE_LAMBDA {
          constexpr unsigned groups = layout.groups(); // Or GCC 12 would not unroll.
          FEWBITS_UNROLL_ALL
          for (unsigned g = 0; g != groups; ++g) {
            const std::size_t granule = number * groups + g;
            read_ahead<words<Isa>::size / 2>(granule);
            const std::size_t block =
                number * (layout.values / x_block) + g * layout.group / x_block;
            const std::size_t half = layout.group == 16 ? g % 2 : 0;
            const words<Isa> start = job->x->starts[half][block];
            const words<Isa> integers =
                dot<Ops>(layout.has_minimums() ? 0 : start, w, g, half, block);
            sum = Ops::multiply_add(Isa::multiply(Isa::int_to_float(integers),
                                                  load<std::uint32_t>(job->x->scales, block)),
                                    w.scale(g), sum);
            if constexpr (layout.has_minimums())
              lowered = Ops::multiply_add(w.minimum(g), start, lowered);
          }
        });
    Ops::multiply_add(sum + lowered, Isa::splat(job->unit), R::load(job->y)).store(job->y);
  }

private:
  /// Takes the second half of the rows in turn, and goes along each as fast as the product does.
  template <std::size_t Rows>
  FEWBITS_INLINE void read_ahead(std::size_t granule) const noexcept {
    constexpr block_layout layout = layout_of(Type);
    constexpr std::size_t groups = layout.groups(),
                          wanted = Rows * layout.bytes / (groups * cache_line) + 1;
    constexpr std::size_t at_once = wanted > 4 ? 8 : wanted > 2 ? 4 : wanted;
    FEWBITS_UNROLL
    for (std::size_t i = 0; i != at_once; ++i) {
      const std::size_t turn = granule * at_once + i;
      prefetch(job->rows->later + (Rows + turn % Rows) * job->rows->later_stride +
               turn / Rows * (Rows * layout.bytes / (groups * at_once)));
    }
  }

  template <class Ops, class Block>
  FEWBITS_INLINE words<typename Ops::isa> dot(words<typename Ops::isa> sum, const Block& w,
                                              unsigned group, std::size_t half,
                                              std::size_t block) const noexcept {
    constexpr block_layout layout = Block::layout;
    const auto weights = [&](unsigned word) FEWBITS_INLINE_LAMBDA {
      return Ops::as_shorts(w.numbers(group * layout.group + 4 * word, keeps_signs<Ops>(layout)));
    };
    const auto factors = [&](unsigned word) FEWBITS_INLINE_LAMBDA {
      return Ops::as_shorts(job->x->values[4 * half + word][block]);
    };
    constexpr unsigned group_words = layout.group / 4;
    // How many words' products are sure to fit a sum of 16 bits.
    constexpr unsigned run =
        smaller(group_words, layout.kind == code_kind::float4 ? 4U : 128U >> layout.code_bits());
    if constexpr (Ops::word_of_nibbles == word_kind::small_bytes && !is_wide(layout)) {
      words<typename Ops::isa> shorts = 0;
      FEWBITS_UNROLL
      for (unsigned i = 0; i != group_words; ++i) {
        shorts = Ops::template add_products<word_kind::small_bytes>(
            shorts, Ops::as_words(weights(i)), Ops::as_words(factors(i)));
        if ((i + 1) % run == 0) sum = sum + Ops::halves_added(shorts), shorts = 0;
      }
    } else {
      FEWBITS_UNROLL
      for (unsigned i = 0; i != group_words; ++i) sum = Ops::dot(sum, weights(i), factors(i));
    }
    return sum;
  }
};

template <class Ops>
FEWBITS_OUT_OF_LINE static void add_block_sums(const matrix_view& w,
                                               const batch_of_vectors& all) noexcept {
  using Isa = typename Ops::isa;
  using record = rounded_columns<4>;
  constexpr std::size_t lanes = words<Isa>::size;
  block_turner<typename Ops::float_operations> turner(w, w.held.element_bytes(2 * record::count));
  const block_layout layout = layout_of(w.held.blocks);
  const float unit = w.tensor_scale / w.tensor_divisor;
  const auto add = [&](const rectangle& part, const rectangle&, const batch_of_vectors& some,
                       const record* x, const record*) {
    turner.turn(part);
    const std::size_t count = part.width >> turner.stored().shift;
    for (std::size_t b = 0; b != some.count; ++b) {
      float* const y = some.y + b * some.y_stride + part.row;
      float edge[lanes];
      const bool is_short = part.height != lanes;
      if (is_short) clear(edge, lanes), copy_bytes(y, edge, part.height * sizeof(float));
      const block_sum_arguments<Isa> job{turner.turned(), x + b, &turner.rows(), unit,
                                         is_short ? edge : y};
      run_on_blocks<Ops, block_sums>(w.held.blocks, job, count);
      if (is_short) copy_bytes(edge, y, part.height * sizeof(float));
    }
  };
  for_each_byte_panel<Ops, byte_stack - sizeof turner>(w.rows(), w.columns(), {lanes, 1}, all,
                                                       nullptr, rounding_for<Ops>(layout), add);
}

} // namespace fewbits::detail
