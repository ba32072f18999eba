// Chooses sizes for the free dimensions of a made-up sample.
//
// A length of 1 tests little: a Softmax over it gives 1 whatever the scores, and a recurrent layer
// never uses its state. So each free dimension is long, unless shape inference shows that it is a
// batch, or that the model cannot take that length.
#pragma once

#include "../check/graph_rules.hpp"
#include "../graph/layout.hpp"
#include "tensor_list.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

/// The size of an axis as it was inferred, or 0 if that is unknown.
inline std::int64_t inferred_size(const graph_value* value, int axis) {
  if (value == nullptr || axis >= value->rank()) return 0;
  return value->type.tensor_type().shape().dim(axis).dim_value();
}

/// The number of rows in the smallest table that a value indexes, or 0 if it indexes none or has
/// too few bits to be tokens. Needs the types.
inline std::int64_t tokens_of(const graph_value& value) {
  if (!is_integer_type(value.element_type()) || element(value.element_type()).bits < 32) return 0;
  std::int64_t fewest = 0;
  for (const layout_use& reader : uses_through_layout(value)) {
    const auto& [node, slot] = reader.at;
    if (slot != 1 || !node->is(op::Gather, op::ms_GatherBlockQuantized) ||
        int_attribute(*node->proto, node->is(op::Gather) ? "axis" : "gather_axis", 0) != 0) {
      continue;
    }
    const std::int64_t rows = inferred_size(node->input(0), 0);
    if (rows > 0 && (fewest == 0 || rows < fewest)) fewest = rows;
  }
  return fewest;
}

class made_up_shapes {
public:
  /// Leaves the chosen shapes in the index, with all that follows from them. Throws if the model is
  /// invalid, or if what is `given` does not suit it.
  made_up_shapes(graph_index& index, const model_interface& expected,
                 const std::map<std::string, integers>& given)
      : index_(index), given_(given) {
    require_valid(index);
    for (const model_input& input : expected.inputs()) {
      if (!input.has_default || given.count(input.info.name()) != 0) add_input(input.info);
    }
    for (const auto& [name, sizes] : given) {
      if (expected.find(name) != nullptr) continue;
      if (free_names_.count(name) == 0 || sizes.size() != 1) {
        expected.refuse("input-name",
                        text("the model has no input ", quote(name),
                             sizes.size() == 1 ? ", nor a free dimension of that name" : ""));
      }
      if (sizes_.emplace(name, sizes.front()).first->second != sizes.front()) {
        expected.refuse("input-shape", text("dimension ", quote(name), " is given as both ",
                                            sizes.front(), " and ", sizes_[name]));
      }
    }
    choose();
  }

  /// Those that the sample is to have.
  [[nodiscard]] const std::vector<const onnx::ValueInfoProto*>& inputs() const { return inputs_; }

  [[nodiscard]] integers of(const onnx::ValueInfoProto& input) const {
    if (given_.count(input.name()) != 0) return given_.at(input.name());
    integers dims;
    for (const auto& dim : tensors_of(input.type()).shape().dim()) {
      dims.push_back(is_fixed(dim) ? dim.dim_value() : size_for(dim.dim_param(), dims.empty()));
    }
    if (!tensors_of(input.type()).has_shape()) dims.push_back(1);
    return dims;
  }

private:
  static constexpr std::int64_t usual_length = 64;

  /// A name may be a sum, as "past_length + 1" is for the mask beside a cache.
  [[nodiscard]] std::int64_t size_for(const std::string& name, bool is_first_axis) const {
    if (const auto given = sizes_.find(name); given != sizes_.end()) return given->second;
    const std::size_t plus = name.find(" + ");
    if (plus == std::string::npos) {
      return is_first_axis || leading_names_.count(name) != 0 ? leading_size_ : other_size_;
    }
    const auto size_of_term = [this](const std::string& term) {
      const auto given = sizes_.find(term);
      const auto free =
          static_cast<std::uint64_t>(given != sizes_.end() ? given->second : other_size_);
      return static_cast<std::int64_t>(
          std::min(parse_count(term).value_or(free), limits::elements));
    };
    return size_of_term(name.substr(0, plus)) + size_of_term(name.substr(plus + 3));
  }

  /// The shape that is given for one input also fixes its named dimensions in the others.
  void add_input(const onnx::ValueInfoProto& input) {
    inputs_.push_back(&input);
    const auto given = given_.find(input.name());
    std::size_t axis = 0;
    for (const auto& dim : tensors_of(input.type()).shape().dim()) {
      if (!dim.dim_param().empty()) {
        free_names_.insert(dim.dim_param());
        if (axis == 0) leading_names_.insert(dim.dim_param());
        if (given != given_.end() && axis < given->second.size()) {
          sizes_.emplace(dim.dim_param(), given->second[axis]);
        }
      }
      ++axis;
    }
  }

  void choose() {
    for (const std::int64_t length : {longest_length(), std::int64_t{16}, std::int64_t{4}}) {
      if ((!leads_with_batch(length) && suits(length, length)) || suits(1, length)) return;
    }
    suits(1, 1);
  }

  /// A model may look up each position in a table, which inference does not hold against a length.
  [[nodiscard]] std::int64_t longest_length() const {
    std::int64_t longest = usual_length;
    for (const graph_node* node : index_.nodes()) {
      if (!node->is(op::Range) || node->output(0) == nullptr) continue;
      if (const std::int64_t rows = tokens_of(*node->output(0))) longest = std::min(longest, rows);
    }
    return longest;
  }

  /// Takes these sizes for the first axes and for the others, and says whether every node can.
  bool suits(std::int64_t leading, std::int64_t other) {
    leading_size_ = leading;
    other_size_ = other;
    for (const onnx::ValueInfoProto* input : inputs_) {
      if (!input->type().tensor_type().has_shape()) continue;
      onnx::TypeProto& type = *index_.main().find(input->name())->input_info->mutable_type();
      auto& shape = *type.mutable_tensor_type()->mutable_shape();
      shape.clear_dim();
      for (const std::int64_t size : of(*input)) shape.add_dim()->set_dim_value(size);
    }
    return !has_errors(type_inference(index_, computed_shapes::follow).run());
  }

  /// Whether 1 will do for the first axes: nothing works along them, and they are not needed to
  /// hold enough tokens. They are followed through the graph by a size that is unlikely otherwise.
  bool leads_with_batch(std::int64_t length) {
    constexpr std::int64_t marker = 1009;
    if (!suits(marker, length)) return false;
    std::int64_t most_tokens = 0;
    for (const onnx::ValueInfoProto* input : inputs_) {
      const graph_value& value = *index_.main().find(input->name());
      if (tokens_of(value) == 0) continue;
      most_tokens = std::max({most_tokens, std::int64_t{1}, inferred_size(&value, 1)});
    }
    const std::vector<graph_node*> nodes = index_.nodes();
    return most_tokens != 1 && std::none_of(nodes.begin(), nodes.end(), [](const graph_node* node) {
             return works_along(*node, marker);
           });
  }

  /// Whether a node moves the axis of this size off the front, or relates the elements along it.
  static bool works_along(const graph_node& node, std::int64_t size) {
    const graph_value* const result = node.output(0);
    if (result == nullptr) return false;
    for (int axis = 1; axis < result->rank(); ++axis) {
      if (inferred_size(result, axis) == size) return true;
    }
    if (inferred_size(node.input(0), 0) != size) return false;
    if (node.is(op::Softmax, op::LogSoftmax, op::Hardmax)) {
      const std::int64_t axis = int_attribute(*node.proto, "axis", -1);
      return axis == 0 || axis == -node.input(0)->rank();
    }
    const bool merges = node.has(trait::sums) || node.has(trait::picks_extreme);
    const bool drops_axis = result->rank() == 0 || inferred_size(result, 0) > 0;
    return node.has(trait::recurrent) || node.is(op::Scan) ||
           (merges && drops_axis && inferred_size(result, 0) != size);
  }

  graph_index& index_;
  const std::map<std::string, integers>& given_;
  std::vector<const onnx::ValueInfoProto*> inputs_;
  std::set<std::string> free_names_, leading_names_;
  std::map<std::string, std::int64_t> sizes_; // that were given, by the dimension's name
  std::int64_t leading_size_ = 1, other_size_ = 1;
};

} // namespace fewbits::rewriter::detail
