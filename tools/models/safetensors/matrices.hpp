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
  const stored_tensor* true_shape = nullptr;  ///< Of integers that are packed into words.
  const stored_tensor* zero_points = nullptr; ///< All zero.
  bool is_in_blocks = false;                  ///< gpt-oss: [experts, rows, blocks, 16], transposed.
};

/// What shapes alone leave open.
struct config_hints {
  bool is_told = false; ///< Whether the config says which values share a scale.
  std::size_t tile_rows = tile_size;
  std::size_t tile_columns = tile_size;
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
  const bool is_by_row = down == rows && (across == 1 || (divides && !hints.is_told));
  const bool is_microscaled = down == rows && (found.held.block != 0 || is_exponent(*parts.scales));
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

/// ModelOpt turns a stack with a row for each input, makes it NVFP4, and turns the bytes and the
/// scales back. They are then [experts, inputs / 2, outputs] and [experts, inputs / 16, outputs].
inline bool is_packed_down_columns(const weight_parts& parts) {
  const integers& scales = parts.scales->shape;
  return parts.multiplier != nullptr && parts.elements->type->code == "U8" &&
         parts.scales->type->number == dtype::float8_e4m3fn && scales.size() == 3 &&
         parts.elements->shape == integers{scales[0], scales[1] * 8, scales[2]};
}

/// Each row of bytes as two of float8_e4m3fn, which has every float4 value: the low nibbles, and
/// then the high ones.
inline payload unpacked_rows(const payload& packed, std::size_t columns) {
  const auto fill = [packed, columns](std::uint64_t first, std::size_t rows, char* target) {
    std::array<char, 16> as_float8{};
    for (unsigned code = 0; code < as_float8.size(); ++code) {
      const auto value = float(float4_e2m1fn::from_bits(static_cast<std::uint8_t>(code)));
      as_float8[code] = static_cast<char>(float8_e4m3fn(value).bits());
    }
    const scratch<char> bytes(rows * columns);
    packed.read(first * columns, rows * columns, bytes.data());
    for (std::size_t row = 0; row < rows; ++row, target += 2 * columns) {
      for (std::size_t at = 0; at < columns; ++at) {
        const auto pair = static_cast<unsigned char>(bytes.data()[row * columns + at]);
        target[at] = as_float8[pair % 16];
        target[columns + at] = as_float8[pair / 16];
      }
    }
  };
  return payload_in_units(2 * packed.size, 2 * columns, payload::usual_grain / columns, fill);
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
  const bool is_down_columns = is_packed_down_columns(parts);
  if (is_down_columns) shape[1] *= 2;
  stored_matrices found{is_down_columns ? scheme::scaled(dtype::float8_e4m3fn)
                                        : element_scheme(parts, hints, scale_type, shape)};
  find_tiles(found, shape, parts, hints);
  require_decodable(found, parts, scale_type, shape.size());
  if (is_exponent(scales) && has_blocks_of(found.tiles, mx_block_size) && found.held.bits == 8) {
    found.held = scheme::mx(found.held.element);
  }
  found.elements = payload_in_file(elements.span);
  if (is_down_columns) found.elements = unpacked_rows(found.elements, found.tiles.columns);
  found.row_bytes = found.elements.size / (found.count * found.tiles.rows);
  found.is_offset = elements.type->code == "I32";
  found.scales = {payload_in_file(scales.span), scale_type};
  found.multiplier = factor_in(parts.multiplier, parts);
  found.divisor = factor_in(parts.divisor, parts);
  found.is_transposed = parts.is_in_blocks;
  if (found.is_transposed) std::swap(shape[1], shape[2]);

  const weight_format format =
      is_down_columns ? weight_format{scheme::nvfp4(), scaling::block, 1, scheme::nvfp4().block}
                      : format_of(found, shape.size());
  tensor_source source{elements.type,  elements.span,
                       elements.shard, std::make_shared<const stored_matrices>(std::move(found)),
                       scales.type,    scales.shape.size()};
  return {std::move(name),  format.scheme.name,
          std::move(shape), 0,
          format,           std::make_shared<const tensor_source>(std::move(source))};
}

/// Whether two readings of the same parts give the same values.
inline bool is_read_alike(const tensor& a, const tensor& b) {
  const auto tile_of = [](const tensor& read) {
    const tiling& tiles = read.source->scaled->tiles;
    return std::pair(std::min(tiles.tile_rows, tiles.rows),
                     std::min(tiles.tile_columns, tiles.columns));
  };
  return a.source->scaled->held == b.source->scaled->held && tile_of(a) == tile_of(b);
}

} // namespace fewbits::safetensors::detail
