// Measures outputs against their references.
#pragma once

#include <fewbits/onnx/interface/compare.hpp>
#include <fewbits/onnx/run/tensor_list.hpp>
#include <fewbits/support/linkage.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

inline void add_unbounded_error(difference& total, std::uint64_t elements) {
  total.outside += elements;
  total.max_error = total.max_relative_error = total.atol_needed =
      std::numeric_limits<double>::infinity();
}

inline void add_element(difference& total, double reference, double value, tolerance allowed) {
  if (!std::isfinite(reference) || !std::isfinite(value)) {
    if (std::isnan(reference) && std::isnan(value)) {
      ++total.both_nan;
    } else if (reference != value) {
      ++total.not_finite;
      add_unbounded_error(total, 1);
    }
    return;
  }
  const double magnitude = std::abs(reference);
  const double error = std::abs(value - reference);
  total.outside += error > allowed.atol + allowed.rtol * magnitude;
  total.max_error = std::max(total.max_error, error);
  if (error > total.max_relative_error * magnitude && magnitude != 0) {
    total.max_relative_error = error / magnitude;
  }
  total.atol_needed = std::max(total.atol_needed, error - allowed.rtol * magnitude);
  total.max_magnitude = std::max(total.max_magnitude, magnitude);
  total.squared_reference += reference * reference;
  total.squared_value += value * value;
  total.squared_error += error * error;
}

/// Adds two tensors of a run's outputs. Any two numeric types can be compared.
inline void add_tensors(difference& total, const onnx::TensorProto& reference,
                        const onnx::TensorProto& value, tolerance allowed) {
  const auto count = static_cast<std::size_t>(element_count(reference));
  const bool are_numbers =
      is_numeric_type(reference.data_type()) && is_numeric_type(value.data_type());
  if ((!are_numbers && reference.data_type() != value.data_type()) ||
      !std::equal(reference.dims().begin(), reference.dims().end(), value.dims().begin(),
                  value.dims().end())) {
    total.mismatch =
        text("it is ", element(value.data_type()).name, " ", list_text(value.dims()), ", not ",
             element(reference.data_type()).name, " ", list_text(reference.dims()));
    return add_unbounded_error(total, count);
  }
  if (!are_numbers) {
    if (reference.raw_data() != value.raw_data()) add_unbounded_error(total, count);
    for (int at = 0; at < reference.string_data_size(); ++at) {
      if (reference.string_data(at) != value.string_data(at)) add_unbounded_error(total, 1);
    }
    return;
  }
  std::array<double, 1024> references{};
  std::array<double, 1024> values{};
  for (std::size_t first = 0; first < count; first += values.size()) {
    const std::size_t size = std::min(values.size(), count - first);
    read_doubles(reference, first, size, references.data());
    read_doubles(value, first, size, values.data());
    for (std::size_t at = 0; at < size; ++at) {
      add_element(total, references[at], values[at], allowed);
    }
  }
}

/// The outputs of one run, by name.
class tensors_by_name {
public:
  using group = std::vector<const onnx::TensorProto*>;

  explicit tensors_by_name(const tensor_list& tensors) {
    for (const onnx::TensorProto& tensor : tensors) groups_[tensor.name()].push_back(&tensor);
  }

  group operator[](std::string_view name) const {
    const auto found = groups_.find(name);
    return found != groups_.end() ? found->second : group();
  }

private:
  std::unordered_map<std::string_view, group> groups_;
};

/// Adds one value of one sample, which may be a sequence of tensors.
inline void add_value(difference& total, const tensors_by_name::group& references,
                      const tensors_by_name::group& values, tolerance allowed) {
  std::uint64_t count = 0;
  for (const onnx::TensorProto* reference : references) count += element_count(*reference);
  total.count += count;
  if (references.size() != values.size()) {
    total.mismatch = values.empty()
                         ? "it is missing"
                         : text("it has ", values.size(), " tensors, not ", references.size());
    return add_unbounded_error(total, count);
  }
  for (std::size_t at = 0; at < values.size(); ++at) {
    add_tensors(total, *references[at], *values[at], allowed);
  }
}

} // namespace detail

FEWBITS_API void add_differences(std::vector<difference>& totals, const tensor_list& reference,
                                 const tensor_list& outputs, tolerance allowed) {
  std::unordered_set<std::string> known;
  for (const difference& total : totals) known.insert(total.name);
  for (const onnx::TensorProto& tensor : reference) {
    if (known.insert(tensor.name()).second) totals.push_back({tensor.name()});
  }
  const detail::tensors_by_name references(reference);
  const detail::tensors_by_name values(outputs);
  for (difference& total : totals) {
    detail::add_value(total, references[total.name], values[total.name], allowed);
  }
}

} // namespace fewbits::rewriter
