// What makes a graph invalid for any runtime.
#pragma once

#include "../graph/index.hpp"
#include "../graph/infer.hpp"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Calls `visit(code, holder)` once for each element type in the model, with a value that has it.
template <class Visit>
void for_each_element_type(graph_index& index, const Visit& visit) {
  std::set<int> seen{onnx::TensorProto::UNDEFINED};
  for (const graph_value* value : index.values()) {
    if (seen.insert(value->element_type()).second) visit(value->element_type(), *value);
  }
}

/// Whether a value cannot have its declared type, shapes aside.
inline bool types_conflict(const onnx::TypeProto& declared, const onnx::TypeProto& inferred) {
  const std::string said = type_name(declared);
  const std::string actual = type_name(inferred);
  // A subgraph may return a plain value where an optional one is declared.
  return !said.empty() && !actual.empty() && said != actual &&
         said != text("optional(", actual, ")");
}

/// Whether two tensor types have shapes that cannot both be true.
inline bool shapes_conflict(const onnx::TypeProto& a, const onnx::TypeProto& b) {
  if (!a.tensor_type().has_shape() || !b.tensor_type().has_shape()) return false;
  const auto& left = a.tensor_type().shape().dim();
  const auto& right = b.tensor_type().shape().dim();
  return !std::equal(left.begin(), left.end(), right.begin(), right.end(), [&](auto& x, auto& y) {
    return !is_fixed(x) || !is_fixed(y) || x.dim_value() == y.dim_value();
  });
}

class graph_rules {
public:
  explicit graph_rules(graph_index& index) : index_(index) {}

  /// The faults that make the index itself unreliable: cycles, and values not defined just once.
  std::vector<finding> structure() && {
    check_structure();
    return std::move(findings_);
  }

  /// Everything that is wrong. This infers the types, which passes can then use.
  std::vector<finding> all() && {
    check_structure();
    check_versions();
    check_operators();
    append(findings_, infer_types(index_));
    for (const graph_scope* scope : index_.scopes()) {
      if (scope->root->is_main()) check_declarations(*scope);
    }
    check_element_types();
    return std::move(findings_);
  }

private:
  static constexpr const char* export_again = "Export the model again.";
  static std::string infer_afresh() { return text(control::infer_shapes, " renews annotations."); }

  void reject(const char* code, std::string message, std::string advice) {
    findings_.push_back({severity::error, code, std::move(message), std::move(advice)});
  }
  void warn(const char* code, std::string message, std::string advice) {
    findings_.push_back({severity::warning, code, std::move(message), std::move(advice)});
  }

  static std::string definition_of(const graph_value& value) {
    if (value.producer != nullptr) return "by " + describe(*value.producer);
    return value.has_initializer() ? "as an initializer" : "as an input";
  }

  void check_structure() {
    for (const graph_value* value : index_.values()) {
      if (!value->is_defined() && value->is_used()) report_undefined(*value);
      if (const graph_value* outer = shadowed_by(*value)) report_redefined(*outer, *value);
    }
    for (const graph_value* value : index_.redefined()) {
      report_redefined(*value->scope->find(value->name), *value);
    }
    for (const graph_value* value : index_.repeated()) {
      warn("repeated-initializer", text("initializer ", quote(value->name), " is there twice"),
           "ONNX Runtime takes the last, and a model that fewbits writes has only that.");
    }
    for (const graph_scope* scope : index_.scopes()) check_order(*scope);
    for (const graph_node* node : index_.nodes()) {
      if (!node->bodies.empty()) check_bodies(*node);
    }
  }

  /// A known operator may hold a subgraph only where its schema has one. Passes drop and replace
  /// its other attributes freely, which would leave the index pointing at a deleted graph.
  void check_bodies(const graph_node& node) {
    const onnx::OpSchema* schema = schema_at(*node.proto, newest_opset(node.proto->domain()));
    if (schema == nullptr && !node.has(trait::nonstandard)) return;
    for (const auto& attribute : node.proto->attribute()) {
      if (!holds_graph(attribute)) continue;
      if (schema != nullptr && attribute.graphs().empty()) {
        const auto formal = schema->attributes().find(attribute.name());
        if (formal != schema->attributes().end() &&
            formal->second.type == onnx::AttributeProto::GRAPH) {
          continue;
        }
      }
      reject(
          "schema",
          text(describe(node), ": attribute ", quote(attribute.name()), " cannot hold a subgraph"),
          export_again);
    }
  }

  void report_undefined(const graph_value& value) {
    const std::string user = value.uses.empty() ? "is an output of the graph"
                                                : "is read by " + describe(*value.uses[0].node);
    reject("undefined", text("value ", quote(value.name), " ", user, ", but nothing defines it"),
           "Restore the node, input or initializer that defined it.");
  }

  void report_redefined(const graph_value& first, const graph_value& second) {
    reject("defined-twice",
           text("value ", quote(first.name), " is defined twice: ", definition_of(first), " and ",
                definition_of(second)),
           "Give one of them another name.");
  }

  /// The value of an enclosing graph, defined by then, whose name a node's output takes again.
  static const graph_value* shadowed_by(const graph_value& value) {
    if (value.producer == nullptr || value.scope->parent() == nullptr) return nullptr;
    const graph_value* outer = value.scope->parent()->find(value.name);
    if (outer == nullptr || !outer->is_defined()) return nullptr;
    const bool comes_first = outer->producer == nullptr ||
                             outer->producer->id < ancestor_in(*outer->scope, value.producer)->id;
    return comes_first ? outer : nullptr;
  }

  void check_order(const graph_scope& scope) {
    const node_order order = sorted_nodes(scope);
    for (const auto& [node, value] : order.cycles) {
      reject("cycle",
             text("the graph has a cycle: ", describe(*node), " reads ", quote(value->name),
                  ", which depends on that node's own output"),
             "Break the cycle; repetition needs a Loop or a Scan.");
    }
    if (!order.cycles.empty() || order.nodes.size() != scope.nodes.size()) return;
    const auto [needed, early] =
        std::mismatch(order.nodes.begin(), order.nodes.end(), scope.nodes.begin());
    if (needed == order.nodes.end()) return;
    warn("unsorted",
         text("the nodes are not sorted: ", describe(**early), " comes before ", describe(**needed),
              ", which it depends on"),
         "ONNX Runtime sorts them itself, and any model that fewbits writes is sorted.");
  }

  void check_versions() {
    const auto ir_version = index_.skeleton().ir_version();
    constexpr const char* partly = "What is new in it is not checked.";
    if (ir_version > onnx::IR_VERSION) {
      warn("version", text("IR version ", ir_version, " is newer than fewbits knows"), partly);
    }
    for (const auto& [domain, version] : index_.main().opsets) {
      if (newest_opset(domain) == 0 || version <= newest_opset(domain)) continue;
      warn("version",
           text("opset ", version, domain.empty() ? "" : " of ", domain,
                " is newer than fewbits knows"),
           partly);
    }
  }

  void check_operators() {
    std::set<std::pair<std::string, std::string>> reported;
    for (const graph_node* node : index_.nodes()) {
      const std::string domain(plain_domain(node->proto->domain()));
      const int opset = node->scope->opset(domain);
      if (opset == 0 && reported.emplace(domain, "").second) report_not_imported(*node, domain);
      if (node->callee != nullptr || schema_of(*node) != nullptr) continue;
      check_operands(*node, opset);
      const bool is_known_opset = opset != 0 && opset <= newest_opset(domain);
      if (is_known_opset && reported.emplace(domain, node->proto->op_type()).second) {
        report_unknown(*node, opset);
      }
    }
  }

  void report_not_imported(const graph_node& node, const std::string& domain) {
    // ONNX Runtime assumes its newest version of the domains that it has.
    const bool is_assumed = is_listed(domain, "ai.onnx.ml com.microsoft");
    findings_.push_back(
        {is_assumed ? severity::warning : severity::error, "no-opset",
         text(describe(node), " is in domain ", quote(domain), ", which the model does not import"),
         "Add the domain to opset_import."});
  }

  /// Passes know operators by name, even where the model's opset has no schema to vouch for their
  /// operands. In an older opset the node may be a plugin, so less is asked of it there.
  void check_operands(const graph_node& node, int opset) {
    const int newest = newest_opset(node.proto->domain());
    const onnx::OpSchema* schema = schema_at(*node.proto, newest);
    if (schema == nullptr) return;
    const int required = opset > newest ? schema->min_input() : std::min(schema->min_input(), 1);
    for (int slot = 0; slot < required; ++slot) {
      const auto at = static_cast<std::size_t>(slot);
      if (node.input(at) != nullptr ||
          parameter_at(schema->inputs(), at)->GetOption() == onnx::OpSchema::Optional) {
        continue;
      }
      return reject("schema", text(describe(node), ": it lacks input ", slot), export_again);
    }
    if (node.output(0) == nullptr && schema->min_output() > 0) {
      reject("schema", describe(node) + ": it lacks its output", export_again);
    }
  }

  void report_unknown(const graph_node& node, int opset) {
    const std::string message = text(describe(node), ": opset ", opset, " has no such operator");
    if (node.has(trait::nonstandard)) {
      warn("nonstandard-operator", message, "ONNX Runtime has it, but other runtimes may not.");
      return;
    }
    std::string advice = "It loads only in a runtime that has a plugin for it.";
    for (int later = newest_opset(node.proto->domain()); later > opset; --later) {
      if (schema_at(*node.proto, later) != nullptr) advice = text("It needs opset ", later, ".");
    }
    reject("unknown-operator", message, advice);
  }

  void check_declarations(const graph_scope& scope) {
    for (const graph_value* input : scope.inputs) {
      if (input->is_input) check_input(*input);
    }
    for (std::size_t slot = 0; slot < scope.outputs.size(); ++slot) {
      compare(scope.graph->output(static_cast<int>(slot)), *scope.outputs[slot], "output");
    }
    for (const auto& annotation : scope.annotations()) {
      if (const graph_value* value = scope.find(annotation.name())) {
        compare(annotation, *value, "value");
      } else {
        warn("stale-annotation",
             text("value_info describes ", quote(annotation.name()), ", which does not exist"),
             infer_afresh());
      }
    }
  }

  void check_input(const graph_value& input) {
    const onnx::TypeProto& declared = input.input_info->type();
    const bool is_untyped = declared.value_case() == onnx::TypeProto::VALUE_NOT_SET ||
                            (declared.has_tensor_type() && !is_known(declared));
    if (input.scope->is_main() && is_untyped) {
      reject("untyped-input", text("input ", quote(input.name), " has no type"), export_again);
    } else if (input.initializer != nullptr && is_known(declared) &&
               declared.tensor_type().elem_type() != input.initializer->data_type()) {
      reject("type-mismatch",
             text("input ", quote(input.name), " is ", type_name(declared), ", but its default is ",
                  describe(*input.initializer)),
             "Give both the same type.");
    }
  }

  void compare(const onnx::ValueInfoProto& declared, const graph_value& value, const char* role) {
    if (types_conflict(declared.type(), value.type)) {
      reject("type-mismatch",
             text(role, " ", quote(value.name), " is declared as ", type_name(declared.type()),
                  ", but is ", type_name(value.type)),
             infer_afresh());
    } else if (shapes_conflict(declared.type(), value.type)) {
      warn("stale-annotation",
           text(role, " ", quote(value.name), " is declared with a shape that it cannot have"),
           infer_afresh());
    }
  }

  void check_element_types() {
    const auto ir_version = index_.skeleton().ir_version();
    for_each_element_type(index_, [&](int code, const graph_value& value) {
      if (element(code).ir_version <= ir_version) return;
      warn("ir-version",
           text("value ", quote(value.name), " is ", element(code).name, ", which IR version ",
                ir_version, " does not allow"),
           text("Set ir_version to ", element(code).ir_version, "; ONNX Runtime does not insist."));
    });
  }

  graph_index& index_;
  std::vector<finding> findings_;
};

/// What is wrong with a model that is to be rewritten, or has been. An unknown operator is only a
/// warning here, since the user's runtime may have a plugin for it.
std::vector<finding> findings_for_rewriting(graph_index& index);

/// Throws the errors among those findings, and returns the warnings.
inline std::vector<finding> require_valid(graph_index& index) {
  std::vector<finding> findings = findings_for_rewriting(index);
  throw_errors(findings);
  return findings;
}

/// A rewrite gave a model that is not valid. If it was given one that is, the fault is ours.
class invalid_result : public error {
public:
  using error::error;
};

/// Checks the result of a rewrite on an index of its own, which shares no mistake with the one
/// that was edited. Returns the warnings.
inline std::vector<finding> require_valid_result(model& result) {
  try {
    graph_index index(result);
    return require_valid(index);
  } catch (const error& failure) {
    std::vector<finding> findings = failure.findings();
    for (finding& found : findings) found.message = "the result would be invalid: " + found.message;
    throw invalid_result(std::move(findings));
  }
}

} // namespace fewbits::rewriter::detail
