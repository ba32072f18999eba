// Stores a planned matrix, and replaces the nodes that read it with some that take integers.
//
//                    for ONNX Runtime        in the `dequantize` form
//     MatMul, Gemm   MatMulNBits             DequantizeLinear, then MatMul
//                    DynamicQuantizeMatMul
//     Gather         GatherBlockQuantized    Gather of the integers, times Gather of the scales
//
// The integers are stored as the products want them. A lookup in the same matrix goes through a
// Reshape or a Transpose, which a runtime folds.
#pragma once

#include "../edit/prune.hpp"
#include "../graph/builder.hpp"
#include "integer_plan.hpp"
#include "row_scales.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace fewbits::rewriter::detail {

/// The oldest opset that has the standard operators which go with a matrix.
inline int opset_to_store(const planned_matrix& matrix) {
  constexpr int slice_from_the_end = 11;
  constexpr int dequantize_by_channel = 13;
  constexpr int dequantize_to_16_bits = 19;
  constexpr int dequantize_blocks = 21;
  const scheme& held = matrix.held;
  const bool has_blocks = held.block != scheme::whole;
  if (matrix.is_dynamic()) return row_scales::first_opset;
  if (matrix.layout == integer_layout::columns) {
    if (has_blocks) return dequantize_blocks;
    return held.scales == scale_format::float32 ? dequantize_by_channel : dequantize_to_16_bits;
  }
  const bool is_padded = has_blocks && matrix.values().columns % held.block != 0;
  return is_padded && matrix.is_table() ? slice_from_the_end : first_opset_with_integer_constants;
}

class matrix_storer {
public:
  /// The matrix has at least one member.
  matrix_storer(graph_index& index, const planned_matrix& matrix, const value_sizes& sizes,
                row_scales& rows)
      : index_(index), matrix_(matrix), sizes_(sizes), rows_(rows), held_(matrix.held),
        first_(*matrix.members.front().stored),
        home_(matrix.members.size() == 1 ? *first_.value->scope : index.main()),
        channels_(static_cast<std::int64_t>(matrix.values().rows)),
        length_(static_cast<std::int64_t>(matrix.values().columns)),
        block_(held_.block != scheme::whole ? static_cast<std::int64_t>(held_.block) : 0),
        blocks_(static_cast<std::int64_t>(held_.groups_across(matrix.values().columns))) {}

  void store() && {
    for (const auto& [stored, readers] : matrix_.members) {
      for (graph_node* node : readers.products) replace_product(*node);
    }
    for (const auto& [stored, readers] : matrix_.members) {
      for (graph_node* node : readers.lookups) replace_lookup(*node);
      std::for_each(readers.rearrangers.rbegin(), readers.rearrangers.rend(),
                    [this](graph_node* node) { remove_rearranger(*node); });
      remove_constant(index_, *stored->value);
    }
    for (const auto& [stored, readers] : matrix_.members) report_on(*stored, readers);
  }

private:
  struct operands {
    graph_value* elements;
    graph_value* scales;
    graph_value* zero_points = nullptr;

    /// As the last inputs of a node.
    [[nodiscard]] value_list after(value_list first) const {
      first.push_back(scales);
      if (zero_points != nullptr) first.push_back(zero_points);
      return first;
    }
  };

  [[nodiscard]] bool is_standard() const { return matrix_.layout != integer_layout::padded_rows; }

  /// The tensors of one scope, which are added on first use.
  operands tensors_in(graph_scope& scope) {
    if (const auto found = tensors_.find(&scope); found != tensors_.end()) return found->second;
    integers dims{channels_, length_};
    integers scale_dims{channels_, blocks_};
    if (!is_standard()) {
      const std::int64_t block_bytes = block_ * held_.bits / 8;
      dims = matrix_.has_products() ? integers{channels_, blocks_, block_bytes}
                                    : integers{channels_, blocks_ * block_bytes};
    } else if (matrix_.lies_in_columns()) {
      dims = {length_, channels_};
      scale_dims = block_ != 0 ? integers{blocks_, channels_} : integers{channels_};
    }
    const auto& [loss, elements, scales, zero_points, layout, job] = matrix_.bytes;
    const int type = is_standard() ? onnx_type(held_) : onnx::TensorProto::UINT8;
    bytes_ += elements.size + scales.size + zero_points.size;
    builder build(index_, scope, first_.report.name);
    operands made{build.constant(held_.name, type, dims, elements),
                  build.constant("scale", matrix_.type(), scale_dims, scales)};
    if (held_.has_zero_points()) {
      const auto row_bytes = static_cast<std::int64_t>(zero_points.size) / channels_;
      made.zero_points = build.constant("zero_point", type, {channels_, row_bytes}, zero_points);
    }
    return tensors_[&scope] = made;
  }

  /// The integers and the scales with a row for each entry, for a lookup in some scope.
  operands table_for(graph_scope& reader) {
    graph_scope* scope = &reader;
    while (scope != &home_ && tensors_.count(scope) == 0) scope = scope->parent();
    if (const auto found = tables_.find(scope); found != tables_.end()) return found->second;
    operands table = tensors_in(*scope);
    builder build(index_, *scope, first_.report.name);
    const auto in_rows = [&](graph_value* value) {
      return build.emit("Reshape", {value, build.ints("shape", {channels_, -1})});
    };
    if (matrix_.layout == integer_layout::columns) {
      table = {build.emit("Transpose", {table.elements}, {attribute("perm", integers{1, 0})}),
               in_rows(table.scales)};
    } else if (table.elements->rank() != 2) {
      table.elements = in_rows(table.elements);
    }
    if (!is_standard() && table.zero_points == nullptr) table.zero_points = middle_codes(build);
    return tables_[scope] = table;
  }

  /// Without zero points, a lookup takes the middle code for zero on a CPU, but 0 with CUDA.
  graph_value* middle_codes(builder& build) {
    const auto row_bytes = static_cast<std::int64_t>(held_.element_bytes(std::size_t(blocks_)));
    const char codes = held_.bits == 4 ? '\x88' : '\x80';
    const payload values{std::uint64_t(channels_ * row_bytes),
                         [codes](std::uint64_t, std::size_t count, char* target) {
                           std::fill_n(target, count, codes);
                         }};
    bytes_ += values.size;
    return build.constant("zero_point", onnx::TensorProto::UINT8, {channels_, row_bytes}, values);
  }

  void report_on(weight& stored, const matrix_readers& readers) const {
    weight_report& report = stored.report;
    const bool is_first = &stored == &first_;
    // Blocks lie along each row, and the scales of channels across the rows.
    const bool is_first_axis = (block_ != 0) == readers.values.is_transposed;
    report.format = format_of(held_, is_first_axis ? 0U : 1U);
    report.fallback = matrix_.fallback;
    report.bytes_after = is_first ? bytes_ : 0;
    report.stays_narrow = true;
    if (!readers.products.empty()) report.activations = activations_;
    if (!is_first) report.same_as = first_.report.name;
  }

  /// Its shapes and axes go with it, unless something else needs them.
  void remove_rearranger(graph_node& node) {
    const value_list settings(node.inputs.begin() + 1, node.inputs.end());
    remove_with_outputs(index_, node);
    for (graph_value* value : settings) {
      if (value != nullptr && !value->removed && value->is_stored() && !value->is_used() &&
          value->element_type() == onnx::TensorProto::INT64 && !is_overridable(index_, *value)) {
        remove_constant(index_, *value);
      }
    }
  }

  /// Removes the `old` node. The node that makes `named` takes its name, and the node that makes
  /// `last` takes its output. For a Gemm, those are the new product and the Add of the bias.
  void take_over(graph_node& old, const graph_value& named, graph_value& last) {
    named.producer->proto->set_name(old.proto->name());
    graph_value* const result = old.output(0);
    index_.remove(old);
    graph_index::set_output(*last.producer, 0, result);
    index_.remove(last);
  }

  graph_value* in_microsoft_domain(graph_value* result) {
    constexpr const char* domain = "com.microsoft";
    if (index_.main().opsets.emplace(domain, 1).second) set_opset(index_.skeleton(), domain, 1);
    result->producer->proto->set_domain(domain);
    return result;
  }

  graph_value* multiply(builder& build, const graph_node& old, graph_value* x) {
    if (matrix_.is_dynamic()) {
      activations_ = activation_rounding::dynamic;
      const operands stored = tensors_in(home_);
      return in_microsoft_domain(
          build.emit("DynamicQuantizeMatMul", stored.after({x, stored.elements})));
    }
    if (is_standard()) {
      // ONNX Runtime fuses a DequantizeLinear only if it has one reader, and then fails to load
      // unless the tensors are in the same subgraph.
      const operands stored = tensors_in(*old.scope);
      attribute_list attributes{attribute("axis", block_ != 0 ? 0 : 1)};
      if (block_ != 0) attributes.push_back(attribute("block_size", block_));
      graph_value* const weight =
          build.emit("DequantizeLinear", stored.after({stored.elements}), attributes);
      return build.emit("MatMul", {x, weight});
    }
    constexpr int activations_in_int8 = 4; // the default level is slower than float32
    const operands stored = tensors_in(home_);
    // In float16 on a CPU, that level gives NaN unless ONNX Runtime makes all its optimisations.
    // The model's own input may have any units, and no NaN must be rounded away.
    const layer_facts facts = sizes_.facts_of(old);
    const bool rounds = matrix_.type() == onnx::TensorProto::FLOAT && !facts.reads_input &&
                        !facts.may_meet_stray_nan;
    const int level = rounds ? activations_in_int8 : 0;
    activations_ =
        rounds ? activation_rounding::blocks : activations_.value_or(activation_rounding::none);
    return in_microsoft_domain(build.emit(
        "MatMulNBits", stored.after({x, stored.elements}),
        {attribute("K", length_), attribute("N", channels_), attribute("bits", held_.bits),
         attribute("block_size", block_), attribute("accuracy_level", level)}));
  }

  /// A Gemm is alpha * A B + beta * C.
  void replace_product(graph_node& node) {
    builder build(index_, *node.scope, node.output(0)->name);
    const onnx::NodeProto& proto = *node.proto;
    const auto times = [&](graph_value* value, const char* name) {
      const float factor = float_attribute(proto, name, 1);
      if (factor == 1) return value;
      const payload stored = payload_of(std::vector{factor});
      return build.emit("Mul", {value, build.constant(name, matrix_.type(), {},
                                                      converted_payload({stored, dtype::float32},
                                                                        held_.scale_type()))});
    };
    graph_value* x = node.input(0);
    if (int_attribute(proto, "transA", 0) != 0) {
      x = build.emit("Transpose", {x}, {attribute("perm", integers{1, 0})});
    }
    const row_scales::scaled_rows operand = matrix_.is_dynamic()
                                                ? rows_.of(index_, *node.scope, *x)
                                                : row_scales::scaled_rows{x, nullptr};
    graph_value* const product = multiply(build, node, operand.rows);
    graph_value* result = product;
    if (operand.largest != nullptr) result = build.emit("Mul", {product, operand.largest});
    result = times(result, "alpha");
    if (node.input(2) != nullptr && float_attribute(proto, "beta", 1) != 0) {
      result = build.emit("Add", {result, times(node.input(2), "beta")});
    }
    take_over(node, *product, *result);
  }

  void replace_lookup(graph_node& node) {
    builder build(index_, *node.scope, node.output(0)->name);
    const operands table = table_for(*node.scope);
    graph_value* const indices = node.input(1);
    if (is_standard()) {
      graph_value* const rows = build.emit("Gather", {table.elements, indices});
      graph_value* const result = build.emit(
          "Mul", {build.cast(rows, matrix_.type()), build.emit("Gather", {table.scales, indices})});
      return take_over(node, *rows, *result);
    }
    graph_value* const rows = in_microsoft_domain(
        build.emit("GatherBlockQuantized", table.after({table.elements, indices}),
                   {attribute("gather_axis", 0), attribute("quantize_axis", 1),
                    attribute("bits", held_.bits), attribute("block_size", block_)}));
    graph_value* const result =
        blocks_ * block_ == length_
            ? rows
            : build.emit("Slice", {rows, build.ints("start", {0}), build.ints("end", {length_}),
                                   build.ints("axis", {-1})});
    take_over(node, *rows, *result);
  }

  graph_index& index_;
  const planned_matrix& matrix_;
  const value_sizes& sizes_;
  row_scales& rows_;
  const scheme& held_;
  weight& first_;
  graph_scope& home_; // one that every reader can see
  std::int64_t channels_, length_, block_, blocks_;
  std::map<const graph_scope*, operands> tensors_, tables_;
  std::uint64_t bytes_ = 0;
  std::optional<activation_rounding> activations_; // the coarsest so far
};

} // namespace fewbits::rewriter::detail
