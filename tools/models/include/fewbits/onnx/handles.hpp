// Handles to the graphs, nodes and values of a model that is being edited.
//
// A handle is as cheap as a pointer. It stays valid across every edit, for as long as its editor
// lives. One that is empty, or whose part has been removed, is false, and using it throws `error`.
#pragma once

#include <fewbits/models/error.hpp>

#include <onnx/onnx_pb.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace fewbits::rewriter {

class editor;
class graph_ref;
class node_ref;

namespace detail {

struct graph_node;
struct graph_scope;
struct graph_value;

template <class Part>
class handle {
public:
  handle() = default;
  explicit handle(Part* part) : part_(part) {}

  explicit operator bool() const;
  friend bool operator==(handle a, handle b) { return a.part_ == b.part_; }
  friend bool operator!=(handle a, handle b) { return a.part_ != b.part_; }

protected:
  [[nodiscard]] Part& part() const;

private:
  friend rewriter::editor;
  Part* part_ = nullptr;
};

} // namespace detail

/// An input, an initializer or an output of a node.
class value_ref : public detail::handle<detail::graph_value> {
public:
  using handle::handle;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] graph_ref graph() const;
  /// Empty for an input or an initializer.
  [[nodiscard]] node_ref producer() const;
  /// The nodes that read it, in subgraphs too, each once and in no particular order.
  [[nodiscard]] std::vector<node_ref> consumers() const;

  [[nodiscard]] bool is_input() const;
  [[nodiscard]] bool is_output() const;
  /// Whether the model stores it, as an initializer or in a Constant node.
  [[nodiscard]] bool is_stored() const;

  /// Its type and shape as they were last inferred, and empty if they are unknown.
  [[nodiscard]] const onnx::TypeProto& type() const;
};

/// One use of an operator.
class node_ref : public detail::handle<detail::graph_node> {
public:
  using handle::handle;

  [[nodiscard]] const onnx::NodeProto& proto() const;
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const std::string& op_type() const;
  [[nodiscard]] graph_ref graph() const;
  [[nodiscard]] std::vector<graph_ref> subgraphs() const;

  /// A slot that is omitted, or past the last, gives an empty handle.
  [[nodiscard]] value_ref input(std::size_t slot = 0) const;
  [[nodiscard]] value_ref output(std::size_t slot = 0) const;
  [[nodiscard]] std::vector<value_ref> inputs() const;
  [[nodiscard]] std::vector<value_ref> outputs() const;

  /// Its neighbours in its own graph. A node reads whatever its subgraphs read.
  [[nodiscard]] std::vector<node_ref> predecessors() const;
  [[nodiscard]] std::vector<node_ref> successors() const;

  /// An attribute, if the node sets it. `T` is std::int64_t, float, std::string or a std::vector
  /// of one of them; `proto` has the other kinds. Throws `error` if it has another type.
  template <class T>
  [[nodiscard]] std::optional<T> attribute(std::string_view name) const {
    using kind = onnx::AttributeProto;
    if (!has_attribute(name)) return std::nullopt;
    const auto as = [&](kind::AttributeType type) -> const kind& { return attribute(name, type); };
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

private:
  [[nodiscard]] bool has_attribute(std::string_view name) const;
  [[nodiscard]] const onnx::AttributeProto&
  attribute(std::string_view name, onnx::AttributeProto::AttributeType type) const;
};

/// The main graph, a subgraph or a function.
class graph_ref : public detail::handle<detail::graph_scope> {
public:
  using handle::handle;

  /// The node whose subgraph it is; empty for the main graph and for a function.
  [[nodiscard]] node_ref owner() const;

  /// Its own nodes. New ones come last until the editor sorts them.
  [[nodiscard]] std::vector<node_ref> nodes() const;

  [[nodiscard]] std::vector<value_ref> inputs() const;

  [[nodiscard]] std::vector<value_ref> outputs() const;

  /// The value that a name means here, which may belong to an enclosing graph; else empty.
  [[nodiscard]] value_ref find_value(std::string_view name) const;
};

} // namespace fewbits::rewriter
