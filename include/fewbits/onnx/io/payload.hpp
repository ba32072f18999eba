// A payload is a tensor's bytes as a recipe: where they are, and what is to be done to them.
#pragma once

#include <fewbits/onnx/base/work.hpp>
#include <fewbits/onnx/io/file.hpp>

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Tensors below this size stay in the skeleton, where shape inference can read them.
constexpr std::uint64_t smallest_payload_bytes = 1024;

/// Bytes laid out as raw_data, produced on demand.
struct payload {
  static constexpr std::uint64_t usual_grain = 512U << 10;

  std::uint64_t size = 0;
  /// Produces a range of whole elements. Any number of threads may call it at once.
  std::function<void(std::uint64_t offset, std::size_t size, char* target)> read;
  /// The size of range that is cheapest to produce.
  std::uint64_t grain = usual_grain;
  /// Whether the file has the values in a typed field of integers.
  bool is_in_varints = false;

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

inline payload payload_of_zeros(std::uint64_t size) {
  return {size,
          [](std::uint64_t, std::size_t count, char* target) { std::fill_n(target, count, 0); }};
}

/// The varints of a packed int32_data, int64_data or uint64_data field, which is where float16
/// and the other narrow types keep their bit patterns. Varints differ in length, so the field is
/// scanned once to note where each run of them starts.
class varint_runs {
public:
  explicit varint_runs(file_span span) : span_(std::move(span)) {
    constexpr std::uint64_t step = 1U << 20;
    constexpr unsigned longest_varint = 10;
    unsigned length = 0;
    for (std::uint64_t at = 0; at < span_.size;) {
      const auto size = static_cast<std::size_t>(std::min(step, span_.size - at));
      for (const char byte : span_.file->read(span_.offset + at, size)) {
        ++at;
        well_formed_ = well_formed_ && ++length <= longest_varint;
        if ((static_cast<unsigned char>(byte) & 0x80U) != 0) continue;
        length = 0;
        if (++count_ % run_length == 0) starts_.push_back(at);
      }
    }
    well_formed_ = well_formed_ && length == 0;
    starts_.push_back(span_.size);
  }

  /// The number of varints, unless one of them is broken.
  [[nodiscard]] std::optional<std::uint64_t> count() const {
    return well_formed_ ? std::optional(count_) : std::nullopt;
  }

  /// Decodes `count` varints from the one numbered `first`, keeping `width` bytes of each.
  void decode(std::uint64_t first, std::size_t count, std::size_t width, char* target) const {
    const std::uint64_t end = first + count;
    for (std::uint64_t run = first / run_length; run * run_length < end; ++run) {
      const auto size = static_cast<std::size_t>(starts_[run + 1] - starts_[run]);
      const std::string bytes = span_.file->read(span_.offset + starts_[run], size);
      google::protobuf::io::CodedInputStream input(
          reinterpret_cast<const std::uint8_t*>(bytes.data()), static_cast<int>(size));
      const std::uint64_t stop = std::min(end, (run + 1) * run_length);
      std::uint64_t number = 0;
      for (auto at = run * run_length; at < stop && input.ReadVarint64(&number); ++at) {
        if (at >= first) std::memcpy(target + (at - first) * width, &number, width);
      }
    }
  }

private:
  static constexpr std::uint64_t run_length = 1U << 15;

  file_span span_;
  std::vector<std::uint64_t> starts_{0};
  std::uint64_t count_ = 0;
  bool well_formed_ = true;
};

} // namespace fewbits::rewriter::detail
