// Editing a model.
#pragma once

#include <fewbits/onnx/handles.hpp>
#include <fewbits/onnx/inspect.hpp>
#include <fewbits/onnx/tensors.hpp>

#include <onnx/defs/attr_proto_util.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {
class graph_index;
class node_levels;
} // namespace detail

/// How many of each kind of part `editor::prune` removed.
struct prune_report {
  std::size_t nodes = 0;
  std::size_t initializers = 0;
  std::size_t inputs = 0;
  std::size_t functions = 0;
  std::size_t annotations = 0; ///< Those that contradicted the graph, or described nothing.
};

/// A node to add. `onnx::MakeAttribute` makes attributes, subgraphs included.
struct node_spec {
  std::string op_type;
  std::vector<value_ref> inputs{}; ///< An empty handle omits its slot.
  std::vector<onnx::AttributeProto> attributes{};
  /// The names of its outputs; "" omits a slot. With none, it has one output, under a fresh name.
  std::vector<std::string> outputs{};
  std::string name{}; ///< If empty, it gets a fresh one.
  std::string domain{};
};

/// Edits a model of any size; weights are read only when they are asked for.
///
/// An edit that would leave a value undefined, defined twice, out of sight or depending on itself
/// throws `error`, names the node, and changes nothing. Types and schemas are checked by `result`,
/// so that a change may take several steps.
class editor {
public:
  /// Throws `error` if the model has one of those faults already, or has training graphs.
  explicit editor(model source);
  editor(const editor&) = delete;
  editor& operator=(const editor&) = delete;
  editor(editor&&) = delete;
  editor& operator=(editor&&) = delete;
  ~editor();

  /// The model as it now is, sorted and checked. Annotations that the edits have made wrong are
  /// dropped, and outputs take their new types. Editing may go on afterwards.
  [[nodiscard]] model result();

  /// What the last call of `result` found that is worth a warning.
  [[nodiscard]] const std::vector<finding>& warnings() const { return warnings_; }

  // Finding things

  [[nodiscard]] graph_ref graph();
  /// Every node, or those of one operator type, in subgraphs and functions too.
  [[nodiscard]] std::vector<node_ref> nodes(std::string_view op_type = {});
  /// The first node of this name, or an empty handle.
  [[nodiscard]] node_ref find_node(const std::string& name);
  /// The same, but it throws `error` if there is none. A node also answers to the name of a value
  /// that it makes in the main graph, since many have no name of their own.
  [[nodiscard]] node_ref node(const std::string& name);
  /// A value of the main graph. Throws `error` if there is none; `graph_ref::find_value` does not.
  [[nodiscard]] value_ref value(const std::string& name);

  /// A dense initializer or the tensor of a Constant node, with its data read in.
  [[nodiscard]] onnx::TensorProto tensor(value_ref stored);
  /// The same, as `to_vector` gives it.
  template <class T>
  [[nodiscard]] std::vector<T> values(value_ref stored) {
    return to_vector<T>(tensor(stored));
  }

  // Nodes

  /// Adds a node to a graph, or by default to the main one.
  node_ref add_node(const node_spec& spec, graph_ref where = {});
  /// Removes a node whose outputs nothing uses.
  void remove_node(node_ref node);
  /// Removes a node, and gives the users of its first output one of its inputs instead: by
  /// default, the first that is not stored in the model.
  void bypass_node(node_ref node, std::optional<std::size_t> input_slot = std::nullopt);
  /// Makes a node read a value at a slot, or nothing if the handle is empty.
  void set_input(node_ref node, std::size_t slot, value_ref value);
  /// Gives `to` to every user of `from`, except the node that makes `to`. An output of the graph
  /// keeps its name, which passes to `to` or, where that cannot be renamed, to an Identity of it.
  void replace_uses(value_ref from, value_ref to);
  void rename(node_ref node, const std::string& name);

  /// Adds or replaces an attribute. A subgraph is edited through its own handle instead.
  void set_attribute(node_ref node, onnx::AttributeProto attribute);
  template <class T>
  void set_attribute(node_ref node, const std::string& name, T value) {
    using stored = std::conditional_t<std::is_same_v<T, const char*>, std::string, T>;
    set_attribute(node, onnx::MakeAttribute(name, stored(std::move(value))));
  }
  void remove_attribute(node_ref node, const std::string& name);

  // Values

  /// Adds a tensor, such as `make_tensor` gives. The IR version rises if it has to.
  value_ref add_initializer(const std::string& name, onnx::TensorProto tensor,
                            graph_ref where = {});
  /// Gives new contents to an initializer or a Constant node, or a default to an input.
  void replace_initializer(value_ref value, onnx::TensorProto tensor);
  /// Removes an initializer that nothing uses, or takes its default from an input.
  void remove_initializer(value_ref value);

  /// Adds an input to the main graph. `type` is such as `onnx::TensorProto::FLOAT`.
  value_ref add_input(const std::string& name, int type, const std::vector<dimension>& shape);
  /// Makes a value of the main graph its last input, in place of the node or the tensor that gave
  /// it. `prune` removes what only it needed.
  void add_input(value_ref value);
  /// Removes an input that nothing uses, or makes a constant of one that has a default.
  void remove_input(value_ref input);
  /// Makes a value of the main graph its last output, unless it is an output already.
  void add_output(value_ref value);
  /// The value stays, and `prune` removes what only it needed.
  void remove_output(value_ref output);
  /// Renames any value, be it an input or an output.
  void rename(value_ref value, const std::string& name);

  /// Fixes or frees one axis of an input. `result` then infers the shapes afresh.
  void set_dimension(value_ref input, std::size_t axis, const dimension& size);
  /// The same for every dimension of this name.
  void set_dimension(const std::string& name, const dimension& size);
  /// The same for the first axis of the first input, and for the axis of each other input that
  /// goes with it. Constants that give a Reshape or a Resize the old size are replaced, for which
  /// functions may be inlined. Throws, and names the node, if the new size would fail at one.
  void set_batch_size(const dimension& size);

  // The whole model

  /// Imports a domain, or changes the version of one that no standard node is in.
  void import_opset(const std::string& domain, int version);
  /// Raises the default domain's opset without changing any result. It may inline functions.
  /// Throws `error`, changing nothing, where a node has no equivalent.
  void raise_opset(int version);
  /// Puts each node after those that it reads from, moving as few as it can.
  void sort();
  /// Removes the nodes, initializers and functions that no output needs, and stale annotations.
  prune_report prune(bool unused_inputs = false);
  /// Infers every type and shape from the inputs alone, and writes them into the model.
  void infer_shapes();

private:
  detail::graph_node& own(node_ref node);
  detail::graph_value& own(value_ref value);
  detail::graph_scope& own(graph_ref graph);
  detail::graph_value& own_input(value_ref input);

  void require_known_operator(const onnx::NodeProto& proto, const detail::graph_scope& scope);
  void require_readable(const detail::graph_value& value, detail::graph_node& reader);
  void require_editable_attribute(const detail::graph_node& node, const std::string& name);
  void pass_output(detail::graph_value& from, detail::graph_value& to);
  void take_in(onnx::TensorProto& tensor);
  void change(onnx::TensorShapeProto::Dimension& dim, const dimension& size);
  void note_new_nodes();
  void update_types();
  void note_reshapes();
  void warn_of_limits();

  model model_;
  std::unique_ptr<detail::graph_index> index_;
  std::unique_ptr<detail::node_levels> levels_;
  std::unordered_map<std::string, std::vector<detail::graph_node*>> nodes_by_name_;
  std::size_t nodes_noted_ = 0;
  std::size_t orphans_dropped_ = 0;
  bool types_are_stale_ = true;
  bool shapes_were_changed_ = false;
  std::set<std::int64_t> old_sizes_;
  /// The shape of each Reshape's input before the first `set_dimension`, in the order of the nodes.
  std::optional<std::vector<std::pair<const detail::graph_node*, onnx::TensorShapeProto>>>
      reshapes_;
  std::vector<finding> lasting_warnings_; // those that the result no longer shows
  std::vector<finding> warnings_;
};

} // namespace fewbits::rewriter
