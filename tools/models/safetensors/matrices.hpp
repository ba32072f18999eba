// Works out a quantised weight's scheme from the types and shapes of its tensors.
//
// Whatever is not understood is refused. A guess would give a model that loads and is wrong.
#pragma once

#include "tensor.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace fewbits::safetensors::detail {

/// The tensors that make up one weight. The first two are always there.
struct weight_parts {
  const stored_tensor* elements = nullptr;
  const stored_tensor* scales = nullptr;
  const stored_tensor* multiplier = nullptr;
  const stored_tensor* divisor = nullptr;
  const stored_tensor* true_shape = nullptr; ///< Of integers that are packed into words.
  const stored_tensor* zero_points = nullptr;
  bool are_shifted = false;  ///< There are zero points, and they are not known to be all zero.
  bool is_in_blocks = false; ///< gpt-oss: [experts, rows, blocks, 16], transposed.
};

/// What shapes alone leave open.
struct config_hints {
  bool is_told = false; ///< Whether the config says which values share a scale.
  std::size_t tile_rows = usual_tile_size;
  std::size_t tile_columns = usual_tile_size;
  std::uint64_t integer_bits = 0; ///< 0 if unknown.
  bool has_zero_points = false;
};

[[noreturn]] inline void fail_unsupported(const std::string& what) {
  fail("unsupported", text("fewbits cannot read ", what),
       "Start from the model that this one was made from.");
}

[[noreturn]] inline void fail_mismatch(const stored_tensor& part, const weight_parts& parts) {
  fail("scale-shape",
       text(quote(part.name), " is ", part.type->code, " ", list_text(part.shape),
            ", which does not suit ", parts.elements->type->code, " ",
            list_text(parts.elements->shape)),
       "Check that the files are of one model, and that the tool that wrote them has finished.");
}

/// The one positive number in a tensor, or 1 if there is no such tensor.
inline float factor_in(const stored_tensor* part, const weight_parts& parts) {
  if (part == nullptr) return 1;
  const std::optional<dtype> type = part->type->number;
  if (!type || element_count(part->shape) != 1) fail_mismatch(*part, parts);
  float value = 0;
  converted_payload({payload_in_file(part->span), *type}, dtype::float32)
      .read(0, sizeof value, reinterpret_cast<char*>(&value));
  if (value > 0 && std::isfinite(value)) return value;
  fail_damaged("damaged",
               text(quote(part->name), " is ", formatted("%g", value), ", which is no scale"));
}

/// Integers lie side by side in 32-bit words, the first in the lowest bits, and each row is padded
/// to a whole word. Replaces the words in `shape` with the integers, and returns their scheme.
inline scheme unpack_words(const weight_parts& parts, const config_hints& hints, integers& shape) {
  if (parts.true_shape == nullptr) fail_unsupported("packed integers with no weight_shape");
  const stored_tensor& given = *parts.true_shape;
  if (!is_listed(given.type->code, "I32 I64") || element_count(given.shape) != shape.size()) {
    fail_mismatch(given, parts);
  }
  // The low half of the last number is all that a row's length can need.
  const std::string numbers = payload_in_file(given.span).read_all();
  const std::int64_t columns = fewbits::detail::load<std::uint32_t>(
      numbers.data(), (shape.size() - 1) * given.type->bits / 32);
  const std::int64_t words = std::exchange(shape.back(), columns);
  for (const scheme& held : {scheme::int4(), scheme::int8()}) {
    const bool is_allowed =
        hints.integer_bits == 0 || hints.integer_bits == std::uint64_t(held.bits);
    if (is_allowed && (columns * held.bits + 31) / 32 == words) return held;
  }
  fail_unsupported("packed integers of other than 4 or 8 bits");
}

/// The scheme of the elements, with float scales for now. Makes `shape` that of the values.
inline scheme element_scheme(const weight_parts& parts, const config_hints& hints, dtype scale_type,
                             integers& shape) {
  const stored_type& type = *parts.elements->type;
  if (type.number) return scheme::scaled(*type.number);
  if (type.code == "I32") return unpack_words(parts, hints, shape);
  if (type.code == "I8" && scale_type != dtype::float8_e8m0fnu) return scheme::int8();
  if (!is_listed(type.code, "U8 I8 F4")) fail_unsupported(text("scaled elements of ", type.code));
  if (type.bits == 8) shape.back() *= 2;
  if (shape.back() % 2 != 0) fail_unsupported("rows of 4-bit elements that end inside a byte");
  return scale_type == dtype::float8_e8m0fnu ? scheme::mxfp4() : scheme::nvfp4();
}

inline bool is_exponent(const stored_tensor& scales) {
  return is_listed(scales.type->code, "U8 F8_E8M0");
}

/// A stack of matrices as they are stored, and which of their values share a scale.
struct found_shape {
  scheme held;
  std::size_t count = 1;
  tiling tiles{};
};

/// Sets `count` and `tiles`, from the shapes of the values and of the scales.
inline void find_tiles(found_shape& found, const integers& shape, const weight_parts& parts,
                       const config_hints& hints) {
  const integers& scales = parts.scales->shape;
  const std::size_t total = element_count(shape);
  const std::size_t rank = shape.size();
  const bool is_tiled = rank >= 2 && rank <= 3 && scales.size() == rank &&
                        std::equal(shape.begin(), shape.end() - 2, scales.begin());
  if (!is_tiled) {
    // One scale, or one for each index along the first axis.
    found.count = element_count(scales);
    if (found.count != 1 &&
        (rank < 2 || scales[0] != shape[0] || found.count != std::size_t(shape[0]))) {
      fail_mismatch(*parts.scales, parts);
    }
    const std::size_t columns =
        rank > 3 ? total / std::size_t(shape[0]) : std::size_t(shape.back());
    const std::size_t rows = total / columns / found.count;
    found.tiles = {rows, columns, rows, columns};
    if (rank != 3) found.tiles.rows *= std::exchange(found.count, 1);
    return;
  }
  const auto rows = static_cast<std::size_t>(shape[rank - 2]);
  const auto columns = static_cast<std::size_t>(shape[rank - 1]);
  const auto down = static_cast<std::size_t>(scales[rank - 2]);
  const auto across = static_cast<std::size_t>(scales[rank - 1]);
  found.count = total / (rows * columns);
  // The last tiles may be short, so that 2 scales for 192 rows mean tiles of 128, not of 96.
  found.tiles = {rows, columns, hints.tile_rows, hints.tile_columns};
  const bool divides = rows % down == 0 && columns % across == 0;
  const bool is_as_hinted = block_count(rows, hints.tile_rows) == down &&
                            block_count(columns, hints.tile_columns) == across;
  const bool is_by_row = down == rows && (across == 1 || (divides && !hints.is_told));
  const bool is_microscaled =
      down == rows && (found.held.is_microscaled() || is_exponent(*parts.scales));
  if (is_as_hinted && !is_by_row && !(is_microscaled && divides)) return;
  // Scales for whole rows or whole columns leave nothing open, whatever the config says.
  const bool is_evident = is_microscaled || (down == 1 && across == columns) ||
                          (across == 1 && (down == 1 || down == rows));
  if (!divides) fail_mismatch(*parts.scales, parts);
  if (hints.is_told && !is_evident) {
    fail("scale-shape",
         text("it has a scale for each ", rows / down, " by ", columns / across,
              " values, which is not what the config says"),
         "Check that the config and the weights are of one model.");
  }
  found.tiles = {rows, columns, rows / down, columns / across};
}

constexpr bool has_blocks_of(const tiling& tiles, std::size_t size) {
  return tiles.tile_rows == 1 && tiles.tile_columns == size;
}

/// The whole scheme, with the simplest groups that mean the same.
inline scheme scheme_of(const found_shape& found, const weight_parts& parts, dtype scale_type) {
  const tiling& tiles = found.tiles;
  scheme held = found.held;
  if (is_exponent(*parts.scales) && has_blocks_of(tiles, mx_block_size) && held.bits == 8 &&
      !held.is_integer) {
    held = scheme::mx(held.element);
  }
  const bool is_block = is_block_format(held);
  held = held.per_tile(tiles.tile_rows, tiles.tile_columns).with_scales(scale_type);
  held.has_tensor_scale = parts.multiplier != nullptr || parts.divisor != nullptr;
  if (is_block) return held;
  if (tiles.tile_columns == tiles.columns) {
    if (tiles.tile_rows == 1) return held.per_channel();
    if (tiles.tile_rows == tiles.rows && tiles.rows != usual_tile_size) return held.per_tensor();
  }
  const bool has_one = tiles.scale_count() == 1;
  return has_one && (found.count == 1 || parts.scales->shape.size() < 3) ? held.per_tensor() : held;
}

/// Fails for the weights whose shapes agree, but which mean nothing that is known.
inline void require_known(const found_shape& found, const weight_parts& parts, dtype scale_type,
                          std::size_t rank) {
  if (!scheme().with_scales(scale_type).has_scales()) {
    fail_unsupported(text("scales of ", name_of(scale_type)));
  }
  const tiling& tiles = found.tiles;
  const bool is_nvfp4 = found.held == scheme::nvfp4();
  if (found.held.is_microscaled() && (!has_blocks_of(tiles, found.held.block) ||
                                      (is_nvfp4 && scale_type != dtype::float8_e4m3fn))) {
    fail_unsupported("bytes with scales that are neither MXFP4's nor NVFP4's");
  }
  if (found.held.bits == 4 && rank > 3) fail_unsupported("packed tensors of more than 3 axes");
  if (is_nvfp4 && parts.multiplier == nullptr && parts.divisor == nullptr) {
    fail("scale-missing", "NVFP4's scale for the whole tensor is missing",
         "If this is one shard of a model, name the folder instead.");
  }
  if (std::max(tiles.columns, parts.is_in_blocks ? tiles.rows : 0) > longest_row) {
    fail("limit", "a row with scales may have at most 2^20 values", "Check the shape.");
  }
}

/// ModelOpt turns a stack with a row for each input, makes it NVFP4, and turns the bytes and the
/// scales back. They are then [experts, inputs / 2, outputs] and [experts, inputs / 16, outputs].
inline bool is_packed_down_columns(const weight_parts& parts) {
  const integers& scales = parts.scales->shape;
  return parts.multiplier != nullptr && parts.elements->type->code == "U8" &&
         parts.scales->type->number == dtype::float8_e4m3fn && scales.size() == 3 &&
         parts.elements->shape == integers{scales[0], scales[1] * 8, scales[2]};
}

/// Where the bytes lie, for matrices as they are stored.
inline matrix_stack layout_of(const found_shape& found, const scheme& held,
                              const weight_parts& parts) {
  const tiling& tiles = found.tiles;
  matrix_stack stack = stack_of(held, tiles.rows, tiles.columns, found.count);
  writable_matrix_view& view = stack.view;
  stack.element_step = parts.elements->span.size * 8 / std::size_t(held.bits) / found.count;
  view.elements.row_step = stack.element_step / tiles.rows; // with any padding
  if (parts.elements->type->code == "I32") count_from_lowest(view);
  view.tensor_scale = factor_in(parts.multiplier, parts);
  view.tensor_divisor = factor_in(parts.divisor, parts);
  return parts.is_in_blocks ? stack.transposed() : stack;
}

inline matrix_stack layout_down_columns(const integers& shape, const weight_parts& parts) {
  const auto rows = std::size_t(shape[1]), columns = std::size_t(shape[2]);
  matrix_stack stack = stack_of(scheme::nvfp4().transposed(), rows, columns, std::size_t(shape[0]));
  stack.element_step = rows * columns;
  stack.view.elements = {nullptr, 2 * columns, 2, /*row_run=*/2};
  stack.view.tensor_scale = factor_in(parts.multiplier, parts);
  return stack;
}

/// compressed-tensors packs the zero points of neighbouring rows into a 32-bit word, so they are
/// [rows / 8, groups] for int4. They count up from the lowest, as the elements do.
inline void pack_zero_points(matrix_stack& stack) {
  const scheme& held = stack.held();
  const auto run = std::size_t(32 / held.bits);
  const std::size_t row_step = run * held.groups_across(stack.view.columns());
  stack.view.zero_points = {nullptr, row_step, run, run, 1, 0, 1 << (held.bits - 1)};
  stack.zero_point_step = block_count(held.groups_down(stack.view.rows()), run) * row_step;
}

/// Gives a stack its zero points, which are packed or else have a byte each.
inline void add_zero_points(stored_matrices& stack, const weight_parts& parts,
                            const config_hints& hints) {
  const stored_tensor& points = *parts.zero_points;
  scheme& held = stack.view.held;
  if (!held.is_integer) fail_unsupported("floats with zero points");
  if (hints.is_told && !hints.has_zero_points) {
    fail_unsupported("zero points under a config that says there are none");
  }
  held = held.with_zero_points();
  stack.zero_points = payload_in_file(points.span);
  integers shape = parts.scales->shape;
  if (points.type->code == "I32" && parts.elements->type->code == "I32" && shape.size() >= 2) {
    pack_zero_points(stack);
    shape.end()[-2] = (shape.end()[-2] * held.bits + 31) / 32;
  } else if (points.type->code == "I8") {
    // An int4 is the low half of its byte.
    const auto step = std::size_t(8 / held.bits);
    stack.view.zero_points = {nullptr, step * stack.view.scales.row_step, step};
    stack.zero_point_step = step * stack.scale_step;
    const std::string bytes = held.bits == 4 ? stack.zero_points.read_all() : "";
    if (std::any_of(bytes.begin(), bytes.end(),
                    [](char byte) { return ((byte + 8) & 0xf0) != 0; })) {
      fail_unsupported("zero points beyond the range of their integers");
    }
  } else {
    fail_mismatch(points, parts);
  }
  if (points.shape != shape ||
      points.span.size * 8 != stack.count * stack.zero_point_step * std::size_t(held.bits)) {
    fail_mismatch(points, parts);
  }
}

/// Throws `error` if the parts do not make a weight that can be read.
inline tensor scaled_tensor(std::string name, const weight_parts& parts,
                            const config_hints& hints) {
  const stored_tensor& elements = *parts.elements;
  const stored_tensor& scales = *parts.scales;
  integers shape = elements.shape;
  if (shape.empty() || elements.span.size == 0 || scales.span.size == 0 ||
      !(is_exponent(scales) || scales.type->number) || (parts.is_in_blocks && shape.size() != 4)) {
    fail_mismatch(scales, parts);
  }
  if (hints.has_zero_points && parts.zero_points == nullptr) {
    fail("scale-missing", "the config says that it has zero points, and they are missing",
         "If this is one shard of a model, name the folder instead.");
  }
  if (parts.is_in_blocks) shape = {shape[0], shape[1], shape[2] * shape[3]};

  const dtype scale_type = scales.type->number.value_or(dtype::float8_e8m0fnu);
  stored_matrices found{{}, payload_in_file(elements.span), payload_in_file(scales.span)};
  matrix_stack& stack = found;
  const bool is_turned = parts.is_in_blocks || is_packed_down_columns(parts);
  if (is_packed_down_columns(parts)) {
    shape[1] *= 2;
    stack = layout_down_columns(shape, parts);
  } else {
    found_shape stored{element_scheme(parts, hints, scale_type, shape)};
    find_tiles(stored, shape, parts, hints);
    require_known(stored, parts, scale_type, shape.size());
    stack = layout_of(stored, scheme_of(stored, parts, scale_type), parts);
    if (parts.is_in_blocks) std::swap(shape[1], shape[2]);
  }
  if (parts.are_shifted || (hints.has_zero_points && stack.held().is_integer)) {
    add_zero_points(found, parts, hints);
  }

  const scheme held = is_turned ? stack.held().transposed() : stack.held();
  const bool has_blocks = scaling_of(held) == scaling::block;
  const weight_format format = format_of(held, has_blocks ? shape.size() - (is_turned ? 2 : 1) : 0);
  tensor_source source{elements.type,  elements.span,
                       elements.shard, std::make_shared<const stored_matrices>(std::move(found)),
                       scales.type,    scales.shape.size()};
  source.scales = scales.span;
  if (held.has_zero_points()) source.zero_points = parts.zero_points->span;
  return {std::move(name),  held.name,
          std::move(shape), 0,
          format,           std::make_shared<const tensor_source>(std::move(source))};
}

/// Whether two readings of the same parts give the same values.
inline bool is_read_alike(const tensor& a, const tensor& b) {
  const auto within_shape = [](const tensor& read) {
    const writable_matrix_view& view = read.source->scaled->view;
    return view.held.per_tile(std::min(view.held.block_rows, view.rows()),
                              std::min(view.held.block, view.columns()));
  };
  return within_shape(a) == within_shape(b);
}

} // namespace fewbits::safetensors::detail
