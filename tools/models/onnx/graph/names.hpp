// Names: handing out fresh ones, and writing a value's new one into the skeleton.
#pragma once

#include "parts.hpp"

#include <algorithm>
#include <cstddef>
#include <string>
#include <unordered_map>
#include <unordered_set>

namespace fewbits::rewriter::detail {

/// Every name that the nodes and values of a model have had.
class name_pool {
public:
  void reserve(std::size_t count) { names_.reserve(count); }
  void add(const std::string& name) { names_.insert(name); }
  [[nodiscard]] bool has(const std::string& name) const { return names_.count(name) != 0; }

  /// Adds and returns the first of `stem`, `stem_1`, `stem_2` and so on that is not there yet.
  std::string fresh(const std::string& stem) {
    if (!stem.empty() && names_.insert(stem).second) return stem;
    std::size_t& suffix = last_suffix_[stem];
    while (true) {
      std::string name = text(stem, "_", ++suffix);
      if (names_.insert(name).second) return name;
    }
  }

private:
  std::unordered_set<std::string> names_;
  std::unordered_map<std::string, std::size_t> last_suffix_; // by stem
};

inline void write_output_names(const graph_scope& scope) {
  for (std::size_t slot = 0; slot < scope.outputs.size(); ++slot) {
    const std::string& name = scope.outputs[slot]->name;
    if (scope.graph != nullptr) {
      scope.graph->mutable_output(static_cast<int>(slot))->set_name(name);
    } else {
      scope.function->set_output(static_cast<int>(slot), name);
    }
  }
}

inline void rename_in_quantization(onnx::GraphProto& graph, const std::string& old,
                                   const std::string& name) {
  for (auto& annotation : *graph.mutable_quantization_annotation()) {
    if (annotation.tensor_name() == old) annotation.set_tensor_name(name);
    for (auto& parameter : *annotation.mutable_quant_parameter_tensor_names()) {
      if (parameter.value() == old) parameter.set_value(name);
    }
  }
}

/// Writes a value's name wherever the skeleton still has its `old` one.
inline void write_new_name(const graph_value& value, const std::string& old) {
  const std::string& name = value.name;
  if (value.initializer != nullptr) value.initializer->set_name(name);
  if (value.sparse_initializer != nullptr) {
    value.sparse_initializer->mutable_values()->set_name(name);
  }
  if (value.input_info != nullptr) value.input_info->set_name(name);
  if (value.annotation != nullptr) value.annotation->set_name(name);
  if (value.producer != nullptr) {
    value.producer->proto->set_output(static_cast<int>(value.producer_slot), name);
  }
  for (const use& reader : value.uses) {
    reader.node->proto->set_input(static_cast<int>(reader.slot), name);
  }
  for (const graph_scope* scope : value.output_of) write_output_names(*scope);
  if (value.scope->graph != nullptr) {
    rename_in_quantization(*value.scope->graph, old, name);
  } else if (value.is_input) {
    auto& inputs = *value.scope->function->mutable_input();
    std::replace(inputs.begin(), inputs.end(), old, name);
  }
}

} // namespace fewbits::rewriter::detail
