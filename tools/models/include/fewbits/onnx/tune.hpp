// Converting as much of a model to 16 bits, or to integers, as its samples allow.
#pragma once

#include <fewbits/models/options.hpp>
#include <fewbits/models/reports.hpp>
#include <fewbits/onnx/compare.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter {

/// How far the search has come. For integers it counts weights, and those in the narrowest form.
struct tune_progress {
  std::size_t attempts = 0;
  std::size_t narrow_nodes = 0; ///< In the best choice that has passed.
  std::size_t nodes = 0;        ///< All that work in float32 in the original.
};

/// How to tune a model.
struct tune_options {
  /// The type, and what to keep in any case. A 16-bit type implies `compute`, and int8
  /// `dynamic_activations`.
  convert_options convert{};
  /// The tolerance that `required` falls back on.
  tolerance allowed{};
  /// If set, this says whether the outputs for one sample are good enough, and any margin is its
  /// own affair. The criteria that are set must hold as well; with none, it decides alone.
  std::function<bool(const tensor_list& expected, const tensor_list& outputs)> validate{};
  /// When the search ends at the latest. The result is still verified afterwards.
  std::optional<std::chrono::duration<double>> time_limit{};
  /// Called before each attempt. Returning false ends the search as the time limit would.
  std::function<bool(const tune_progress&)> keep_searching{};
  /// The search runs on this library's CPU provider, and the result is verified on `provider`.
  runtime_options runtime{};
  criteria required{}; ///< The search leaves a tenth of the error that they allow to spare.
  std::vector<std::string> sample_names{}; ///< For messages. Other samples go by their positions.
  std::uint64_t noise_seed = 0;            ///< As in `session_options`.
};

/// What `tune` found.
struct tune_report {
  convert_report conversion; ///< Its nodes say what stayed in float32, and why.
  convert_options replay;    ///< With these, `convert` makes the same model, and runs nothing.
  std::vector<difference> outputs; ///< Of the converted model, over all the samples.
  std::size_t attempts = 0;
  bool stopped_early = false; ///< By the time limit or by `keep_searching`.
  judgement judged{};
  /// The positions of the samples that passed though the search never saw them.
  std::vector<std::size_t> held_back{};
};

/// Converts a model as `convert` does with `compute`, with as many nodes in 16 bits as leave every
/// sample's outputs close to what they were. On a CPU the values are truly rounded, as a GPU would
/// round them. The same model, samples and runtime give the same result, unless the search is
/// stopped early; the best choice so far is then taken, which may be all float32. From five
/// samples up, every fourth is held back to test the choice. A result with under half of the matrix
/// multiplications in 16 bits comes with the warning "little-gain".
///
/// For int8 it gives as many products as pass the dynamic form, and for int4 as many matrices as
/// pass 4 bits. The other weights get 8 bits, or stay wide.
///
/// Throws `error`, changing nothing, if the model cannot be run, or if nothing narrow can pass.
/// The code is then "tolerance", and the advice names one that could be met. It is "untested" if
/// the samples say nothing of an output, and "unmatched" if a name in the options matches nothing.
tune_report tune(model& source, const std::vector<tensor_list>& samples, tune_options options = {});

} // namespace fewbits::rewriter
