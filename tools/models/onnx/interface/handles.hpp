// Handles to the graphs, nodes and values of a model that is being edited.
//
// A handle is as cheap as a pointer. It stays valid across every edit, for as long as its editor
// lives. One that is empty, or whose part has been removed, is false, and using it throws `error`.
#pragma once

#include "../graph/parts.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter {

class editor;
class graph_ref;
class node_ref;

namespace detail {

template <class Part>
class handle {
public:
  handle() = default;
  explicit handle(Part* part) : part_(part) {}

  explicit operator bool() const { return part_ != nullptr && !part_->removed; }
  friend bool operator==(handle a, handle b) { return a.part_ == b.part_; }
  friend bool operator!=(handle a, handle b) { return a.part_ != b.part_; }

protected:
  [[nodiscard]] Part& part() const {
    if (*this) return *part_;
    fail("edit",
         part_ == nullptr ? "a handle is empty" : "a handle is to something that was removed",
         "Test the handle before you use it.");
  }

private:
  friend rewriter::editor;
  Part* part_ = nullptr;
};

template <class Handle, class Part>
std::vector<Handle> handles_to(const std::vector<Part*>& parts) {
  return std::vector<Handle>(parts.begin(), parts.end());
}

/// Handles to what is still there, each once.
template <class Handle, class Part>
std::vector<Handle> distinct_handles_to(const std::vector<Part*>& parts) {
  std::unordered_set<const Part*> seen;
  std::vector<Handle> handles;
  for (Part* part : parts) {
    if (part != nullptr && !part->removed && seen.insert(part).second) handles.emplace_back(part);
  }
  return handles;
}

/// The nodes of a node's own scope that read its outputs, themselves or in their subgraphs.
inline std::vector<graph_node*> readers_of(const graph_node& node) {
  std::vector<graph_node*> readers;
  for (const graph_value* output : node.outputs) {
    if (output == nullptr) continue;
    for (const use& reader : output->uses) readers.push_back(ancestor_in(*node.scope, reader.node));
    for (const graph_scope* scope : output->output_of) {
      if (scope != node.scope) readers.push_back(ancestor_in(*node.scope, scope->owner));
    }
  }
  return readers;
}

} // namespace detail

/// An input, an initializer or an output of a node.
class value_ref : public detail::handle<detail::graph_value> {
public:
  using handle::handle;

  [[nodiscard]] const std::string& name() const { return part().name; }
  [[nodiscard]] graph_ref graph() const;
  /// Empty for an input or an initializer.
  [[nodiscard]] node_ref producer() const;
  /// The nodes that read it, in subgraphs too, each once and in no particular order.
  [[nodiscard]] std::vector<node_ref> consumers() const;

  [[nodiscard]] bool is_input() const { return part().is_input; }
  [[nodiscard]] bool is_output() const { return part().is_output(); }
  /// Whether the model stores it, as an initializer or in a Constant node.
  [[nodiscard]] bool is_stored() const { return part().is_stored(); }

  /// Its type and shape as they were last inferred, and empty if they are unknown.
  [[nodiscard]] const onnx::TypeProto& type() const { return part().type; }
};

/// One use of an operator.
class node_ref : public detail::handle<detail::graph_node> {
public:
  using handle::handle;

  [[nodiscard]] const onnx::NodeProto& proto() const { return *part().proto; }
  [[nodiscard]] const std::string& name() const { return proto().name(); }
  [[nodiscard]] const std::string& op_type() const { return proto().op_type(); }
  [[nodiscard]] graph_ref graph() const;
  [[nodiscard]] std::vector<graph_ref> subgraphs() const;

  /// A slot that is omitted, or past the last, gives an empty handle.
  [[nodiscard]] value_ref input(std::size_t slot = 0) const {
    return value_ref(part().input(slot));
  }
  [[nodiscard]] value_ref output(std::size_t slot = 0) const {
    return value_ref(part().output(slot));
  }
  [[nodiscard]] std::vector<value_ref> inputs() const {
    return detail::handles_to<value_ref>(part().inputs);
  }
  [[nodiscard]] std::vector<value_ref> outputs() const {
    return detail::handles_to<value_ref>(part().outputs);
  }

  /// Its neighbours in its own graph. A node reads whatever its subgraphs read.
  [[nodiscard]] std::vector<node_ref> predecessors() const {
    std::vector<detail::graph_node*> producers;
    detail::for_each_operand(part(), [&](const detail::graph_value& operand) {
      if (operand.scope == part().scope) producers.push_back(operand.producer);
    });
    return detail::distinct_handles_to<node_ref>(producers);
  }
  [[nodiscard]] std::vector<node_ref> successors() const {
    return detail::distinct_handles_to<node_ref>(detail::readers_of(part()));
  }

  /// An attribute, if the node sets it. `T` is std::int64_t, float, std::string or a std::vector
  /// of one of them; `proto` has the other kinds. Throws `error` if it has another type.
  template <class T>
  [[nodiscard]] std::optional<T> attribute(std::string_view name) const {
    using kind = onnx::AttributeProto;
    const kind* const found = detail::find_attribute(proto(), name);
    if (found == nullptr) return std::nullopt;
    const auto as = [&](kind::AttributeType type) -> const kind& {
      if (found->type() == type && found->ref_attr_name().empty()) return *found;
      detail::fail("edit",
                   detail::text("attribute ", detail::quote(name), " of ", describe(part()),
                                " is not a plain ", kind::AttributeType_Name(type)),
                   "Ask for its own type.");
    };
    const auto copy = [](const auto& list) { return T(list.begin(), list.end()); };
    if constexpr (std::is_same_v<T, std::int64_t>) {
      return as(kind::INT).i();
    } else if constexpr (std::is_same_v<T, float>) {
      return as(kind::FLOAT).f();
    } else if constexpr (std::is_same_v<T, std::string>) {
      return as(kind::STRING).s();
    } else if constexpr (std::is_same_v<T, std::vector<std::int64_t>>) {
      return copy(as(kind::INTS).ints());
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      return copy(as(kind::FLOATS).floats());
    } else {
      static_assert(std::is_same_v<T, std::vector<std::string>>,
                    "fewbits: ask for std::int64_t, float, std::string or a vector of one of them");
      return copy(as(kind::STRINGS).strings());
    }
  }
};

/// The main graph, a subgraph or a function.
class graph_ref : public detail::handle<detail::graph_scope> {
public:
  using handle::handle;

  /// The node whose subgraph it is; empty for the main graph and for a function.
  [[nodiscard]] node_ref owner() const { return node_ref(part().owner); }

  /// Its own nodes. New ones come last until the editor sorts them.
  [[nodiscard]] std::vector<node_ref> nodes() const {
    return detail::distinct_handles_to<node_ref>(part().nodes);
  }

  [[nodiscard]] std::vector<value_ref> inputs() const {
    std::vector<value_ref> present;
    for (detail::graph_value* input : part().inputs) {
      if (input->is_input) present.emplace_back(input);
    }
    return present;
  }

  [[nodiscard]] std::vector<value_ref> outputs() const {
    return detail::handles_to<value_ref>(part().outputs);
  }

  /// The value that a name means here, which may belong to an enclosing graph; else empty.
  [[nodiscard]] value_ref find_value(std::string_view name) const {
    return value_ref(part().find(name));
  }
};

inline graph_ref value_ref::graph() const { return graph_ref(part().scope); }
inline node_ref value_ref::producer() const { return node_ref(part().producer); }

inline std::vector<node_ref> value_ref::consumers() const {
  std::vector<detail::graph_node*> readers;
  readers.reserve(part().uses.size());
  for (const detail::use& reader : part().uses) readers.push_back(reader.node);
  return detail::distinct_handles_to<node_ref>(readers);
}

inline graph_ref node_ref::graph() const { return graph_ref(part().scope); }

inline std::vector<graph_ref> node_ref::subgraphs() const {
  return detail::handles_to<graph_ref>(part().bodies);
}

} // namespace fewbits::rewriter
