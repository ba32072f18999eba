// Where an ONNX model may be saved.
#pragma once

#include "../../files/places.hpp"
#include "load.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

namespace fewbits::rewriter::detail {

/// What converting a model never changes, and editing it seldom: its producer, and the names of its
/// outputs and of the inputs that it must be given.
inline auto identity_of(const onnx::ModelProto& skeleton) {
  const onnx::GraphProto& graph = skeleton.graph();
  std::set<std::string> inputs, outputs;
  for (const auto& input : graph.input()) inputs.insert(input.name());
  for (const auto& stored : graph.initializer()) inputs.erase(stored.name());
  for (const auto& output : graph.output()) outputs.insert(output.name());
  return std::tuple(skeleton.producer_name(), inputs, outputs);
}

/// Whether a weight has one name, type and shape in two models, and other values. Converting leaves
/// those, unless it changes the type.
inline bool has_other_weights(const model& ours, const model& theirs) {
  std::map<std::string_view, const onnx::TensorProto*> by_name;
  for (const auto& next : ours.skeleton.graph().initializer()) by_name.emplace(next.name(), &next);
  const auto start_of = [](const model& owner, const onnx::TensorProto& tensor) {
    constexpr std::uint64_t enough = 4096;
    const payload bytes = owner.payloads->values_of(tensor);
    return part_of(bytes, 0, std::min(bytes.size, enough)).read_all();
  };
  const auto& stored = theirs.skeleton.graph().initializer();
  return std::any_of(stored.begin(), stored.end(), [&](const onnx::TensorProto& next) {
    const auto found = by_name.find(next.name());
    return found != by_name.end() && element(next.data_type()).number &&
           found->second->data_type() == next.data_type() &&
           std::equal(next.dims().begin(), next.dims().end(), found->second->dims().begin(),
                      found->second->dims().end()) &&
           start_of(ours, *found->second) != start_of(theirs, next);
  });
}

/// Fails unless a model may be put at this path.
inline file_place place_for_model(const model& source, const fs::path& path) {
  file_place place = place_for_file(file_kinds::onnx, path, *source.origin);
  if (!replaces_a_neighbour(place, *source.origin)) return place;
  const char* difference = nullptr;
  try {
    const model old = load(path), input = load(source.origin->path);
    const auto identity = identity_of(old.skeleton);
    if (identity != identity_of(source.skeleton) && identity != identity_of(input.skeleton)) {
      difference = "other inputs, other outputs or another producer";
    } else if (has_other_weights(input, old)) {
      difference = "other weights";
    }
  } catch (const error&) {
    return place; // it is damaged
  }
  if (difference != nullptr) refuse_other_model(path, difference);
  return place;
}

} // namespace fewbits::rewriter::detail
