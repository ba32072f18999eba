// Reads the values of a large tensor that keeps them as varints.
#pragma once

#include "../../files/payload.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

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
