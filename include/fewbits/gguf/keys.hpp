// A file's keys and their values.
#pragma once

#include "../types/config.hpp"
#include "cursor.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fewbits::gguf {

enum class value_type : std::uint32_t {
  uint8,
  int8,
  uint16,
  int16,
  uint32,
  int32,
  float32,
  boolean,
  string,
  array,
  uint64,
  int64,
  float64,
  none, ///< Of a key that the file lacks.
};

/// How deep arrays may lie in each other.
inline constexpr int deepest_array = 8;

namespace detail {

/// The bytes of a number, and the fewest of a string or an array.
constexpr std::size_t least_size(value_type type) noexcept {
  return 0x8'88c8'1444'2211U >> (4 * static_cast<unsigned>(type)) & 15;
}

constexpr value_type read_value_type(cursor& in) noexcept {
  return value_type(fewbits::detail::smaller(in.number(4), std::uint64_t(value_type::none)));
}

/// Goes past some values. Returns what is wrong with them, other than that they are cut short.
constexpr const char* skip_values(cursor& in, value_type type, std::uint64_t count,
                                  int depth = 0) noexcept {
  if (type == value_type::none) return "has a type of value that is not known";
  const bool is_number = type != value_type::string && type != value_type::array;
  if (is_number || count > in.left() / least_size(type)) {
    in.take(count, least_size(type));
    return nullptr;
  }
  if (type == value_type::array && depth == deepest_array) return "has arrays more than 8 deep";
  for (; count != 0 && !in.is_short(); --count) {
    if (type == value_type::string) {
      in.string();
      continue;
    }
    const value_type inner = read_value_type(in);
    if (const char* const wrong = skip_values(in, inner, in.number(8), depth + 1)) return wrong;
  }
  return nullptr;
}

} // namespace detail

/// Each way of reading it gives nothing if it has another type.
class value {
public:
  constexpr value() noexcept = default;

  /// Whether there is such a value.
  explicit constexpr operator bool() const noexcept { return type_ != value_type::none; }
  [[nodiscard]] constexpr value_type type() const noexcept { return type_; }

  /// As the file has it, without its type.
  [[nodiscard]] constexpr std::string_view bytes() const noexcept { return bytes_; }

  /// An integer of any width, if it fits. A bool is 0 or 1.
  [[nodiscard]] constexpr std::optional<std::int64_t> integer() const noexcept {
    using type = value_type;
    const std::uint64_t bits = in().number(bytes_.size() > 8 ? 0 : bytes_.size());
    switch (type_) {
    case type::int8: return static_cast<std::int8_t>(bits);
    case type::int16: return static_cast<std::int16_t>(bits);
    case type::int32: return static_cast<std::int32_t>(bits);
    case type::boolean: return bits != 0;
    case type::uint64:
      if (bits >> 63 != 0) return std::nullopt;
      [[fallthrough]];
    case type::uint8:
    case type::uint16:
    case type::uint32:
    case type::int64: return static_cast<std::int64_t>(bits);
    default: return std::nullopt;
    }
  }

  /// A float or an integer.
  [[nodiscard]] constexpr std::optional<double> number() const noexcept {
    using fewbits::detail::bit_cast;
    if (type_ == value_type::float32) return double{bit_cast<float>(std::uint32_t(in().number(4)))};
    if (type_ == value_type::float64) return bit_cast<double>(in().number(8));
    if (type_ == value_type::uint64) return static_cast<double>(in().number(8));
    const std::optional<std::int64_t> whole = integer();
    return whole ? std::optional(static_cast<double>(*whole)) : std::nullopt;
  }

  /// It has no terminator, and may not be valid UTF-8.
  [[nodiscard]] constexpr std::optional<std::string_view> string() const noexcept {
    return type_ == value_type::string ? std::optional(in().string()) : std::nullopt;
  }

  /// The values of an array.
  [[nodiscard]] constexpr list<value> items() const noexcept {
    if (type_ != value_type::array) return {};
    detail::cursor rest = in();
    value like;
    like.type_ = detail::read_value_type(rest);
    const auto count = static_cast<std::size_t>(rest.number(8));
    return {rest, count, like};
  }

private:
  friend class list<value>;
  friend struct key;

  constexpr detail::cursor in() const noexcept {
    return {bytes_.data(), bytes_.data() + bytes_.size()};
  }

  constexpr const char* read(detail::cursor& from) noexcept {
    const char* const start = from.place();
    const char* const wrong = detail::skip_values(from, type_, 1);
    bytes_ = {start, static_cast<std::size_t>(from.place() - start)};
    return wrong;
  }

  value_type type_ = value_type::none;
  std::string_view bytes_;
};

struct key {
  std::string_view name;
  gguf::value value;

private:
  friend class list<key>;
  friend class file;

  /// Returns what is wrong with it, other than that it is cut short.
  constexpr const char* read(detail::cursor& from) noexcept {
    name = from.string();
    value.type_ = detail::read_value_type(from);
    return value.read(from);
  }
};

} // namespace fewbits::gguf
