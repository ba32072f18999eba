// How far the results of one model are from those of another.
#pragma once

#include <fewbits/onnx/interface/run.hpp>
#include <fewbits/report/interface.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace fewbits::rewriter {

/// The rule of numpy.allclose: |value - reference| <= atol + rtol * |reference|. An infinity is
/// close only to itself, and a NaN only to a NaN.
struct tolerance {
  double rtol = 0.01;
  double atol = 0.001;
};

/// One value of a model against its reference, over any number of samples.
struct difference {
  std::string name;
  std::uint64_t count = 0;      ///< Of the reference's elements.
  std::uint64_t outside = 0;    ///< Of the tolerance.
  std::uint64_t not_finite = 0; ///< Outside because just one side is infinite or NaN.
  std::uint64_t both_nan = 0;   ///< Inside, though they prove nothing.
  std::string mismatch{};       ///< Unless empty, why the elements could not be paired.

  // These are infinite where `not_finite` is not 0, or there is a mismatch.
  double max_error = 0;
  double max_relative_error = 0; ///< Over the elements whose reference is not zero.
  double atol_needed = 0;        ///< For all to be inside, at the same rtol.

  // These are over the elements that are finite on both sides.
  double max_magnitude = 0; ///< Of the reference.
  double squared_reference = 0, squared_value = 0, squared_error = 0;

  [[nodiscard]] bool is_within() const { return outside == 0 && mismatch.empty(); }

  [[nodiscard]] double share_outside() const {
    return count != 0 ? static_cast<double>(outside) / static_cast<double>(count) : 0;
  }

  /// The root-mean-square error, as a share of the reference's root-mean-square value.
  [[nodiscard]] double relative_error() const {
    if (std::isinf(max_error)) return max_error;
    return squared_error != 0 ? std::sqrt(squared_error / squared_reference) : 0;
  }

  /// Of the angle between the two as vectors: 1 if they are equal, and 0 if just one is zero.
  [[nodiscard]] double cosine() const {
    const double lengths = std::sqrt(squared_reference) * std::sqrt(squared_value);
    if (lengths == 0) return max_error == 0 ? 1 : 0;
    return std::clamp((squared_reference + squared_value - squared_error) / 2 / lengths, -1., 1.);
  }
};

/// Compares the outputs of one run with those of a reference run, by name, and adds the result to
/// `totals`. That gains an entry for each name that it lacks, so it may start empty.
void add_differences(std::vector<difference>& totals, const tensor_list& reference,
                     const tensor_list& outputs, tolerance allowed);

/// How to compare two models.
struct compare_options {
  tolerance allowed{};
  /// Also compare what each node of the main graph makes. Those values must all fit in memory.
  bool inside = false;
  session_options session{};
};

/// A value that a node of the first model makes, against its counterpart in the second.
struct node_difference {
  std::string node; ///< Its name, which may be empty.
  std::string op_type;
  difference value;
};

/// What `compare` found.
struct compare_report {
  std::vector<difference> outputs;     ///< Those of the first model.
  std::vector<node_difference> inside; ///< In the order in which the nodes run.
  std::string runtime_version;
  bool first_rounds_truly = false, second_rounds_truly = false;
  std::vector<finding> findings; ///< An error for each output that is outside, and warnings.

  /// Whether every output is within the tolerance. The values inside do not count.
  [[nodiscard]] bool passed() const { return !has_errors(findings); }

  /// The first value inside that is outside the tolerance, or null.
  [[nodiscard]] const node_difference* first_parting() const {
    const auto found = std::find_if(inside.begin(), inside.end(),
                                    [](const auto& entry) { return !entry.value.is_within(); });
    return found != inside.end() ? &*found : nullptr;
  }
};

/// Runs both models on each sample, with the first as the reference. Outputs are paired by name.
/// Throws `error` if either cannot be run; results that differ are reported, not thrown.
compare_report compare(model first, model second, const std::vector<tensor_list>& samples,
                       const compare_options& options = {});

/// Adds the differences of a model's outputs.
void add_outputs(report_page& page, const std::vector<difference>& outputs, tolerance allowed);

/// Adds the differences that `compare` found inside two models.
void add_inside(report_page& page, const std::vector<node_difference>& inside);

} // namespace fewbits::rewriter
