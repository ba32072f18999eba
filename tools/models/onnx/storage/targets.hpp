// The scheme that the options ask for.
#pragma once

#include "../../weights/schemes.hpp"

#include <cstddef>

namespace fewbits::rewriter::detail {

constexpr std::size_t smallest_integer_block = 16;

/// Its groups are open unless the options name some.
inline scheme target_of(const convert_options& options) {
  return with_scaling(options.to, options.scale, options.block_size);
}

} // namespace fewbits::rewriter::detail
