// Measures outputs against their references.
#pragma once

#include "rows.hpp"
#include "tensor_list.hpp"

#include <fewbits/onnx/compare.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

inline void add_unbounded_error(difference& total, std::uint64_t elements) {
  total.outside += elements;
  total.max_error = total.max_relative_error = total.atol_needed = total.summed_kl =
      total.summed_plain_kl = std::numeric_limits<double>::infinity();
  total.lowest_cosine = -total.max_error;
}

inline void add_element(difference& total, double reference, double value, tolerance allowed) {
  if (!std::isfinite(reference) || !std::isfinite(value)) {
    if (std::isnan(reference) && std::isnan(value)) {
      ++total.both_nan;
    } else if (reference == value) {
      ++total.both_infinite;
    } else {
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
  total.lowest = std::min(total.lowest, reference);
  total.highest = std::max(total.highest, reference);
  total.squared_reference += reference * reference;
  total.squared_value += value * value;
  total.squared_error += error * error;
}

/// Whether the figures along the last axis are wanted, which cost two exponentials an element.
enum class measuring { elements, rows };

/// Why the elements of two tensors cannot be paired, or nothing. Any two numeric types can be.
inline std::string mismatch_of(const onnx::TensorProto& reference, const onnx::TensorProto& value) {
  const auto &expected = reference.dims(), &found = value.dims();
  const bool types_agree =
      reference.data_type() == value.data_type() ||
      (is_numeric_type(reference.data_type()) && is_numeric_type(value.data_type()));
  if (types_agree && expected.size() == found.size()) {
    const auto [ours, theirs] = std::mismatch(expected.begin(), expected.end(), found.begin());
    if (ours == expected.end()) return "";
    if (std::equal(ours + 1, expected.end(), theirs + 1)) {
      return text("its length along axis ", ours - expected.begin(), " is ", *theirs, ", not ",
                  *ours);
    }
  }
  return text("it is ", element(value.data_type()).name, " ", list_text(found), ", not ",
              element(reference.data_type()).name, " ", list_text(expected));
}

/// The elements that differ in two tensors of one integer type, which a double may not tell apart.
inline std::uint64_t count_unequal(const onnx::TensorProto& a, const onnx::TensorProto& b) {
  const std::size_t width = element(a.data_type()).bits / 8;
  std::uint64_t unequal = 0;
  for (std::size_t at = 0; at < a.raw_data().size(); at += width) {
    unequal += a.raw_data().compare(at, width, b.raw_data(), at, width) != 0;
  }
  return unequal;
}

/// Adds what other samples have shown of the same value.
inline void merge(difference& total, const difference& more) {
  for (const auto count :
       {&difference::count, &difference::outside, &difference::not_finite, &difference::both_nan,
        &difference::both_infinite, &difference::masked, &difference::rows,
        &difference::agreeing_rows, &difference::distributions}) {
    total.*count += more.*count;
  }
  for (const auto sum :
       {&difference::squared_reference, &difference::squared_value, &difference::squared_error,
        &difference::summed_kl, &difference::summed_plain_kl}) {
    total.*sum += more.*sum;
  }
  for (const auto most :
       {&difference::max_error, &difference::max_relative_error, &difference::atol_needed,
        &difference::max_magnitude, &difference::highest}) {
    total.*most = std::max(total.*most, more.*most);
  }
  total.lowest = std::min(total.lowest, more.lowest);
  total.lowest_cosine = std::min(total.lowest_cosine, more.lowest_cosine);
  total.is_label = total.is_label || more.is_label;
  if (total.mismatch.empty()) total.mismatch = more.mismatch;
}

/// Whether a shape looks like [batch, classes, height, width], as a segmentation's does.
inline bool has_channels_first(const onnx::TensorProto& tensor) {
  const auto& dims = tensor.dims();
  return dims.size() == 4 && dims[1] > 1 &&
         (dims[2] == dims[3] ? dims[1] != dims[2] && dims[2] > 1
                             : std::min(dims[2], dims[3]) > dims[1]);
}

/// Adds a row for each pixel of images that have their channels first.
inline void add_pixels(difference& total, const onnx::TensorProto& reference,
                       const onnx::TensorProto& value) {
  const auto length = [&reference](int axis) { return std::size_t(reference.dims(axis)); };
  const std::size_t channels = length(1), height = length(2), width = length(3);
  std::vector<double> line(width), references(channels * width), values(references.size());
  for (std::size_t row = 0; row < length(0) * height; ++row) {
    for (const auto& [tensor, pixels] : {std::pair(&reference, &references), {&value, &values}}) {
      for (std::size_t channel = 0; channel < channels; ++channel) {
        const std::size_t plane = row / height * channels + channel;
        read_doubles(*tensor, (plane * height + row % height) * width, width, line.data());
        for (std::size_t x = 0; x < width; ++x) (*pixels)[x * channels + channel] = line[x];
      }
    }
    for (std::size_t at = 0; at < values.size(); at += channels) {
      add_row(total, {&references[at], &values[at], channels});
    }
  }
}

inline void add_numbers(difference& total, const onnx::TensorProto& reference,
                        const onnx::TensorProto& value, tolerance allowed, measuring depth) {
  const auto count = static_cast<std::size_t>(element_count(reference));
  const std::size_t row = depth == measuring::rows && count != 0 && reference.dims_size() != 0
                              ? static_cast<std::size_t>(reference.dims(reference.dims_size() - 1))
                              : 1;
  const std::size_t step = std::max<std::size_t>(1024 / row, 1) * row;
  std::vector<double> references(std::min(step, count)), values(references.size());
  difference rows;
  for (std::size_t first = 0; first < count; first += step) {
    const std::size_t size = std::min(step, count - first);
    read_doubles(reference, first, size, references.data());
    read_doubles(value, first, size, values.data());
    for (std::size_t at = 0; at < size; ++at) {
      add_element(total, references[at], values[at], allowed);
    }
    for (std::size_t at = 0; row > 1 && at < size; at += row) {
      add_row(rows, {&references[at], &values[at], row});
    }
  }
  // Along an image's width, a wrong class would change neither the top element nor the softmax.
  if (row > 1 && has_channels_first(reference) && rows.distributions != rows.rows) {
    difference pixels;
    add_pixels(pixels, reference, value);
    pixels.lowest_cosine = rows.lowest_cosine;
    if (pixels.rows != 0) rows = pixels;
  }
  merge(total, rows);
}

/// Whether a tensor holds integers, flags or text, which are compared exactly.
inline bool holds_labels(const onnx::TensorProto& tensor) {
  const element_kind kind = element(tensor.data_type()).kind;
  return kind != element_kind::floating && kind != element_kind::complex;
}

/// Adds two tensors of a run's outputs.
inline void add_tensors(difference& total, const onnx::TensorProto& reference,
                        const onnx::TensorProto& value, tolerance allowed, measuring depth) {
  total.is_label = holds_labels(reference);
  if (std::string mismatch = mismatch_of(reference, value); !mismatch.empty()) {
    total.mismatch = std::move(mismatch);
    return add_unbounded_error(total, element_count(reference));
  }
  if (!is_numeric_type(reference.data_type())) {
    if (reference.raw_data() != value.raw_data()) {
      add_unbounded_error(total, element_count(reference));
    }
    for (int at = 0; at < reference.string_data_size(); ++at) {
      if (reference.string_data(at) != value.string_data(at)) add_unbounded_error(total, 1);
    }
    return;
  }
  if (!total.is_label) return add_numbers(total, reference, value, allowed, depth);
  const std::uint64_t before = total.outside;
  add_numbers(total, reference, value, {0, 0}, measuring::elements);
  if (reference.data_type() == value.data_type()) {
    total.outside = before + count_unequal(reference, value);
  }
  if (total.outside != 0) total.atol_needed = std::numeric_limits<double>::infinity();
}

/// The keys of a map only say which value is which, so they must be equal and add to no figure.
inline void pair_keys(difference& total, const onnx::TensorProto& reference,
                      const onnx::TensorProto& keys) {
  difference found;
  add_tensors(found, reference, keys, {}, measuring::elements);
  if (found.is_within()) return;
  total.mismatch = "it has other keys";
  add_unbounded_error(total, 0);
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

/// Adds one value of one sample, which may be a sequence of tensors or of maps.
inline void add_value(difference& total, const tensors_by_name::group& references,
                      const tensors_by_name::group& values, tolerance allowed,
                      measuring depth = measuring::rows) {
  // Only a map, such as ZipMap gives, has both labels and floats.
  const bool has_floats = std::any_of(references.begin(), references.end(),
                                      [](auto* tensor) { return !holds_labels(*tensor); });
  const auto holds_keys = [has_floats](const onnx::TensorProto& tensor) {
    return has_floats && holds_labels(tensor);
  };
  std::uint64_t count = 0;
  for (const onnx::TensorProto* reference : references) {
    if (!holds_keys(*reference)) count += element_count(*reference);
  }
  total.count += count;
  if (references.size() != values.size()) {
    total.mismatch = values.empty()
                         ? "it is missing"
                         : text("it has ", values.size(), " tensors, not ", references.size());
    return add_unbounded_error(total, count);
  }
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (holds_keys(*references[at])) {
      pair_keys(total, *references[at], *values[at]);
    } else {
      add_tensors(total, *references[at], *values[at], allowed, depth);
    }
  }
}

} // namespace fewbits::rewriter::detail
