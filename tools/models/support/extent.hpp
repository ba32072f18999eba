// The size of a stream of bytes.
#pragma once

#include <fewbits/models/work.hpp>

#include <cstdint>

namespace fewbits::rewriter::detail {

/// A stream of bytes that is cut into pieces of `grain` bytes, for threads to take.
struct stream_extent {
  std::uint64_t size;
  std::uint64_t grain;
};

} // namespace fewbits::rewriter::detail
