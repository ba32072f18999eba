// What a conversion is asked to do, and what it reports.
#pragma once

#include <fewbits/onnx/base/error.hpp>
#include <fewbits/onnx/base/work.hpp>
#include <fewbits/onnx/weights/range.hpp>
#include <fewbits/onnx/weights/scan.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter {

/// The types that a model can be converted to.
inline constexpr std::array<dtype, 6> target_types{dtype::float16,         dtype::bfloat16,
                                                   dtype::float8_e4m3fn,   dtype::float8_e5m2,
                                                   dtype::float8_e4m3fnuz, dtype::float8_e5m2fnuz};

/// Which elements of a weight share a scale. Scales are float32, and map the largest magnitude
/// among those elements to the type's largest value.
enum class scaling {
  automatic, ///< `channel` for float8, else `none`.
  none,
  tensor,
  channel, ///< Each output channel of the operator that reads the weight.
  block,   ///< `block_size` elements along the axis that the operator sums over.
};

/// The operators that widen a weight again.
enum class weight_form {
  cast,       ///< Cast, and Mul for the scales. ONNX Runtime folds them when it loads the model.
  dequantize, ///< DequantizeLinear, as TensorRT wants it. For float8 only.
};

/// How to convert a model.
struct convert_options {
  dtype to = dtype::float16; ///< One of `target_types`.
  /// Runs the float32 operators in `to` as well, where that is safe. For the 16-bit types only.
  bool compute = false;
  scaling scale = scaling::automatic;
  std::uint64_t block_size = 32;
  weight_form form = weight_form::cast;
  /// Unset, a weight that would overflow, lose an infinity or mostly underflow is left as it is.
  /// Set, it is converted under this policy, and a warning says what was lost.
  std::optional<fewbits::saturation> saturation{};
  std::uint64_t min_elements = 1024;   ///< Smaller weights are not worth a Cast.
  std::vector<std::string> keep{};     ///< Globs for the tensors and nodes to leave as they are.
  std::vector<std::string> keep_ops{}; ///< Operator types to leave as they are.
  /// Globs for the nodes that `compute` is to narrow though its rules advise against it.
  std::vector<std::string> narrow{};
  /// Globs for the float32 inputs and outputs that become `to`. For the 16-bit types only.
  std::vector<std::string> convert_io{};
  /// Makes constants of the initializers that are also inputs, so that they can be converted.
  bool freeze_inputs = false;
  bool find_ranges = false; ///< Reads the weights once more, for `weight_report::range`.
  work_options work{};
};

/// One weight, and what became of it.
struct weight_report {
  std::string name;
  dtype from = dtype::float32;
  std::vector<std::int64_t> shape;
  std::uint64_t bytes_before = 0;
  std::uint64_t bytes_after = 0;       ///< With its scales.
  std::optional<conversion_loss> loss; ///< If it was measured, even if it was then left.
  std::optional<reason> left;          ///< Unset if it was converted.
  std::optional<value_range> range;    ///< Of its original values, if `find_ranges` was set.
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
  std::vector<weight_report>
      weights; ///< Every floating-point constant wider than the target, by first use.
  std::vector<node_report> nodes;        ///< Empty unless `compute` was asked for.
  std::vector<std::string> converted_io; ///< The inputs and outputs whose type changed.
  std::uint64_t casts = 0;               ///< The Casts that were added between 16 bits and float32.
  version_change opset;
  version_change ir_version;
  bool inlined_functions = false; ///< Whether the model's own functions had to be inlined.
  std::vector<finding> warnings;
};

/// Throws `error`, with the code "usage", if the options contradict each other.
inline void validate(const convert_options& options) {
  const auto refuse = [](const char* message, const char* advice) {
    detail::fail("usage", message, advice);
  };
  if (std::find(target_types.begin(), target_types.end(), options.to) == target_types.end()) {
    refuse("models cannot be converted to that type", "Choose float16, bfloat16 or a float8 type.");
  }
  if (options.form == weight_form::dequantize && size_of(options.to) != 1) {
    refuse("DequantizeLinear takes no 16-bit floats", "Use --form cast, or a float8 type.");
  }
  if ((options.compute || !options.convert_io.empty()) && size_of(options.to) != 2) {
    refuse("--compute and --convert-io need a 16-bit type", "Choose float16 or bfloat16.");
  }
  if (options.compute && options.scale != scaling::automatic && options.scale != scaling::none) {
    refuse("operators cannot compute on scaled weights", "Leave out --scale, or --compute.");
  }
  if (!options.compute && !options.narrow.empty()) {
    refuse("--narrow is about the nodes that compute in 16 bits", "Add --compute.");
  }
  constexpr std::uint64_t largest_block = 1U << 30;
  if (options.scale == scaling::block &&
      (options.block_size < 2 || options.block_size > largest_block)) {
    refuse("a block must have from 2 to 2^30 elements", "Try --scale block:32.");
  }
}

} // namespace fewbits::rewriter
