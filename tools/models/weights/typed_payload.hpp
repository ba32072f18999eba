// A payload of floating-point numbers.
#pragma once

#include "../files/payload.hpp"

#include <fewbits/bulk.hpp>

#include <cstddef>
#include <cstdint>

namespace fewbits::rewriter::detail {

struct typed_payload {
  payload bytes;
  dtype type;
};

/// The values of a payload in another floating-point type.
payload converted_payload(const typed_payload& typed, dtype to);

} // namespace fewbits::rewriter::detail
