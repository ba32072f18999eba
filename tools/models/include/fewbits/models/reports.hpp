// What a conversion did to a model, and what it would do.
#pragma once

#include <fewbits/bulk/dtype.hpp>
#include <fewbits/models/error.hpp>
#include <fewbits/models/options.hpp>
#include <fewbits/scaled/loss.hpp>
#include <fewbits/scaled/scheme.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter {

/// The root-mean-square error of a conversion, as a share of the root-mean-square value.
inline double relative_error(const conversion_loss& loss) {
  return loss.squared_magnitude > 0 ? std::sqrt(loss.squared_error / loss.squared_magnitude) : 0;
}

/// Why something was left as it is.
struct reason {
  std::string code; ///< For programs: "small", "overflow" and so on.
  std::string text; ///< For people.
};

/// Infinities count and NaNs do not. With no values at all, `lowest` is above `highest`.
struct value_range {
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -std::numeric_limits<double>::infinity();
  /// How many finite values have a magnitude from 2^key up to 2^(key + 1).
  std::map<int, std::uint64_t> by_exponent{};
};

/// How a weight is held once it is narrow.
struct weight_format {
  /// With its groups, as they are in a matrix with a row for each output.
  fewbits::scheme scheme = fewbits::scheme::plain(dtype::float16);
  scaling scale = scaling::none; ///< Never `automatic`.
  std::size_t axis = 0;          ///< That the channels or the blocks lie along.
  std::uint64_t block_size = 0;  ///< 0 unless in blocks or tiles.
};

/// What a product with integer weights does to its other operand.
enum class activation_rounding {
  none,
  blocks,  ///< To 8 bits, with a scale for each block of a row.
  dynamic, ///< To 8 bits, with one scale and one zero point for all of it.
};

/// One weight, and what became of it.
struct weight_report {
  std::string name;
  dtype from = dtype::float32;
  std::vector<std::int64_t> shape;
  std::uint64_t bytes_before = 0;
  std::uint64_t bytes_after = 0;         ///< With its scales.
  std::optional<conversion_loss> loss;   ///< If it was measured, even if it was then left.
  std::optional<reason> left;            ///< Unset if it was converted.
  std::optional<value_range> range;      ///< Of its original values, if `find_ranges` was set.
  std::optional<weight_format> format{}; ///< Set if it was converted.
  /// Set if it had scales before, which says more than `from` can.
  std::optional<weight_format> was{};
  /// For integers in an ONNX model: whether operators read them as they are. If not, the runtime
  /// widens them first, and they save only disk.
  std::optional<bool> stays_narrow{};
  /// Another weight with the same values, whose integers it now shares.
  std::optional<std::string> same_as{};
  std::string layer{}; ///< The first node that reads it, past any that only rearrange it.
  /// Of its values once they are divided by their scales, if it has any and `find_ranges` was set.
  std::optional<value_range> scaled_range{};
  /// Why its `format` is not the one that was asked for, or not that type's usual one.
  std::optional<reason> fallback{};
  /// Set if ONNX Runtime's own products read it. Of several, the coarsest counts.
  std::optional<activation_rounding> activations{};
  /// Whether it was rounded to suit its inputs. Its `loss` is then larger, and says little.
  bool is_calibrated = false;
};

enum class calibration_source { own_text, token_ids, imatrix, samples };

/// How far a model's output is from the original's.
struct output_error {
  std::optional<double> kl{}, top1{}, relative_error{};
};

/// What calibration went by, and what it gained.
struct calibration_report {
  calibration_source source = calibration_source::own_text;
  std::uint64_t used = 0, held_out = 0; ///< Tokens, or an ONNX model's samples.
  /// On what was held out or, with one sample, on that. Empty for an importance matrix.
  output_error calibrated{}, plain{};
  std::string output{};   ///< Which of an ONNX model's outputs those are for.
  bool is_applied = true; ///< False if `plain` was better, and is what the model got.
};

/// One node that worked in float32, and what became of it.
struct node_report {
  std::string name; ///< Its own or, if it has none, that of its first output.
  std::string op_type;
  std::optional<reason> left; ///< Unset if it now works in 16 bits.
};

/// A number before and after.
struct version_change {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

/// What a conversion did.
struct convert_report {
  /// Every floating-point constant wider than the target, by first use.
  std::vector<weight_report> weights;
  std::vector<node_report> nodes;        ///< Empty unless `compute` was asked for.
  std::vector<std::string> converted_io; ///< The inputs and outputs whose type changed.
  std::uint64_t casts = 0;               ///< The Casts that were added between 16 bits and float32.
  version_change opset;
  version_change ir_version;
  bool inlined_functions = false; ///< Whether the model's own functions had to be inlined.
  std::vector<finding> warnings;
  std::optional<calibration_report> calibration{};
};

/// How much of a model has one element type.
struct type_summary {
  std::uint64_t tensors = 0;
  std::uint64_t elements = 0;
  std::uint64_t bytes = 0;
};

/// What one type would do to one weight.
struct type_effect {
  scheme type = dtype::float16; ///< As it was asked for.
  bool scaled = false;
  conversion_loss loss{};
  std::optional<reason> damage; ///< Set if it would overflow, lose an infinity or mostly underflow.
};

/// One floating-point weight.
struct weight_summary {
  std::string name;
  dtype type = dtype::float32;
  std::vector<std::int64_t> shape;
  value_range range;
  std::vector<type_effect> effects; ///< For each type asked about that is narrower than its own.
  std::string layer{};              ///< As in `weight_report`.
};

} // namespace fewbits::rewriter
