// Works out a quantised weight's scheme from the types and shapes of its tensors.
//
// Whatever is not understood is refused. A guess would give a model that loads and is wrong.
#pragma once

#include <fewbits/safetensors/tensor.hpp>

#include <algorithm>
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
  bool is_in_blocks = false;                 ///< gpt-oss: [experts, rows, blocks, 16], transposed.
};

/// What shapes alone leave open.
struct config_hints {
  std::size_t tile_rows = tile_size;
  std::size_t tile_columns = tile_size;
  std::uint64_t integer_bits = 0; ///< 0 if unknown, or not the same throughout.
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

/// Sets `count` and `tiles`, from the shapes of the values and of the scales.
inline void find_tiles(stored_matrices& found, const integers& shape, const weight_parts& parts,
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
  const bool is_as_hinted =
      scales_down(found.tiles) == down && scales_across(found.tiles) == across;
  const bool is_in_whole_blocks = down == rows && divides;
  if (is_as_hinted && !is_in_whole_blocks) return;
  if (!divides) fail_mismatch(*parts.scales, parts);
  found.tiles = {rows, columns, rows / down, columns / across};
}

constexpr bool has_blocks_of(const tiling& tiles, std::size_t size) {
  return tiles.tile_rows == 1 && tiles.tile_columns == size;
}

/// The simplest name for the way in which the scales are shared.
inline weight_format format_of(const stored_matrices& found, std::size_t rank) {
  const tiling& tiles = found.tiles;
  if (found.held.block == 0 && tiles.tile_columns == tiles.columns) {
    if (tiles.tile_rows == 1) return {found.held, scaling::channel};
    if (tiles.tile_rows == tiles.rows && tiles.rows != tile_size) {
      return {found.held, scaling::tensor};
    }
  }
  if (found.count == 1 && tiles.scale_count() == 1 && found.held.block == 0) {
    return {found.held, scaling::tensor};
  }
  if (tiles.tile_rows != 1) return {found.held, scaling::tile, 0, tiles.tile_columns};
  return {found.held, scaling::block, rank - (found.is_transposed ? 2 : 1), tiles.tile_columns};
}

/// Fails for the weights whose shapes agree, but which the decoder does not take.
inline void require_decodable(const stored_matrices& found, const weight_parts& parts,
                              dtype scale_type, std::size_t rank) {
  const tiling& tiles = found.tiles;
  const bool is_nvfp4 = found.held == scheme::nvfp4();
  if (found.held.block != 0 && (!has_blocks_of(tiles, found.held.block) ||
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

/// Throws `error` if the parts do not make a weight that can be read.
inline tensor scaled_tensor(std::string name, const weight_parts& parts,
                            const config_hints& hints) {
  const stored_tensor& elements = *parts.elements;
  const stored_tensor& scales = *parts.scales;
  integers shape = elements.shape;
  const bool is_exponent = is_listed(scales.type->code, "U8 F8_E8M0");
  if (shape.empty() || elements.span.size == 0 || scales.span.size == 0 ||
      !(is_exponent || scales.type->number) || (parts.is_in_blocks && shape.size() != 4)) {
    fail_mismatch(scales, parts);
  }
  if (parts.is_in_blocks) shape = {shape[0], shape[1], shape[2] * shape[3]};

  const dtype scale_type = scales.type->number.value_or(dtype::float8_e8m0fnu);
  stored_matrices found{element_scheme(parts, hints, scale_type, shape)};
  find_tiles(found, shape, parts, hints);
  require_decodable(found, parts, scale_type, shape.size());
  if (is_exponent && has_blocks_of(found.tiles, mx_block_size) && found.held.bits == 8) {
    found.held = scheme::mx(found.held.element);
  }
  found.elements = payload_in_file(elements.span);
  found.row_bytes = elements.span.size / (found.count * found.tiles.rows);
  found.is_offset = elements.type->code == "I32";
  found.scales = {payload_in_file(scales.span), scale_type};
  found.multiplier = factor_in(parts.multiplier, parts);
  found.divisor = factor_in(parts.divisor, parts);
  found.is_transposed = parts.is_in_blocks;
  if (found.is_transposed) std::swap(shape[1], shape[2]);

  const weight_format format = format_of(found, shape.size());
  return {std::move(name),
          format.scheme.name,
          std::move(shape),
          0,
          format,
          {elements.type, elements.span, elements.shard,
           std::make_shared<const stored_matrices>(std::move(found)), scales.type,
           scales.shape.size()}};
}

} // namespace fewbits::safetensors::detail
