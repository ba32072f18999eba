// What a conversion is asked to do.
#pragma once

#include <fewbits/bulk/dtype.hpp>
#include <fewbits/support/error.hpp>
#include <fewbits/support/work.hpp>
#include <fewbits/types/cast.hpp>

#include <algorithm>
#include <array>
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
  tile,    ///< 128 rows by 128 columns. For checkpoints only.
};

/// The operators that widen a weight again.
enum class weight_form {
  cast,       ///< Cast, and Mul for the scales. ONNX Runtime folds them when it loads the model.
  dequantize, ///< DequantizeLinear, as TensorRT wants it. For float8 only.
};

/// How to convert a model.
struct convert_options {
  dtype to = dtype::float16; ///< One of `target_types`, or float32 to widen a model again.
  /// Runs the operators in `to` as well, where that is safe: those in float32, and those in a
  /// 16-bit type. Not for float8.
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
  /// Globs for the floating-point inputs and outputs that become `to`. Not for float8.
  std::vector<std::string> convert_io{};
  /// Makes constants of the initializers that are also inputs, so that they can be converted.
  bool freeze_inputs = false;
  bool find_ranges = false; ///< Reads the weights once more, for `weight_report::range`.
  work_options work{};
  /// Globs for the nodes that `compute` is to leave in float32, though their weights may be stored
  /// narrow.
  std::vector<std::string> keep_compute{};
};

/// What `scan_weights` is to try.
struct scan_options {
  std::vector<dtype> types{target_types.begin(), target_types.end()};
  scaling scale = scaling::automatic; ///< As in `convert_options`.
  std::uint64_t block_size = 32;
  std::uint64_t min_elements = 1; ///< Smaller weights are passed over.
  work_options work{};
};

namespace detail {

constexpr bool is_float8_type(dtype type) { return fewbits::detail::layout_of(type).width == 8; }
constexpr bool can_compute_in(dtype type) {
  return type == dtype::float16 || type == dtype::bfloat16;
}

inline scaling scaling_of(const convert_options& options) {
  if (options.scale != scaling::automatic) return options.scale;
  return is_float8_type(options.to) ? scaling::channel : scaling::none;
}

} // namespace detail

/// Throws `error`, with the code "usage", if the options contradict each other.
inline void validate(const convert_options& options) {
  using detail::control;
  using detail::text;
  const auto refuse = [](const std::string& message, const std::string& advice) {
    detail::fail("usage", message, advice);
  };
  const bool widens = options.to == dtype::float32;
  if (!widens &&
      std::find(target_types.begin(), target_types.end(), options.to) == target_types.end()) {
    refuse("models cannot be converted to that type",
           "Choose float32, float16, bfloat16 or a float8 type.");
  }
  if (widens && detail::scaling_of(options) != scaling::none) {
    refuse("float32 needs no scales", text("Leave out ", control::scale, "."));
  }
  if (options.form == weight_form::dequantize && !detail::is_float8_type(options.to)) {
    refuse("DequantizeLinear takes no floats wider than 8 bits",
           text("Use ", control::cast_form, ", or a float8 type."));
  }
  if ((options.compute || !options.convert_io.empty()) && detail::is_float8_type(options.to)) {
    refuse(text(control::compute, " and ", control::convert_io, " need 16 bits or more"),
           "Choose float16 or bfloat16.");
  }
  if (options.compute && options.scale != scaling::automatic && options.scale != scaling::none) {
    refuse("operators cannot compute on scaled weights",
           text("Leave out ", control::scale, ", or ", control::compute, "."));
  }
  if (!options.compute && !(options.narrow.empty() && options.keep_compute.empty())) {
    refuse(text(options.narrow.empty() ? control::keep_compute : control::narrow,
                " is about the nodes that compute in 16 bits"),
           text("Add ", control::compute, "."));
  }
  if (options.scale == scaling::tile) {
    refuse("ONNX has no scales in tiles", text("Try ", control::blocks_of_32, "."));
  }
  constexpr std::uint64_t largest_block = 1U << 30;
  if (options.scale == scaling::block &&
      (options.block_size < 2 || options.block_size > largest_block)) {
    refuse("a block must have from 2 to 2^30 elements", text("Try ", control::blocks_of_32, "."));
  }
}

} // namespace fewbits::rewriter
