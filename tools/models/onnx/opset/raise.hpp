// Raising the opset of the default domain without changing any result.
#pragma once

#include "../graph/functions.hpp"

#include <algorithm>
#include <array>

namespace fewbits::rewriter::detail {

/// The newest opset whose changes are listed in changes.hpp.
constexpr int newest_reviewed_opset = 27;

/// The IR version that was released with an opset.
inline int ir_version_for(int opset) {
  // The first opset of IR 4, IR 5 and so on.
  constexpr std::array<int, 10> first_opsets{9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  const auto later = std::upper_bound(first_opsets.begin(), first_opsets.end(), opset);
  return 3 + static_cast<int>(later - first_opsets.begin());
}

/// Whether a function has a node whose rewrite would differ from call to call. Then the functions
/// must be inlined, and the types inferred again, before `raise_opset`.
bool must_inline_to_raise(graph_index& index, int target);

/// Raises the model and its functions to `target`, and the IR version to match. A model that is
/// there already is left alone. Throws, naming the node, where no equivalent exists.
void raise_opset(graph_index& index, int target);

} // namespace fewbits::rewriter::detail
