// The products of a batch under `products::int8`, from panels of bytes. panels.hpp has the plan.
//
// A lane holds a word of one row's weights. The products of 32 columns, or of 16 where the weights'
// scales change that often, are added as integers, and then scaled as one float.
#pragma once

#include "integer_weights.hpp"
#include "matrix_rows.hpp"
#include "panels.hpp"
#include "rounded_columns.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits::detail {

template <class Isa, std::size_t PerWord>
struct alignas(64) byte_panel {
  static constexpr std::size_t width = 2 * words<Isa>::size,
                               depth = rounded_columns<PerWord>::count;

  std::uint32_t values[depth / PerWord][width];
  float scales[depth / least_granule][width];
};

/// A weight is its scale times its byte, less its minimum.
template <class Isa>
struct panel_with_minimums : byte_panel<Isa, 4> {
  using base = byte_panel<Isa, 4>;
  float minimums[base::depth / least_granule][base::width];
};

template <class Ops, word_kind Kind, bool HasMinimums = false>
struct byte_kernel {
  using Isa = typename Ops::isa;
  using V = words<Isa>;
  using record = rounded_columns<Kind == word_kind::shorts ? 2 : 4>;
  using panel =
      std::conditional_t<HasMinimums, panel_with_minimums<Isa>, byte_panel<Isa, record::per_word>>;
  static constexpr std::size_t registers = 2, batch = Ops::registers == 32 ? 6 : 4;
  static constexpr std::size_t width = registers * V::size;

  const panel* w;
  std::size_t blocks;
  int shift;      ///< Of the weights' granule.
  bool in_halves; ///< Whether the halves of a block are added apart.
  const record* x;
  const record* x_end;

  template <std::size_t Wide, std::size_t Batch>
  FEWBITS_INLINE void add(std::size_t first, std::size_t count, reals<Isa> (&sums)[Batch][Wide],
                          lookahead& ahead) const noexcept {
    const record* xs[Batch];
    FEWBITS_UNROLL
    for (std::size_t b = 0; b != Batch; ++b) xs[b] = x + first + smaller(b, count - 1);
    const record* const later = x + first + 2 * Batch <= x_end ? x + first + Batch : x + first;
    for (std::size_t block = 0; block != blocks; ++block) {
      ahead.step();
      constexpr std::size_t share = Batch * sizeof(record) / record::blocks;
      FEWBITS_UNROLL
      for (std::size_t at = 0; at < share; at += cache_line) {
        prefetch(reinterpret_cast<const char*>(later) + block * share + at);
      }
      V integers[Batch][Wide];
      start(xs, 0, block, integers);
      add_half(xs, 0, block, integers);
      if (in_halves) {
        finish(xs, 0, block, block * x_block >> shift, integers, sums);
        start(xs, 1, block, integers);
      }
      add_half(xs, 1, block, integers);
      finish(xs, in_halves ? 1 : 0, block, (block * x_block + x_block / 2) >> shift, integers,
             sums);
    }
  }

private:
  template <std::size_t Wide, std::size_t Batch>
  FEWBITS_INLINE static void start(const record* const (&xs)[Batch], std::size_t half,
                                   std::size_t block, V (&integers)[Batch][Wide]) noexcept {
    constexpr bool has_offset = Kind != word_kind::shorts && !HasMinimums;
    FEWBITS_UNROLL
    for (std::size_t b = 0; b != Batch; ++b) {
      const V first = has_offset ? xs[b]->starts[half][block] : 0;
      FEWBITS_UNROLL
      for (V& sum : integers[b]) sum = first;
    }
  }

  template <std::size_t Wide, std::size_t Batch>
  FEWBITS_INLINE void finish(const record* const (&xs)[Batch], [[maybe_unused]] std::size_t half,
                             std::size_t block, std::size_t granule,
                             const V (&integers)[Batch][Wide],
                             reals<Isa> (&sums)[Batch][Wide]) const noexcept {
    FEWBITS_UNROLL
    for (std::size_t b = 0; b != Batch; ++b) {
      const V x_scale = load<std::uint32_t>(xs[b]->scales, block);
      FEWBITS_UNROLL
      for (std::size_t r = 0; r != Wide; ++r) {
        V sum = integers[b][r];
        if constexpr (Kind == word_kind::small_bytes) sum = Ops::halves_added(sum);
        sums[b][r] = Ops::multiply_add(Isa::multiply(Isa::int_to_float(sum), x_scale),
                                       V::load(w->scales[granule] + r * V::size), sums[b][r]);
        if constexpr (HasMinimums) {
          sums[b][r] = Ops::multiply_add(V::load(w->minimums[granule] + r * V::size),
                                         V(xs[b]->starts[half][block]), sums[b][r]);
        }
      }
    }
  }

  template <std::size_t Wide, std::size_t Batch>
  FEWBITS_INLINE void add_half(const record* const (&xs)[Batch], std::size_t half,
                               std::size_t block, V (&sums)[Batch][Wide]) const noexcept {
    const auto* const rows = w->values + (2 * block + half) * record::words_in_half;
    FEWBITS_UNROLL
    for (std::size_t word = 0; word != record::words_in_half; ++word) {
      V weights[Wide];
      FEWBITS_UNROLL
      for (std::size_t r = 0; r != Wide; ++r) weights[r] = V::load(rows[word] + r * V::size);
      FEWBITS_UNROLL
      for (std::size_t b = 0; b != Batch; ++b) {
        const V factors = xs[b]->values[half * record::words_in_half + word][block];
        FEWBITS_UNROLL
        for (std::size_t r = 0; r != Wide; ++r) {
          sums[b][r] = Ops::template add_products<Kind>(sums[b][r], weights[r], factors);
        }
      }
    }
  }
};

/// Fills a panel from a matrix's rows.
template <class Kernel, class Matrix>
struct byte_panel_reader {
  using Isa = typename Kernel::Isa;
  using V = words<Isa>;
  using record = typename Kernel::record;
  /// Whether a stored word becomes two: of its even elements, and of its odd ones.
  static constexpr bool splits = Matrix::is_packed || record::per_word == 2;

  const Matrix* m;
  rectangle part;
  typename Kernel::panel* target;

  /// The range is of rows in the panel.
  template <class Ops>
  FEWBITS_INLINE void vectors(std::size_t begin, std::size_t end) const noexcept {
    for (std::size_t lane = begin; lane < end; lane += V::size) {
      const std::size_t height = smaller(V::size, end - lane);
      read_values<Ops>(lane, height);
      read_scales<Ops>(lane, height);
    }
  }

private:
  template <class Ops>
  FEWBITS_INLINE void read_values(std::size_t lane, std::size_t height) const noexcept {
    using integers = integer_weights<Ops, typename Matrix::element, Matrix::is_packed>;
    const byte_rows stored = element_rows(*m);
    const std::uint8_t* const first = stored.at(part.row + lane, part.column);
    const std::size_t bytes = stored.bytes(part.width);
    const std::size_t padded_bytes = stored.bytes(run_count(part.width, x_block) * x_block);
    auto* out = target->values;
    for (std::size_t at = 0; at != padded_bytes; at += 16) {
      const std::uint8_t* source = first + smaller(at, bytes);
      std::size_t stride = stored.row_bytes;
      std::uint8_t edge[V::size * 16];
      if (FEWBITS_RARELY(height != V::size || at + 16 > bytes)) {
        const std::size_t count = smaller<std::size_t>(16, bytes - smaller(at, bytes));
        clear(edge, sizeof edge);
        for (std::size_t r = 0; r != height; ++r)
          copy_bytes(source + r * stride, edge + 16 * r, count);
        source = edge;
        stride = 16;
      }
      V four[4];
      Ops::columns(source, stride, four);
      FEWBITS_UNROLL
      for (const V& word : four) {
        integers w = integers::from(Ops::as_shorts(word));
        if constexpr (record::per_word == 2)
          w = {Ops::high_bytes(w.low << 8), Ops::high_bytes(w.low)};
        w.low.store(*out++ + lane);
        if (splits) w.high.store(*out++ + lane);
      }
    }
  }

  template <class Ops>
  FEWBITS_INLINE void read_scales(std::size_t lane, std::size_t height) const noexcept {
    const int shift = granule_shift(m->block);
    const std::size_t first = part.column >> shift, count = ((part.width - 1) >> shift) + 1;
    float rows[V::size * record::count / least_granule + 4];
    write_granules<Ops>(*m, part.row + lane, height, first, count, shift, rows);
    clear(rows + height * count, (V::size - height) * count + 4);
    const V unit = code_of(unit_of<Ops, typename Matrix::scale> * m->tensor_scale /
                           integer_factor<typename Matrix::element>);
    for (std::size_t g = 0; g < count; g += 4) {
      V four[4];
      Ops::columns(reinterpret_cast<const std::uint8_t*>(rows + g), 4 * count, four);
      FEWBITS_UNROLL
      for (std::size_t i = 0; i != 4; ++i)
        Isa::multiply(four[i], unit).store(target->scales[g + i] + lane);
    }
    // A last block may lack its second half, whose scale must not be a NaN from elsewhere.
    if (shift == 4 && count % 2 != 0) V(0).store(target->scales[count] + lane);
  }
};

/// What `add_byte_panels` can use, whichever instructions it runs on.
static constexpr std::size_t byte_workspace(bool is_packed, std::size_t columns,
                                            std::size_t batch) noexcept {
  const std::size_t size = is_packed ? sizeof(rounded_columns<4>) : sizeof(rounded_columns<2>);
  const std::size_t records = run_count(columns, rounded_columns<4>::count);
  return smaller(batch, longest_pass) * records * size + cache_line;
}

/// How many rows a kernel takes at a time, and how many vectors.
struct kernel_size {
  std::size_t rows, vectors;
};

/// Rounds the vectors as `how` says, and calls add(rectangle, the next one, vectors, their records,
/// the end of all records) for each panel's worth of a matrix. `StackBytes` are free for records.
template <class Ops, std::size_t StackBytes, class Rounding, class Add>
static void for_each_byte_panel(std::size_t rows, std::size_t columns, const kernel_size& size,
                                const batch_of_vectors& all, void* workspace, Rounding how,
                                Add add) noexcept {
  using record = typename Rounding::record;
  // Without a workspace, a pass has fewer vectors, and they are rounded a strip at a time.
  constexpr std::size_t on_stack = StackBytes / sizeof(record);
  record own[on_stack];
  record* x = own;
  std::size_t room = on_stack, most = on_stack;
  if (workspace != nullptr) {
    const std::size_t past_line = reinterpret_cast<std::uintptr_t>(workspace) % cache_line;
    x = reinterpret_cast<record*>(static_cast<char*>(workspace) + cache_line - past_line);
    most = longest_pass;
    room = smaller(all.count, most) * run_count(columns, record::count);
  }
  for_each_pass(all.count, most, size.vectors, [&](std::size_t first, std::size_t count) {
    const batch_of_vectors some = all.part(first, count);
    const std::size_t strip = room / count * record::count;
    for (std::size_t begin = 0; begin < columns; begin += strip) {
      const std::size_t end = smaller(begin + strip, columns);
      const auto x_at = [&](std::size_t column) {
        return x + (column - begin) / record::count * count;
      };
      for (std::size_t b = 0; b != count; ++b) {
        for (std::size_t column = begin; column < end; column += record::count) {
          how.x = some.x + b * some.x_stride + column;
          how.target = x_at(column) + b;
          Ops::float_operations::run(how, 0, smaller(record::count, end - column));
        }
      }
      const record* const x_end = x_at(end - 1) + count;
      for_each_rectangle({0, rows, begin, end - begin}, size.rows, record::count,
                         [&](const rectangle& part, const rectangle& next) {
                           add(part, next, some, x_at(part.column), x_end);
                         });
    }
  });
}

/// For a panel and the rounded vectors together.
inline constexpr std::size_t byte_stack = 56 * 1024;

template <class Ops, class Matrix>
FEWBITS_OUT_OF_LINE static void add_byte_panels(const Matrix& m, const batch_of_vectors& all,
                                                void* workspace) noexcept {
  constexpr word_kind kind = Matrix::is_packed ? Ops::word_of_nibbles : Ops::word_of_bytes;
  using kernel = byte_kernel<Ops, kind>;
  using panel_reader = byte_panel_reader<kernel, Matrix>;
  using record = typename kernel::record;
  constexpr std::uint32_t offset =
      integer_weights<Ops, typename Matrix::element, Matrix::is_packed>::offset;

  typename kernel::panel panel;
  if (m.rows < kernel::width) panel = {};
  const int shift = granule_shift(m.block);
  const column_rounding<record::per_word, panel_reader::splits> how{
      nullptr, nullptr, offset, shift == 4, kind == word_kind::small_bytes};
  const auto add = [&](const rectangle& part, const rectangle& next, const batch_of_vectors& some,
                       const record* x, const record* x_end) {
    Ops::run(panel_reader{&m, part, &panel}, 0, part.height);
    const std::size_t blocks = run_count(part.width, x_block);
    Ops::run(panel_product<kernel>{{&panel, blocks, shift, shift == 4, x, x_end},
                                   some.y + part.row,
                                   some.y_stride,
                                   part.height,
                                   {element_rows(m), scale_rows(m), next,
                                    run_count(some.count, kernel::batch) * blocks}},
             0, some.count);
  };
  for_each_byte_panel<Ops, byte_stack - sizeof panel>(
      m.rows, m.columns, {kernel::width, kernel::batch}, all, workspace, how, add);
}

} // namespace fewbits::detail
