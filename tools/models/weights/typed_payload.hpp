// A payload of floating-point numbers.
#pragma once

#include "../files/payload.hpp"

#include <fewbits/bulk.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace fewbits::rewriter::detail {

struct typed_payload {
  payload bytes;
  dtype type;
};

/// The values of a payload in another floating-point type.
payload converted_payload(const typed_payload& typed, dtype to);

inline std::vector<float> floats_in(const typed_payload& values) {
  return values_from<float>(converted_payload(values, dtype::float32).read_all());
}

} // namespace fewbits::rewriter::detail
