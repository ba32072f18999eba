// The shapes of the values that a Loop carries from round to round.
//
// The onnx library forgets them, since a body may change them. But if the body gives back the
// shapes that it was given, they hold after any number of rounds.
#pragma once

#include "flow.hpp"
#include "node_context.hpp"

#include <cstddef>
#include <vector>

namespace fewbits::rewriter::detail {

inline bool has_same_shape(const onnx::TypeProto& a, const onnx::TypeProto& b) {
  return a.tensor_type().has_shape() == b.tensor_type().has_shape() &&
         a.tensor_type().shape().SerializeAsString() == b.tensor_type().shape().SerializeAsString();
}

/// The type of each state of a Loop, with its first shape if no round changes that. Empty if a few
/// attempts do not settle it.
inline std::vector<onnx::TypeProto>
lasting_state_types(const graph_node& loop, const node_context::body_inference& infer_body) {
  const body_slots slots(loop);
  graph_scope& body = *loop.bodies.front();
  if (slots.states == 0 || body.inputs.size() != loop.inputs.size() ||
      body.outputs.size() < slots.first_result + slots.states) {
    return {};
  }
  std::vector<onnx::TypeProto> states(slots.states);
  node_context::type_list given(loop.inputs.size());
  given.front() = &body.inputs.front()->input_info->type(); // the round's number, as declared
  for (std::size_t state = 0; state < slots.states; ++state) {
    const std::size_t slot = slots.first_state_input + state;
    if (loop.inputs[slot] != nullptr) states[state] = loop.inputs[slot]->type;
    given[slot] = &states[state];
  }

  constexpr int most_attempts = 4;
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const node_context::type_list results = infer_body(body, given);
    bool is_settled = true;
    for (std::size_t state = 0; state < slots.states; ++state) {
      if (states[state].tensor_type().has_shape() &&
          !has_same_shape(states[state], *results[slots.first_result + state])) {
        states[state] = without_shape(states[state]);
        is_settled = false; // the others may have relied on that shape
      }
    }
    if (is_settled) return states;
  }
  return {};
}

} // namespace fewbits::rewriter::detail
