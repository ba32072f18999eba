// The largest model that the rewriter takes. Each limit is far above real models, and keeps a
// small crafted file from costing much time or memory.
#pragma once

#include "../../support/error.hpp"

#include <cstdint>
#include <string>

namespace fewbits::rewriter::detail {

namespace limits {
constexpr std::uint64_t file_bytes = (1U << 31) - 1; // protobuf's own
constexpr std::uint64_t nesting = 100;               // protobuf's own; 31 levels of subgraph
constexpr std::uint64_t skeleton_bytes = 512U << 20;
constexpr std::uint64_t fields = 20'000'000;
constexpr std::uint64_t messages = 10'000'000;
constexpr std::uint64_t nodes = 1'000'000;
constexpr std::uint64_t tensors = 1'000'000;
constexpr std::uint64_t functions = 100'000;
constexpr std::uint64_t call_depth = 100;
constexpr std::uint64_t rank = 64;
constexpr std::uint64_t elements = std::uint64_t{1} << 48;
} // namespace limits

[[noreturn]] inline void fail_limit(const std::string& what, std::uint64_t limit) {
  fail("limit", text(what, " is past the limit of ", limit),
       "No exporter writes such a model; treat the file as damaged or crafted.");
}

} // namespace fewbits::rewriter::detail
