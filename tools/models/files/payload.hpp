// A payload is a tensor's bytes before they are read: a size, and a function that produces them.
#pragma once

#include "../support/extent.hpp"
#include "file.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The bytes of a little-endian, row-major array, produced on demand.
struct payload {
  static constexpr std::uint64_t usual_grain = 512U << 10;

  std::uint64_t size = 0;
  /// Produces a range of whole elements. Any number of threads may call it at once.
  std::function<void(std::uint64_t offset, std::size_t size, char* target)> read;
  /// The size of range that is cheapest to produce.
  std::uint64_t grain = usual_grain;
  const char* memory = nullptr; ///< The bytes, if they are an array of the caller's.

  [[nodiscard]] stream_extent extent() const { return {size, grain}; }

  [[nodiscard]] std::string read_all() const {
    std::string bytes(static_cast<std::size_t>(size), '\0');
    if (size != 0) read(0, bytes.size(), bytes.data());
    return bytes;
  }
};

/// Working memory that is not cleared first, since it is about to be filled.
template <class T>
class scratch {
public:
  explicit scratch(std::size_t count) : data_(new T[count]) {}
  [[nodiscard]] T* data() const { return data_.get(); }

private:
  std::unique_ptr<T[]> data_; // NOLINT(modernize-avoid-c-arrays)
};

/// A range of a payload, which is read unless it lies in memory.
class held_range {
public:
  held_range(const payload& from, std::uint64_t offset, std::size_t size)
      : copy_(from.memory != nullptr ? 0 : size),
        data_(from.memory != nullptr ? from.memory + offset : copy_.data()) {
    if (from.memory == nullptr) from.read(offset, size, copy_.data());
  }

  [[nodiscard]] const char* data() const { return data_; }

private:
  scratch<char> copy_;
  const char* data_;
};

/// The array must outlive the payload.
inline payload payload_over(const char* array, std::uint64_t size) {
  const auto read = [array](std::uint64_t offset, std::size_t count, char* target) {
    std::copy_n(array + offset, count, target);
  };
  return {size, read, payload::usual_grain, array};
}

/// A range of bytes in a file.
struct file_span {
  std::shared_ptr<const input_file> file;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

inline payload payload_in_file(const file_span& span) {
  return {span.size, [span](std::uint64_t offset, std::size_t size, char* target) {
            span.file->read(span.offset + offset, size, target);
          }};
}

inline payload payload_in_memory(std::string bytes) {
  auto owned = std::make_shared<const std::string>(std::move(bytes));
  return {owned->size(), [owned](std::uint64_t offset, std::size_t size, char* target) {
            std::copy_n(owned->data() + offset, size, target);
          }};
}

/// A copy of the values' bytes.
template <class T>
payload payload_of(const std::vector<T>& values) {
  return payload_in_memory(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

/// A range of whole elements of another payload.
inline payload part_of(const payload& whole, std::uint64_t first, std::uint64_t size) {
  const auto read = [from = whole.read, first](std::uint64_t offset, std::size_t count,
                                               char* target) {
    from(first + offset, count, target);
  };
  return {size, read, whole.grain};
}

inline payload payload_of_zeros(std::uint64_t size) {
  return {size,
          [](std::uint64_t, std::size_t count, char* target) { std::fill_n(target, count, 0); }};
}

/// Copies raw bytes into an array of the type that they stand for.
template <class T>
std::vector<T> values_from(const std::string& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::copy_n(bytes.data(), values.size() * sizeof(T), reinterpret_cast<char*>(values.data()));
  return values;
}

} // namespace fewbits::rewriter::detail
