// Makes up inputs for a model.
#pragma once

#include <fewbits/onnx/graph/layout.hpp>
#include <fewbits/onnx/run/tensor_list.hpp>
#include <fewbits/support/linkage.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

/// The number of rows in the smallest table that a value indexes, or 0 if it indexes none.
inline std::int64_t rows_indexed_by(const graph_value& value) {
  std::int64_t fewest = 0;
  for (const layout_use& reader : uses_through_layout(value)) {
    const auto& [node, slot] = reader.at;
    if (slot != 1 || !node->is(op::Gather) || node->input(0) == nullptr ||
        int_attribute(*node->proto, "axis", 0) != 0) {
      continue;
    }
    const auto table = stored_tensor(*node->input(0));
    const std::int64_t rows = table && table->dims_size() != 0 ? table->dims(0) : 0;
    if (rows > 0 && (fewest == 0 || rows < fewest)) fewest = rows;
  }
  return fewest;
}

class sample_maker {
public:
  sample_maker(model& subject, const random_options& options)
      : index_(subject), expected_(subject.skeleton), shapes_(options.shapes),
        random_(options.seed) {}

  tensor_list make() && {
    for (const model_input& input : expected_.inputs()) learn_sizes(input.info);
    for (const auto& [name, sizes] : shapes_) {
      if (expected_.find(name) != nullptr) continue;
      if (free_names_.count(name) == 0 || sizes.size() != 1) {
        expected_.refuse("input-name",
                         text("the model has no input ", quote(name),
                              sizes.size() == 1 ? ", nor a free dimension of that name" : ""));
      }
      sizes_[name] = sizes.front();
    }
    tensor_list sample;
    for (const model_input& input : expected_.inputs()) {
      if (!input.has_default) sample.push_back(tensor_for(input.info));
    }
    return expected_.fit(std::move(sample));
  }

private:
  /// The shape that is given for one input also fixes its named dimensions in the others.
  void learn_sizes(const onnx::ValueInfoProto& input) {
    const auto given = shapes_.find(input.name());
    std::size_t axis = 0;
    for (const auto& dim : tensors_of(input.type()).shape().dim()) {
      if (!dim.dim_param().empty()) {
        free_names_.insert(dim.dim_param());
        if (given != shapes_.end() && axis < given->second.size()) {
          sizes_.emplace(dim.dim_param(), given->second[axis]);
        }
      }
      ++axis;
    }
  }

  [[nodiscard]] integers shape_for(const onnx::ValueInfoProto& input) const {
    if (shapes_.count(input.name()) != 0) return shapes_.at(input.name());
    integers dims;
    for (const auto& dim : tensors_of(input.type()).shape().dim()) {
      const auto named = sizes_.find(dim.dim_param());
      dims.push_back(is_fixed(dim) ? dim.dim_value() : named != sizes_.end() ? named->second : 1);
    }
    if (!tensors_of(input.type()).has_shape()) dims.push_back(1);
    return dims;
  }

  onnx::TensorProto tensor_for(const onnx::ValueInfoProto& input) {
    constexpr std::uint64_t most_elements = 1U << 28;
    const int type = element_in(input.type());
    const integers dims = shape_for(input);
    onnx::TensorProto tensor = empty_tensor(type, dims);
    tensor.set_name(input.name());
    if (is_numeric_type(type)) require_sane_shape(tensor);
    if (!is_numeric_type(type) || element_count(tensor) > most_elements) {
      fail("input-random",
           text("cannot make up input ", quote(input.name()), ": it is ",
                is_numeric_type(type) ? "too large" : summarize(input).type),
           text("Give real inputs with ", control::real_inputs, "."));
    }
    std::vector<double> values(static_cast<std::size_t>(element_count(tensor)));
    if (element(type).number) {
      fill_normally(values);
    } else {
      const auto [lowest, count] = integers_for(input.name(), type);
      for (double& value : values) value = lowest + std::floor(uniform() * count);
    }
    tensor = tensor_of_doubles(type, dims, values);
    tensor.set_name(input.name());
    return tensor;
  }

  struct integer_range {
    double lowest, count;
  };

  /// Tokens stay within their table, and bytes are pixels. Any other integer or flag may be a
  /// mask, a length or a divisor, and 1 is safe as each of those.
  integer_range integers_for(const std::string& name, int type) {
    const std::int64_t rows = rows_indexed_by(*index_.main().find(name));
    if (rows != 0 && element(type).bits >= 32) return {0, static_cast<double>(rows)};
    if (type == onnx::TensorProto::UINT8) return {0, 256};
    if (type == onnx::TensorProto::INT8) return {-128, 256};
    return {1, 1};
  }

  /// From 0 up to 1. The standard's distributions would give each library a sample of its own.
  double uniform() { return static_cast<double>(random_() >> 11U) * 0x1p-53; }

  /// Marsaglia's polar method: a point in the unit disc gives two standard normal values.
  void fill_normally(std::vector<double>& values) {
    for (std::size_t at = 0; at < values.size();) {
      const double x = 2 * uniform() - 1;
      const double y = 2 * uniform() - 1;
      const double square = x * x + y * y;
      if (square > 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      values[at++] = y * factor;
      if (at < values.size()) values[at++] = x * factor;
    }
  }

  graph_index index_;
  model_interface expected_;
  const std::map<std::string, integers>& shapes_;
  std::mt19937_64 random_;
  std::set<std::string> free_names_;
  std::map<std::string, std::int64_t> sizes_;
};

} // namespace detail

FEWBITS_API tensor_list random_sample(model subject, const random_options& options) {
  return detail::sample_maker(subject, options).make();
}

} // namespace fewbits::rewriter
