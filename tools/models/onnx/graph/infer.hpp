// Gives every value its type, and its shape where that follows from the inputs.
//
// The rules are the onnx library's, one schema at a time. Its own driver is not used, because
// that needs sorted nodes, trusts stale annotations, stops at the first fault and gives up after
// an operator that it does not know.
#pragma once

#include "../base/limits.hpp"
#include "constants.hpp"
#include "functions.hpp"
#include "loop_state.hpp"
#include "node_context.hpp"
#include "schemas.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Whether to work out the values that a graph computes from shapes, as in Shape -> Gather ->
/// Concat, and the shapes that come out of a Loop.
enum class computed_shapes { ignore, follow };

class type_inference {
public:
  /// `after_node` sees each node once it is typed, and may change the types of its outputs.
  type_inference(graph_index& index, computed_shapes shapes,
                 std::function<void(graph_node&)> after_node = {})
      : index_(index), shapes_(shapes), after_node_(std::move(after_node)) {}

  /// Fills in the types, and returns the nodes that break their schemas. Within a function, the
  /// types are those of its last call.
  std::vector<finding> run() && {
    call_expansion::require_bounded(index_);
    infer(index_.main(), {}, {});
    for (const graph_node* node : index_.nodes()) {
      const bool was_reached = node->id < reached_.size() && reached_[node->id];
      if (!was_reached) static_cast<void>(verified_schema(*node));
    }
    return std::move(findings_);
  }

private:
  using type_list = node_context::type_list;
  using bindings = std::map<std::string, const graph_value*>; // by type parameter

  void report(const graph_node& node, const char* code, const std::string& problem,
              std::string advice, severity level = severity::error) {
    if (!reported_.insert(&node).second) return;
    findings_.push_back({level, code, text(describe(node), ": ", problem), std::move(advice)});
  }

  /// Types a scope, given the types of its inputs as far as they are known.
  type_list infer(graph_scope& scope, const type_list& given, const bound_attributes& bound) {
    for (const auto& entry : scope.values) entry.second->type = type_at_entry(*entry.second);
    for (std::size_t slot = 0; slot < std::min(given.size(), scope.inputs.size()); ++slot) {
      if (given[slot] != nullptr && is_known(*given[slot])) pass(*given[slot], *scope.inputs[slot]);
    }
    std::map<const graph_value*, const onnx::TypeProto*> declared;
    for (std::size_t slot = 0; scope.graph != nullptr && slot < scope.outputs.size(); ++slot) {
      declared[scope.outputs[slot]] = &scope.graph->output(static_cast<int>(slot)).type();
    }
    for (graph_node* node : sorted_nodes(scope).nodes) {
      infer(*node, bound);
      // Where inference has nothing to say, the model's word is taken for the type alone.
      for (graph_value* output : node->outputs) {
        if (output == nullptr || is_known(output->type)) continue;
        if (output->annotation != nullptr) output->type = without_shape(output->annotation->type());
        if (declared.count(output) != 0) output->type = without_shape(*declared[output]);
      }
      if (after_node_) after_node_(*node);
    }
    type_list results;
    for (const graph_value* output : scope.outputs) results.push_back(&output->type);
    return results;
  }

  [[nodiscard]] onnx::TypeProto type_at_entry(const graph_value& value) const {
    if (value.input_info != nullptr && is_true_input(index_, value)) {
      const onnx::TypeProto& type = value.input_info->type();
      return value.scope->is_main() ? with_free_negative_dims(type) : without_shape(type);
    }
    if (value.initializer != nullptr) return type_of(*value.initializer);
    if (value.sparse_initializer == nullptr) return {};
    // Operators see a sparse initializer as dense.
    const auto& sparse = *value.sparse_initializer;
    const integers dims(sparse.dims().begin(), sparse.dims().end());
    return with_free_negative_dims(type_of(empty_tensor(sparse.values().data_type(), dims)));
  }

  /// Some exporters write -1 for a free dimension, and runtimes read it so.
  static onnx::TypeProto with_free_negative_dims(onnx::TypeProto type) {
    if (!type.tensor_type().has_shape()) return type;
    auto& dims = *type.mutable_tensor_type()->mutable_shape()->mutable_dim();
    for (auto& dim : dims) {
      if (dim.dim_value() < 0) dim.clear_dim_value();
    }
    if (static_cast<std::uint64_t>(dims.size()) > limits::rank) return without_shape(type);
    return type;
  }

  /// Gives an input of a subgraph or a function the type that it is called with.
  void pass(const onnx::TypeProto& type, graph_value& input) {
    if (input.scope->owner != nullptr && input.element_type() != 0 &&
        input.element_type() != type.tensor_type().elem_type()) {
      report(*input.scope->owner, "type-mismatch",
             text("its subgraph takes ", quote(input.name), " as ", type_name(input.type),
                  ", but is given ", type_name(type)),
             "Give both the same type.");
    }
    input.type = type;
  }

  void infer(graph_node& node, const bound_attributes& bound) {
    reached_.resize(index_.node_count());
    reached_[node.id] = true;
    node_context context(
        index_, node, bound, lists_,
        [&](graph_scope& body, const type_list& given) { return infer(body, given, bound); });
    const onnx::OpSchema* schema = verified_schema(node);
    // This comes first, so that the schema's rule has the last word on the types in the body.
    const auto states = schema != nullptr ? loop_states(node) : std::vector<onnx::TypeProto>();
    if (schema != nullptr) infer_by_schema(node, *schema, context);
    for (std::size_t slot = 0; slot < states.size(); ++slot) {
      if (node.output(slot) != nullptr && states[slot].tensor_type().has_shape()) {
        node.output(slot)->type = states[slot];
      }
    }
    context.visit_remaining_bodies();
    if (node.callee != nullptr) {
      infer_call(node, bound);
    } else if (schema == nullptr && node.has(trait::uniform)) {
      infer_uniform(node);
    }
  }

  /// The types of a Loop's final state, found by trials that report nothing. Only the main graph's
  /// loops are tried, or the trials would multiply with each level of nesting.
  std::vector<onnx::TypeProto> loop_states(const graph_node& node) {
    if (shapes_ != computed_shapes::follow || !node.is(op::Loop) || !node.scope->is_main() ||
        node.bodies.size() != 1) {
      return {};
    }
    return lasting_state_types(node, [this](graph_scope& body, const type_list& given) {
      return type_inference(index_, shapes_).infer(body, given, {});
    });
  }

  /// The node's schema, if it has one and has the inputs, outputs and attributes that it asks for.
  const onnx::OpSchema* verified_schema(const graph_node& node) {
    const onnx::OpSchema* schema = schema_of(node);
    if (schema == nullptr) return nullptr;
    // Version 18 was deprecated after the fact, and runtimes still have it.
    if (schema->Deprecated() && node.is(op::GroupNormalization)) return schema;
    try {
      schema->Verify(*node.proto);
      return schema;
    } catch (const std::runtime_error& problem) {
      report(node, "schema", sentence(problem), "Export the model again, or at another opset.");
      return nullptr;
    }
  }

  void infer_by_schema(graph_node& node, const onnx::OpSchema& schema, node_context& context) {
    bindings bound;
    bool sound = check_types(node, schema, &onnx::OpSchema::inputs, node.inputs, bound);
    // The output of an unknown operator has the type of the operands that it meets.
    fill_types(schema.inputs(), node.inputs, bound);
    sound = sound && std::all_of(node.inputs.begin(), node.inputs.end(), [](const auto* input) {
              return input == nullptr || is_known(input->type);
            });
    if (sound && schema.has_type_and_shape_inference_function()) apply_rule(node, schema, context);
    if (node.is(op::Cast) && node.output(0) != nullptr && !is_known(node.output(0)->type)) {
      const auto* to = context.getAttribute("to");
      if (to != nullptr && is_known_type(to->i())) set_element(*node.output(0), to->i());
    }
    if (sound) check_types(node, schema, &onnx::OpSchema::outputs, node.outputs, bound);
    fill_types(schema.outputs(), node.outputs, bound);
  }

  void apply_rule(graph_node& node, const onnx::OpSchema& schema, node_context& context) {
    try {
      context.require_sane_operands();
      schema.GetTypeAndShapeInferenceFunction()(context);
    } catch (const error&) {
      throw;
    } catch (const std::exception& problem) {
      if (!context.knows_enough()) return;
      // The library throws one class for both kinds, and only this tag tells them apart.
      const bool is_type = std::string_view(problem.what()).find("[TypeInferenceError]") == 0;
      // A subgraph with impossible shapes may be a branch that is never taken.
      report(node, is_type ? "type-mismatch" : "shape-mismatch", sentence(problem),
             "Check the node's inputs, and export the model again.",
             is_type || node.scope->is_main() ? severity::error : severity::warning);
      return;
    }
    for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
      if (node.outputs[slot] == nullptr) continue;
      node.outputs[slot]->type = with_free_negative_dims(std::move(*context.getOutputType(slot)));
    }
    if (shapes_ == computed_shapes::follow) shape_arithmetic::follow(index_, node, context, lists_);
  }

  /// `&OpSchema::inputs` or `&OpSchema::outputs`.
  using side = const std::vector<formal_parameter>& (onnx::OpSchema::*)() const;

  /// Checks known types against the schema's constraints, and notes what each parameter is.
  bool check_types(const graph_node& node, const onnx::OpSchema& schema, side formals,
                   const value_list& values, bindings& bound) {
    for (std::size_t slot = 0; slot < values.size(); ++slot) {
      const formal_parameter* formal = parameter_at((schema.*formals)(), slot);
      if (values[slot] == nullptr || formal == nullptr) continue;
      const graph_value& value = *values[slot];
      const std::string type = type_name(value.type);
      if (type.empty()) continue;
      if (!allows(*formal, type)) {
        report_forbidden(node, formals, slot, value);
        return false;
      }
      if (!formal->GetIsHomogeneous()) continue;
      const graph_value& first = *bound.emplace(formal->GetTypeStr(), &value).first->second;
      if (&first != &value && type_name(first.type) != type) {
        report(node, "type-mismatch",
               text(quote(first.name), " is ", type_name(first.type), " and ", quote(value.name),
                    " is ", type, ", but they must have one type"),
               "Cast one of them.");
        return false;
      }
    }
    return true;
  }

  void report_forbidden(const graph_node& node, side formals, std::size_t slot,
                        const graph_value& value) {
    const int opset = node.scope->opset(node.proto->domain());
    const std::string type = type_name(value.type);
    std::string advice = "Cast it to a type that the operator takes.";
    for (int later = newest_opset(node.proto->domain()); later > opset; --later) {
      const auto* formal = parameter_at((schema_at(*node.proto, later)->*formals)(), slot);
      if (formal != nullptr && allows(*formal, type)) advice = text("It needs opset ", later, ".");
    }
    report(node, "type-not-allowed",
           text(quote(value.name), " is ", type, ", which opset ", opset, " does not allow there"),
           advice);
  }

  /// Types the values that have no type, as far as the constraints alone decide it.
  static void fill_types(const std::vector<formal_parameter>& formals, const value_list& values,
                         const bindings& bound) {
    for (std::size_t slot = 0; slot < values.size(); ++slot) {
      const formal_parameter* formal = parameter_at(formals, slot);
      if (values[slot] == nullptr || formal == nullptr || is_known(values[slot]->type)) continue;
      const auto found = bound.find(formal->GetTypeStr());
      if (found != bound.end() && formal->GetIsHomogeneous()) {
        values[slot]->type = without_shape(found->second->type);
      } else if (formal->GetTypes().size() == 1) {
        for (int code = 1; is_known_type(code); ++code) {
          if (allows(*formal, tensor_type_name(code))) set_element(*values[slot], code);
        }
      }
    }
  }

  void infer_call(graph_node& call, const bound_attributes& outer) {
    const graph_scope& callee = *call.callee;
    if (call.inputs.size() > callee.inputs.size() || call.outputs.size() > callee.outputs.size()) {
      report(call, "schema", "it has more inputs or outputs than the function that it calls",
             "Export the model again.");
      return;
    }
    type_list given;
    for (const graph_value* input : call.inputs) {
      given.push_back(input != nullptr ? &input->type : nullptr);
    }
    const type_list results = infer(*call.callee, given, bind_attributes(call, outer));
    for (std::size_t slot = 0; slot < call.outputs.size(); ++slot) {
      if (call.outputs[slot] != nullptr) call.outputs[slot]->type = *results[slot];
    }
  }

  static void infer_uniform(graph_node& node) {
    const auto data = std::find_if(node.inputs.begin(), node.inputs.end(), [](const auto* input) {
      return input != nullptr && is_wide_float(input->element_type());
    });
    for (std::size_t slot = 0; data != node.inputs.end() && slot < node.outputs.size(); ++slot) {
      if (node.outputs[slot] == nullptr) continue;
      const int fixed = fixed_output_type(node, slot);
      set_element(*node.outputs[slot], fixed != 0 ? fixed : (*data)->element_type());
    }
  }

  static void set_element(graph_value& value, std::int64_t code) {
    value.type.mutable_tensor_type()->set_elem_type(static_cast<int>(code));
  }

  /// The onnx library's message, without its tag and its closing full stop.
  static std::string sentence(const std::exception& problem) {
    std::string_view words = problem.what();
    constexpr std::string_view end_of_tag = "Error] ";
    constexpr std::size_t longest = 500;
    const auto tag = words.find(end_of_tag);
    if (tag != std::string_view::npos) words.remove_prefix(tag + end_of_tag.size());
    return std::string(words.substr(0, std::min(words.find_last_not_of(". \n") + 1, longest)));
  }

  graph_index& index_;
  computed_shapes shapes_;
  std::function<void(graph_node&)> after_node_;
  known_lists lists_;
  std::vector<finding> findings_;
  std::set<const graph_node*> reported_;
  std::vector<bool> reached_;
};

/// Infers every type afresh, and returns the nodes that break their schemas.
std::vector<finding> infer_types(graph_index& index);

/// The same, with the shapes that the graph computes from other shapes as well.
void infer_shapes(graph_index& index);

/// Inlines a model's functions, whose types may differ from call to call, and infers the types.
void inline_and_infer(graph_index& index);

} // namespace fewbits::rewriter::detail
