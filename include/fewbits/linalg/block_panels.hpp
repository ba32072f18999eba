// GGUF's blocks as panels of bytes, for exact products and for batches. panels.hpp has the plan.
#pragma once

#include "block_sums.hpp"
#include "dispatch.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

template <class Isa>
struct block_fill_arguments {
  const turned_word<Isa>* turned;
  panel_with_minimums<Isa>* target;
  std::size_t lane;
  bool keeps_signs;
  float unit;
};

template <block_type Type, class Arguments>
struct block_fill {
  const Arguments* arguments;

  /// The range is of blocks.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t, std::size_t count) const noexcept {
    using Isa = typename Ops::isa;
    constexpr block_layout layout = layout_of(Type);
    const Arguments job = *arguments;
    turned_block<Ops, Type>::for_each(
        job.turned, count, [&](std::size_t number, const auto& w) FEWBITS_INLINE_LAMBDA {
          constexpr unsigned groups = layout.groups(), group_words = layout.group / 4;
          FEWBITS_UNROLL_ALL
          for (unsigned g = 0; g != groups; ++g) {
            const std::size_t granule = number * groups + g;
            Isa::multiply(w.scale(g), code_of(job.unit))
                .store(job.target->scales[granule] + job.lane);
            if constexpr (layout.has_minimums()) {
              Isa::multiply(w.minimum(g), code_of(job.unit))
                  .store(job.target->minimums[granule] + job.lane);
            }
            FEWBITS_UNROLL
            for (unsigned word = 0; word != group_words; ++word) {
              w.numbers(g * layout.group + 4 * word, job.keeps_signs)
                  .store(job.target->values[granule * layout.group / 4 + word] + job.lane);
            }
          }
        });
  }
};

/// Fills panels from one matrix.
template <class Ops>
class block_panel_source {
public:
  using Isa = typename Ops::isa;
  using panel = panel_with_minimums<Isa>;

  block_panel_source(const matrix_view& w, bool keeps_signs) noexcept
      : turner_(w, /*lead=*/0), type_(w.held.blocks), keeps_signs_(keeps_signs),
        unit_(w.tensor_scale / w.tensor_divisor) {
    if (w.rows() < panel::width) panel_ = {};
  }

  const panel& filled(const rectangle& part) noexcept {
    constexpr std::size_t lanes = words<Isa>::size;
    for (std::size_t lane = 0; lane < part.height; lane += lanes) {
      turner_.turn({part.row + lane, smaller(lanes, part.height - lane), part.column, part.width});
      const block_fill_arguments<Isa> job{turner_.turned(), &panel_, lane, keeps_signs_, unit_};
      run_on_blocks<Ops, block_fill>(type_, job, part.width >> turner_.stored().shift);
    }
    return panel_;
  }

  /// Calls for the next panel's bytes, in so many steps.
  lookahead ahead(const rectangle& next, std::size_t steps) const noexcept {
    return {turner_.stored(), {}, next, steps};
  }

private:
  panel panel_;
  block_turner<Ops> turner_;
  block_type type_;
  bool keeps_signs_;
  float unit_;
};

/// The exact products of a panel of bytes, each of which becomes its weight as it is multiplied.
template <class Ops>
struct widening_kernel {
  using Isa = typename Ops::isa;
  using V = words<Isa>;
  using R = reals<Isa>;
  static constexpr std::size_t registers = 2, batch = Ops::registers == 32 ? 6 : 4;

  const panel_with_minimums<Isa>* w;
  std::size_t granules, words_in_granule;
  float offset;
  bool has_minimums;
  const float* x;
  std::size_t x_stride;

  template <std::size_t Wide, std::size_t Batch>
  FEWBITS_INLINE void add(std::size_t first, std::size_t count, R (&sums)[Batch][Wide],
                          lookahead& ahead) const noexcept {
    const float* xs[Batch];
    FEWBITS_UNROLL
    for (std::size_t b = 0; b != Batch; ++b) xs[b] = x + (first + smaller(b, count - 1)) * x_stride;
    // One vector alone would wait for each sum, so it has one for each byte of a word.
    constexpr std::size_t ways = Batch == 1 ? 4 : 1;
    R more[ways][Wide];
    FEWBITS_UNROLL
    for (std::size_t i = 0; i != ways * Wide; ++i) more[i / Wide][i % Wide] = 0;
    for (std::size_t g = 0, word = 0; g != granules; ++g) {
      ahead.step();
      R scales[Wide], lowest[Wide];
      FEWBITS_UNROLL
      for (std::size_t r = 0; r != Wide; ++r) {
        scales[r] = R::load(w->scales[g] + r * V::size);
        lowest[r] = R(0) - (has_minimums ? R::load(w->minimums[g] + r * V::size)
                                         : scales[r] * Isa::splat(offset));
      }
      for (const std::size_t end = word + words_in_granule; word != end; ++word) {
        FEWBITS_UNROLL
        for (std::size_t i = 0; i != 4; ++i) {
          FEWBITS_UNROLL
          for (std::size_t r = 0; r != Wide; ++r) {
            const V byte = (V::load(w->values[word] + r * V::size) >> int(8 * i)) & 0xff;
            const R weight = Ops::multiply_add(Isa::int_to_float(byte), scales[r], lowest[r]);
            FEWBITS_UNROLL
            for (std::size_t b = 0; b != Batch; ++b) {
              R& sum = Batch == 1 ? more[i % ways][r] : sums[b][r];
              sum = Ops::multiply_add(weight, V(load<std::uint32_t>(xs[b], 4 * word + i)), sum);
            }
          }
        }
      }
    }
    FEWBITS_UNROLL
    for (std::size_t i = 0; Batch == 1 && i != ways * Wide; ++i) {
      sums[0][i % Wide] = sums[0][i % Wide] + more[i / Wide][i % Wide];
    }
  }
};

template <class Ops, bool Singly>
FEWBITS_OUT_OF_LINE static void add_exact_blocks(const matrix_view& w,
                                                 const batch_of_vectors& all) noexcept {
  using kernel = widening_kernel<Ops>;
  using panel = panel_with_minimums<typename Ops::isa>;
  const block_layout layout = layout_of(w.held.blocks);
  block_panel_source<Ops> source(w, /*keeps_signs=*/false);
  constexpr std::size_t longest = longest_pass / 8; // A panel is too narrow to pay for more of x.
  for_each_pass(all.count, longest, kernel::batch, [&](std::size_t first, std::size_t count) {
    const batch_of_vectors some = all.part(first, count);
    const auto add = [&](const rectangle& part, const rectangle& next) {
      const std::size_t granules = part.width / layout.group;
      const kernel one{&source.filled(part),  granules,
                       layout.group / 4,      float(unsigned_offset(layout)),
                       layout.has_minimums(), some.x + part.column,
                       some.x_stride};
      const lookahead ahead =
          source.ahead(next, run_count(count, Singly ? 1 : kernel::batch) * granules);
      Ops::run(
          panel_product<kernel, Singly>{one, some.y + part.row, some.y_stride, part.height, ahead},
          0, count);
    };
    for_each_rectangle({0, w.rows(), 0, w.columns()}, panel::width, panel::depth, add);
  });
}

template <class Ops, word_kind Kind, bool HasMinimums>
FEWBITS_OUT_OF_LINE static void
add_rounded_blocks(const matrix_view& w, const batch_of_vectors& all, void* workspace) noexcept {
  using kernel = byte_kernel<Ops, Kind, HasMinimums>;
  using record = typename kernel::record;
  const block_layout layout = layout_of(w.held.blocks);
  block_panel_source<typename Ops::float_operations> source(w, keeps_signs<Ops>(layout));
  column_rounding<4, false> how = rounding_for<Ops>(layout);
  // A sum of 16 bits has room for 16 products of numbers up to 16, or for 8 of numbers up to 32.
  how.in_shorts = Kind == word_kind::small_bytes;
  if (how.in_shorts && HasMinimums && layout.code_bits() > 4) how.in_halves = true;
  const auto add = [&](const rectangle& part, const rectangle& next, const batch_of_vectors& some,
                       const record* x, const record* x_end) {
    const std::size_t blocks = part.width / x_block;
    const kernel one{&source.filled(part), blocks, granule_shift(layout.group),
                     how.in_halves,        x,      x_end};
    const lookahead ahead = source.ahead(next, run_count(some.count, kernel::batch) * blocks);
    Ops::run(panel_product<kernel>{one, some.y + part.row, some.y_stride, part.height, ahead}, 0,
             some.count);
  };
  for_each_byte_panel<Ops, byte_stack + 12 * 1024 - sizeof source>(
      w.rows(), w.columns(), {kernel::width, kernel::batch}, all, workspace, how, add);
}

/// Whether a view's rows are whole blocks.
static inline bool lies_in_blocks(const matrix_view& w) noexcept {
  return w.held.has_blocks() && w.held.block_rows == 1 && w.elements.has_plain_rows() &&
         (w.first_column() | w.columns()) % w.held.block == 0;
}

/// Adds to y the products of at most Most vectors, and says whether there are kernels for that.
template <linalg::products P, std::size_t Most>
static bool add_block_products(const matrix_view& w, const batch_of_vectors& all,
                               [[maybe_unused]] void* workspace) noexcept {
  return with_byte_operations([&](auto operations) {
    using Ops = decltype(operations);
    using float_ops = typename Ops::float_operations;
    constexpr bool is_exact = P == linalg::products::exact;
    if constexpr (Most != 1 && is_exact) {
      if (all.count > 1) return add_exact_blocks<float_ops, false>(w, all);
    } else if constexpr (Most != 1) {
      if (const block_layout layout = layout_of(w.held.blocks); all.count > 2) {
        constexpr word_kind narrow = Ops::word_of_nibbles;
        if (is_wide(layout))
          return add_rounded_blocks<Ops, word_kind::bytes, false>(w, all, workspace);
        return layout.has_minimums() ? add_rounded_blocks<Ops, narrow, true>(w, all, workspace)
                                     : add_rounded_blocks<Ops, narrow, false>(w, all, workspace);
      }
    }
    if constexpr (is_exact) {
      add_exact_blocks<float_ops, true>(w, all);
    } else {
      add_block_sums<Ops>(w, all);
    }
  });
}

} // namespace fewbits::detail
