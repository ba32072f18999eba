// How far the results of one model are from those of another.
#pragma once

#include <fewbits/models/page.hpp>
#include <fewbits/onnx/session.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter {

/// The rule of numpy.allclose: |value - reference| <= atol + rtol * |reference|. An infinity is
/// close only to itself, and a NaN only to a NaN.
struct tolerance {
  double rtol = 0.01;
  double atol = 0.001;
};

/// What outputs must meet, over all the samples. Every criterion that is set must hold.
///
/// Cosine, top-1 and KL are taken along the last axis, so they do not fit an output whose last axis
/// has one element. An output that no criterion fits, as when none is set, is held to the
/// `tolerance`. Integers, flags and text are labels, which must be equal unless `min_top1` or
/// `max_outside` lets a share of them differ. A new infinity or NaN fails in any case, and so do
/// samples that leave an output `untested`, unless it is empty or flat and other outputs test the
/// same layers.
struct criteria {
  std::vector<std::string> outputs{}; ///< Globs for the outputs that are judged. None means all.
  std::optional<double> min_cosine{}; ///< For the lowest cosine of any row.
  std::optional<double> max_rms{};    ///< For the RMS error, as a share of the RMS value.
  std::optional<double> min_top1{};   ///< For the share of rows whose largest element is the same.
  std::optional<double> max_kl{};     ///< For the mean KL divergence of the rows, in nats.
  /// For the share of values that are outside the `tolerance`. 0 adds that test to the others.
  std::optional<double> max_outside{};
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

  bool is_label = false; ///< It holds integers, flags or text, and any that differs is outside.

  // Along the last axis, for rows of floats that have two finite elements and are not zero in both.
  std::uint64_t rows = 0;
  std::uint64_t agreeing_rows = 0; ///< In which the largest element is at the same place.
  double lowest_cosine = 1;        ///< Minus infinity where `max_error` is infinite.
  double summed_kl = 0;            ///< From the reference's softmax; likewise infinite.

  // `compare` and `tune` set these for the outputs.
  bool is_judged = false;
  std::string fault{};          ///< Unless empty, how it misses the criteria.
  double share_used = 0;        ///< Of the error that they allow, under the tightest of them.
  std::size_t worst_sample = 0; ///< The position of the one that uses most.
  std::string untested{};       ///< Unless empty, why the samples say nothing of it.

  std::uint64_t both_infinite = 0; ///< Inside, as `both_nan` are.
  std::uint64_t masked = 0;        ///< Those of them that are minus infinity in one of the `rows`.
  /// Of the reference, over the elements that are finite on both sides.
  double lowest = std::numeric_limits<double>::infinity(), highest = -lowest;
  std::uint64_t distributions = 0; ///< The `rows` whose reference is probabilities that sum to 1.
  double summed_plain_kl = 0;      ///< Over those, with no softmax.

  /// The share of rows, or of labels, that agree.
  [[nodiscard]] std::optional<double> top1() const {
    const std::uint64_t all = is_label ? count : rows;
    if (all == 0) return std::nullopt;
    return static_cast<double>(is_label ? count - outside : agreeing_rows) /
           static_cast<double>(all);
  }

  /// The mean KL divergence of a row: of the values themselves if every row is a distribution, and
  /// else of their softmax, which suits logits and log-probabilities. There is none for other
  /// values that all lie from 0 to 1, such as a sigmoid's, since a softmax would flatten them.
  [[nodiscard]] std::optional<double> kl() const {
    constexpr double nearly_one = 1.01;
    if (rows == 0) return std::nullopt;
    if (distributions == rows) return summed_plain_kl / static_cast<double>(rows);
    if (lowest >= 0 && highest <= nearly_one) return std::nullopt;
    return summed_kl / static_cast<double>(rows);
  }

  [[nodiscard]] bool is_within() const { return outside == 0 && mismatch.empty(); }

  /// Of the elements that are not NaN or infinite alike on both sides.
  [[nodiscard]] double share_outside() const {
    const std::uint64_t compared = count - both_nan - both_infinite;
    return compared != 0 ? static_cast<double>(outside) / static_cast<double>(compared) : 0;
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
/// `totals`. That gains an entry for each name that it lacks, so it may start empty. Throws
/// `error`, changing nothing, if a tensor's data is external or disagrees with its shape.
void add_differences(std::vector<difference>& totals, const tensor_list& reference,
                     const tensor_list& outputs, tolerance allowed);

/// How to compare two models.
struct compare_options {
  tolerance allowed{};
  /// Also compare what each node of the main graph makes. Those values must all fit in memory.
  bool inside = false;
  session_options session{}; ///< Its `noise_seed` is 0 unless it is set.
  criteria required{};
  std::vector<std::string> sample_names{}; ///< For messages. Other samples go by their positions.
};

/// A value that a node of the first model makes, against its counterpart in the second.
struct node_difference {
  std::string node; ///< Its name, which may be empty.
  std::string op_type;
  difference value;
  /// By how much its relative error is above the largest among its operands.
  double growth = 0;
  /// Whether infinity or NaN begins here. That is so for one value at most: where those that reach
  /// an output begin or, if none does, the first.
  bool begins_not_finite = false;
};

/// What the samples showed, in figures and in words.
struct judgement {
  std::string verdict;            ///< One sentence, which starts with "Passed" or "Failed".
  std::vector<std::string> notes; ///< More sentences, on what the verdict rests on.
  std::size_t worst_sample = 0;   ///< The position of the one that is furthest off.
};

/// What `compare` found.
struct compare_report {
  std::vector<difference> outputs;     ///< Those of the first model.
  std::vector<node_difference> inside; ///< In the order in which the nodes run.
  std::string runtime_version;
  bool first_rounds_truly = false, second_rounds_truly = false;
  std::vector<finding> findings; ///< An error for each way in which outputs fail, and warnings.
  judgement judged{};

  /// Whether the samples test the outputs that are judged, and those meet the criteria. The values
  /// inside do not count.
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

/// Puts a verdict and its notes on a page.
void add_judgement(report_page& page, const judgement& judged, bool passed);

/// Adds the differences of a model's outputs, with the worst first.
void add_outputs(report_page& page, const std::vector<difference>& outputs, tolerance allowed);

/// Adds the differences that `compare` found inside two models.
void add_inside(report_page& page, const std::vector<node_difference>& inside);

/// Those that fail, then the others that are judged, each by how far off they are.
std::vector<const difference*> worst_outputs_first(const std::vector<difference>& outputs);

/// The places inside that are most worth a look. Each may be null.
struct inside_pointers {
  const node_difference* not_finite = nullptr;
  const node_difference* mismatch = nullptr;
  const node_difference* growth = nullptr;
};

inside_pointers pointers_into(const std::vector<node_difference>& inside);

/// Sentences on those places, the most telling first.
std::vector<std::string> describe_inside(const std::vector<node_difference>& inside);

} // namespace fewbits::rewriter
