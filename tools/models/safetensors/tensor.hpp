// A tensor as a model means it: elements and their scales count as one.
#pragma once

#include "../weights/driver.hpp"
#include "header.hpp"

#include <fewbits/safetensors/checkpoint.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// Bytes that are made when they are first wanted, and then kept.
struct read_once {
  std::once_flag flag;
  std::string bytes;
};

struct tensor_source {
  const stored_type* type = nullptr; ///< Of the elements, like the next two.
  file_span span{};
  std::size_t shard = 0;
  std::shared_ptr<const stored_matrices> scaled{};
  const stored_type* scale_type = nullptr;
  std::size_t scale_rank = 0;
  /// Set for a tensor that is made from others, and then `span` is empty.
  std::shared_ptr<const payload> made{};
  file_span scales{}, zero_points{};
  std::shared_ptr<read_once> mended_zero_points{}; ///< Set if a view cannot use the file's.
};

inline void require_decodable(const tensor& next,
                              const std::string& advice = "Start from a model in another type.") {
  if (next.source->type != &opaque_type) return;
  fail("unsupported",
       text("tensor ", quote(next.name), " is ", next.type, ", which fewbits cannot decode"),
       advice);
}

inline payload stored_bytes(const tensor& from) {
  return from.source->made ? *from.source->made : payload_in_file(from.source->span);
}

/// The values of a tensor that has a format: as they are stored, or decoded to `if_scaled`.
inline typed_payload values_of(const tensor& from, dtype if_scaled = dtype::float32) {
  if (from.source->scaled) return {decoded_payload(from.source->scaled, if_scaled), if_scaled};
  return {stored_bytes(from), from.source->type->number.value_or(if_scaled)};
}

/// Findings of which one stands for all the tensors with the same fault.
class finding_list {
public:
  /// `fault` follows the names of the tensors and a colon.
  void add(severity level, const char* code, std::string_view tensor, std::string_view fault,
           std::string_view advice) {
    const auto known = std::find_if(kinds_.begin(), kinds_.end(), [&](const kind& next) {
      return next.found.code == code && next.found.advice == advice;
    });
    if (known != kinds_.end()) {
      ++known->count;
    } else {
      kinds_.push_back(
          {{level, code, std::string(fault), std::string(advice)}, std::string(tensor)});
    }
  }

  void warn(const char* code, std::string_view tensor, std::string_view fault,
            std::string_view advice) {
    add(severity::warning, code, tensor, fault, advice);
  }

  [[nodiscard]] bool empty() const { return kinds_.empty(); }

  void append_to(std::vector<finding>& findings) const {
    for (const auto& [found, first, count] : kinds_) {
      findings.emplace_back(found).message = text(
          count == 1 ? "tensor " : "tensors ", first_and_more(first, count), ": ", found.message);
    }
  }

private:
  struct kind {
    finding found;
    std::string first;
    std::size_t count = 1;
  };

  std::vector<kind> kinds_;
};

} // namespace fewbits::safetensors::detail
