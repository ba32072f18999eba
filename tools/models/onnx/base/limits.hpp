// The largest model that the rewriter takes. Each limit is far above real models, and keeps a
// small crafted file from costing much time or memory.
#pragma once

#include "../../support/error.hpp"

#include <fewbits/onnx_tensor/fields.hpp> // the limits on one tensor, and fail_limit

#include <cstdint>

namespace fewbits::rewriter::detail::limits {

constexpr std::uint64_t file_bytes = (1U << 31) - 1; // protobuf's own
constexpr std::uint64_t nesting = 100;               // protobuf's own; 31 levels of subgraph
constexpr std::uint64_t skeleton_bytes = 512U << 20;
constexpr std::uint64_t fields = 20'000'000;
constexpr std::uint64_t messages = 10'000'000;
constexpr std::uint64_t nodes = 1'000'000;
constexpr std::uint64_t tensors = 1'000'000;
constexpr std::uint64_t functions = 100'000;
constexpr std::uint64_t call_depth = 100;

} // namespace fewbits::rewriter::detail::limits
