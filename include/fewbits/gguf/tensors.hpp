// A file's tensors, and the types that they can have.
#pragma once

#include "../scaled/view.hpp"
#include "cursor.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fewbits::gguf {

inline constexpr std::size_t highest_rank = 8;

struct tensor_type {
  std::uint32_t number = 0;     ///< GGUF's.
  const char* name = "unknown"; ///< "q4_k", "float16", "iq2_xs" and so on.
  std::size_t values = 0;       ///< In a block, or 0 if the type is not known.
  std::size_t bytes = 0;        ///< Of a block.
  std::optional<scheme> held{}; ///< Set if fewbits can decode it.
};

namespace detail {

struct float_type {
  std::uint8_t number;
  dtype type;
};

inline constexpr float_type float_types[] = {{0, dtype::float32},
                                             {1, dtype::float16},
                                             {28, dtype::float64},
                                             {30, dtype::bfloat16},
                                             {43, dtype::float8_e4m3fn}};

struct listed_type {
  std::uint8_t number;
  const char* name;
  std::uint16_t values, bytes;
};

inline constexpr listed_type listed_types[] = {
    {9, "q8_1", 32, 36},     {15, "q8_k", 256, 292},   {16, "iq2_xxs", 256, 66},
    {17, "iq2_xs", 256, 74}, {18, "iq3_xxs", 256, 98}, {19, "iq1_s", 256, 50},
    {21, "iq3_s", 256, 110}, {22, "iq2_s", 256, 82},   {24, "int8", 1, 1},
    {25, "int16", 1, 2},     {26, "int32", 1, 4},      {27, "int64", 1, 8},
    {29, "iq1_m", 256, 56},  {34, "tq1_0", 256, 54},   {35, "tq2_0", 256, 66},
    {41, "q1_0", 128, 18},   {42, "q2_0", 64, 18}};

} // namespace detail

constexpr tensor_type type_numbered(std::uint32_t number) noexcept {
  for (const block_type known : block_types) {
    if (number != static_cast<std::uint32_t>(known)) continue;
    const scheme held = scheme::gguf(known);
    return {number, held.name, held.block, held.element_bytes(1), held};
  }
  for (const auto& [known, type] : detail::float_types) {
    if (number == known) return {number, name_of(type), 1, size_of(type), scheme::plain(type)};
  }
  for (const detail::listed_type& known : detail::listed_types) {
    if (number == known.number) return {number, known.name, known.values, known.bytes};
  }
  return {number};
}

/// GGUF's number for a scheme, if it has one.
constexpr std::optional<std::uint32_t> number_of(const scheme& held) noexcept {
  if (held.has_blocks()) return static_cast<std::uint32_t>(held.blocks);
  for (const auto& [number, type] : detail::float_types) {
    if (held == scheme::plain(type)) return number;
  }
  return std::nullopt;
}

struct tensor {
  std::string_view name;
  std::size_t rank = 0;
  /// The slowest axis first, as in NumPy and torch. The file lists them the other way round.
  std::uint64_t shape[highest_rank] = {};
  std::uint32_t type_number = 0;
  std::uint64_t offset = 0; ///< From the start of the tensors' data.

  [[nodiscard]] constexpr tensor_type type() const noexcept { return type_numbered(type_number); }

  /// Of the axes from `first` on.
  [[nodiscard]] constexpr std::uint64_t value_count(std::size_t first = 0) const noexcept {
    std::uint64_t count = 1;
    for (std::size_t axis = first; axis < rank; ++axis) count *= shape[axis];
    return count;
  }

  /// 0 if its type is not known.
  [[nodiscard]] constexpr std::uint64_t bytes() const noexcept {
    const tensor_type own = type();
    return own.values == 0 ? 0 : value_count() / own.values * own.bytes;
  }

private:
  friend class list<tensor>;
  friend class file;

  /// Returns what is wrong with it, other than that it is cut short.
  constexpr const char* read(detail::cursor& from) noexcept {
    name = from.string();
    const std::uint64_t axes = from.number(4);
    if (axes > highest_rank) return "has more than 8 axes";
    rank = static_cast<std::size_t>(axes);
    for (std::uint64_t& length : shape) length = 0;
    for (std::size_t axis = rank; axis-- != 0;) shape[axis] = from.number(8);
    type_number = static_cast<std::uint32_t>(from.number(4));
    offset = from.number(8);
    return nullptr;
  }
};

} // namespace fewbits::gguf
