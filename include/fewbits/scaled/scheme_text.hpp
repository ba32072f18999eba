// A scheme as text: a name, and after commas whatever differs from the scheme of that name.
//
//     int4,block:32,scales:bfloat16,zero_point      float8_e4m3fn,tile      float8_e5m2,none
#pragma once

#include "scheme.hpp"

#include <cstddef>
#include <optional>

namespace fewbits {

/// The size of a tile that is given none.
inline constexpr std::size_t usual_tile_size = 128;

namespace detail {

constexpr std::size_t length_of_text(const char* text) noexcept {
  std::size_t size = 0;
  while (text[size] != '\0') ++size;
  return size;
}

} // namespace detail

/// What `to_string` returns. It needs no heap, converts to std::string and prints to a stream.
class scheme_text {
public:
  [[nodiscard]] constexpr const char* c_str() const noexcept { return letters_; }
  [[nodiscard]] constexpr const char* data() const noexcept { return letters_; }
  [[nodiscard]] constexpr std::size_t size() const noexcept { return size_; }

  template <class String, class = typename String::traits_type>
  constexpr operator String() const {
    return String(data(), size());
  }

  template <class Stream, class = typename Stream::char_type>
  friend Stream& operator<<(Stream& stream, const scheme_text& text) {
    stream << text.c_str();
    return stream;
  }

  /// With a string of any kind, or another of these.
  template <class String>
  constexpr auto operator==(const String& other) const noexcept -> decltype(other.size() == 0) {
    return equals(other.data(), other.size());
  }

  constexpr bool operator==(const char* other) const noexcept {
    return equals(other, detail::length_of_text(other));
  }

  template <class String>
  constexpr auto operator!=(const String& other) const noexcept -> decltype(*this == other) {
    return !(*this == other);
  }

private:
  friend constexpr scheme_text to_string(const scheme& held) noexcept;

  constexpr bool equals(const char* other, std::size_t size) const noexcept {
    std::size_t i = 0;
    while (size == size_ && i != size && letters_[i] == other[i]) ++i;
    return size == size_ && i == size;
  }

  constexpr scheme_text& add(const char* word) noexcept {
    while (*word != '\0') letters_[size_++] = *word++;
    return *this;
  }

  constexpr scheme_text& add_size(std::size_t number) noexcept {
    if (number == scheme::whole) return add("all");
    if (number >= 10) add_size(number / 10);
    letters_[size_++] = static_cast<char>('0' + number % 10);
    return *this;
  }

  char letters_[128] = {};
  std::size_t size_ = 0;
};

namespace detail {

struct named_scheme {
  const char* name;
  scheme held;
};

/// The schemes that are more than a type.
inline constexpr named_scheme named_schemes[] = {{"int8", scheme::int8()},
                                                 {"int4", scheme::int4()},
                                                 {"mxfp8", scheme::mxfp8()},
                                                 {"mxfp4", scheme::mxfp4()},
                                                 {"nvfp4", scheme::nvfp4()},
                                                 {"mxfp8_e5m2", scheme::mx(dtype::float8_e5m2)},
                                                 {"mxfp6_e2m3", scheme::mx(dtype::float6_e2m3fn)},
                                                 {"mxfp6_e3m2", scheme::mx(dtype::float6_e3m2fn)}};

/// Whether a block type has the name of one of those, and so needs "gguf_" before it.
constexpr bool has_namesake(block_type type) noexcept {
  return type == block_type::mxfp4 || type == block_type::nvfp4;
}

struct named_type {
  const char* name;
  dtype type;
};

inline constexpr named_type short_names[] = {
    {"fp32", dtype::float32},     {"f32", dtype::float32},         {"float", dtype::float32},
    {"single", dtype::float32},   {"fp16", dtype::float16},        {"f16", dtype::float16},
    {"half", dtype::float16},     {"bf16", dtype::bfloat16},       {"fp8", dtype::float8_e4m3fn},
    {"f8", dtype::float8_e4m3fn}, {"float8", dtype::float8_e4m3fn}};

/// These may follow "fp8" or "f8". float8_e4m3, in full, is another type.
inline constexpr named_type short_float8_names[] = {{"e4m3", dtype::float8_e4m3fn},
                                                    {"e4m3fn", dtype::float8_e4m3fn},
                                                    {"e5m2", dtype::float8_e5m2},
                                                    {"e4m3fnuz", dtype::float8_e4m3fnuz},
                                                    {"e5m2fnuz", dtype::float8_e5m2fnuz}};

/// Reads words, in which letter case, underscores and hyphens do not count.
class scheme_reader {
public:
  constexpr scheme_reader(const char* text, std::size_t size) noexcept
      : next_(text), end_(text + size) {}

  constexpr std::optional<scheme> read() noexcept {
    scheme held;
    if (!read_name(held)) return std::nullopt;
    while (take(",")) {
      if (held.has_blocks() || !read_part(held) || !is_at_break()) return std::nullopt;
    }
    return held;
  }

private:
  constexpr bool is_at_break() const noexcept { return next_ == end_ || *next_ == ','; }

  /// Goes past the word, if it is next and, if `is_last`, ends a part.
  constexpr bool take(const char* word, bool is_last = false) noexcept {
    const char* at = next_;
    for (; *word != '\0'; ++word) {
      if (*word == '_') continue;
      if (at != end_ && (*at == '_' || *at == '-')) ++at;
      if (at == end_ || (*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at) != *word) return false;
      ++at;
    }
    if (is_last && at != end_ && *at != ',') return false;
    next_ = at;
    return true;
  }

  constexpr bool take_last(const char* word) noexcept { return take(word, true); }

  /// 0 if there is none.
  constexpr std::size_t take_size() noexcept {
    if (take("all")) return scheme::whole;
    std::size_t number = 0;
    for (; next_ != end_ && *next_ >= '0' && *next_ <= '9'; ++next_) {
      if (number >= scheme::whole / 10) return 0;
      number = 10 * number + static_cast<std::size_t>(*next_ - '0');
    }
    return number;
  }

  constexpr std::optional<dtype> take_type() noexcept {
    for (std::size_t i = 0; i != sizeof dtypes / sizeof *dtypes; ++i) {
      if (take_last(dtypes[i].name)) return static_cast<dtype>(i);
    }
    for (const named_type& known : short_names) {
      if (take_last(known.name)) return known.type;
    }
    if (!take("fp8")) take("f8");
    for (const named_type& known : short_float8_names) {
      if (take_last(known.name)) return known.type;
    }
    return std::nullopt;
  }

  constexpr bool read_name(scheme& held) noexcept {
    for (const named_scheme& known : named_schemes) {
      if (!take_last(known.name)) continue;
      held = known.held;
      return true;
    }
    for (const block_type known : block_types) {
      const char* const start = next_;
      if ((!has_namesake(known) || take("gguf")) && take_last(name_of(known))) {
        held = scheme::gguf(known);
        return true;
      }
      next_ = start;
    }
    const std::optional<dtype> type = take_type();
    if (type) held = *type;
    return type.has_value();
  }

  /// Two answers to one question are refused.
  static constexpr bool is_first(bool& was_given) noexcept {
    const bool result = !was_given;
    was_given = true;
    return result;
  }

  constexpr bool read_part(scheme& held) noexcept {
    if (take("none")) {
      if (held != scheme::scaled(held.element) && held.has_scales()) return false;
      if (!is_first(has_groups_)) return false;
      held = scheme::plain(held.element);
    } else if (take("zero_point")) {
      held = held.with_zero_points();
      return held.is_integer;
    } else if (take("tensor_scale")) {
      held.has_tensor_scale = true;
      return held.has_scales();
    } else if (take("scales:")) {
      const std::optional<dtype> type = take_type();
      held = held.with_scales(type.value_or(dtype::float32));
      return type && held.has_scales() && is_first(has_scale_type_);
    } else {
      return read_groups(held) && is_first(has_groups_);
    }
    return true;
  }

  constexpr bool read_groups(scheme& held) noexcept {
    if (take("tensor")) {
      held = held.per_tensor();
    } else if (take("channel")) {
      held = held.per_channel();
    } else if (take("block:")) {
      held = held.per_block(take_size());
    } else if (take("tile:")) {
      const std::size_t rows = take_size();
      held = held.per_tile(rows, take("x") ? take_size() : 0);
    } else if (take("tile")) {
      held = held.per_tile(usual_tile_size, usual_tile_size);
    } else {
      return false;
    }
    return held.block != 0 && held.block_rows != 0;
  }

  const char* next_;
  const char* end_;
  bool has_groups_ = false, has_scale_type_ = false;
};

/// The scheme with a name that needs least added to it.
constexpr named_scheme nearest_named(const scheme& held) noexcept {
  named_scheme nearest{name_of(held.element), held.element};
  for (const named_scheme& known : named_schemes) {
    if (!known.held.has_elements_of(held)) continue;
    if (known.held.has_tensor_scale && !held.has_tensor_scale) continue;
    const bool is_alike = known.held.scales == held.scales && held.block != 0;
    if (is_alike || !nearest.held.has_elements_of(held)) nearest = known;
  }
  return nearest;
}

} // namespace detail

/// What `scheme::parse` gives the scheme back from.
constexpr scheme_text to_string(const scheme& held) noexcept {
  const auto [name, usual] = detail::nearest_named(held);
  scheme_text text;
  if (held.has_blocks()) {
    return text.add(detail::has_namesake(held.blocks) ? "gguf_" : "").add(held.name);
  }
  text.add(name);
  if (!held.has_scales()) return usual.has_scales() ? text.add(",none") : text;
  if (held.block != usual.block || held.block_rows != usual.block_rows) {
    if (held == held.per_tensor()) {
      text.add(",tensor");
    } else if (held == held.per_channel()) {
      text.add(",channel");
    } else if (held.block_rows == 1) {
      text.add(",block:").add_size(held.block);
    } else if (held == held.per_tile(usual_tile_size, usual_tile_size)) {
      text.add(",tile");
    } else {
      text.add(",tile:").add_size(held.block_rows).add("x").add_size(held.block);
    }
  }
  if (held.scales != usual.scales) text.add(",scales:").add(name_of(held.scale_type()));
  if (held.has_zero_points()) text.add(",zero_point");
  if (held.has_tensor_scale && !usual.has_tensor_scale) text.add(",tensor_scale");
  return text;
}

constexpr std::optional<scheme> scheme::parse(const char* text, std::size_t size) noexcept {
  return detail::scheme_reader(text, size).read();
}

constexpr std::optional<scheme> scheme::parse(const char* text) noexcept {
  return parse(text, detail::length_of_text(text));
}

} // namespace fewbits
