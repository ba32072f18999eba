// What a conversion is asked to do.
#pragma once

#include "../support/error.hpp"
#include "../support/work.hpp"
#include <fewbits/bulk/dtype.hpp>
#include <fewbits/scaled/scheme.hpp>
#include <fewbits/types/cast.hpp>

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
  tile,    ///< 128 rows by 128 columns. For checkpoints only.
};

/// The operators that widen a weight again.
enum class weight_form {
  /// Cast, and Mul for the scales, which ONNX Runtime folds when it loads the model. Matrices of
  /// integers go straight to operators of its own.
  cast,
  dequantize, ///< DequantizeLinear, as TensorRT wants it. For float8 and integers.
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
  /// Globs for the nodes that `compute` is to narrow though its rules advise against it, or for the
  /// embeddings and heads that are to have 4 bits too.
  std::vector<std::string> narrow{};
  /// Globs for the floating-point inputs and outputs that become `to`. Not for float8.
  std::vector<std::string> convert_io{};
  /// Makes constants of the initializers that are also inputs, so that they can be converted.
  bool freeze_inputs = false;
  bool find_ranges = false; ///< Reads the weights once more, for `weight_report::range`.
  work_options work{};
  /// 8 or 4 stores the weights as integers, in place of `to`. They go in blocks of 32, unless
  /// `scale` or the `dequantize` form asks otherwise.
  int integer_bits = 0;
  std::optional<scale_rule> rule{}; ///< For blocks of integers. Unset, it is `least_error`.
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

inline bool makes_integers(const convert_options& options) { return options.integer_bits != 0; }

/// What was asked for, whatever the scales.
inline scheme target_of(const convert_options& options) {
  if (!makes_integers(options)) return scheme::plain(options.to);
  return options.integer_bits == 4 ? scheme::int4() : scheme::int8();
}

/// For weights that are widened again in the graph.
inline scaling scaling_of(const convert_options& options) {
  if (makes_integers(options)) return scaling::channel;
  if (options.scale != scaling::automatic) return options.scale;
  return is_float8_type(options.to) ? scaling::channel : scaling::none;
}

constexpr std::size_t smallest_integer_block = 16;

inline void validate_for_integers(const convert_options& options) {
  const char* const name = target_of(options).name;
  if (options.integer_bits != 8 && options.integer_bits != 4) {
    fail("usage", text("there are no integers of ", options.integer_bits, " bits"),
         "Choose 8 or 4.");
  }
  if (options.compute || !options.convert_io.empty()) {
    fail("usage", text(control::compute, " and ", control::convert_io, " need 16 bits or more"),
         text("Convert to float16 with them first, and then to ", name, "."));
  }
  if (!options.keep_compute.empty()) {
    fail("usage", text(control::keep_compute, " is about the nodes that compute in 16 bits"),
         text("Use ", control::keep, " to leave a weight as it is."));
  }
  if (options.saturation) {
    fail("usage", text(name, " always saturates, and has no infinity"),
         text("Leave out ", control::saturation, "."));
  }
  if (options.integer_bits == 8 && !options.narrow.empty()) {
    fail("usage", text(control::narrow, " gives 4 bits to embeddings and heads"),
         "Leave it out, or choose int4.");
  }
  const std::uint64_t block = options.block_size;
  if (options.scale == scaling::block) {
    // ONNX Runtime refuses most other sizes, and up to 1.26 gives garbage for 512 with no error.
    if (block >= smallest_integer_block && block <= 256 && (block & (block - 1)) == 0) return;
    fail("usage", text("ONNX Runtime cannot multiply by integers in blocks of ", block),
         "Choose 16, 32, 64, 128 or 256.");
  }
  const bool has_channels = options.integer_bits == 8 && options.form == weight_form::dequantize;
  if (options.scale == scaling::automatic || (options.scale == scaling::channel && has_channels)) {
    return;
  }
  fail("usage", text(name, " needs a scale for each block"),
       text("Leave out ", control::scale, ". Only int8 with ", control::dequantize_form,
            " can have one for each channel."));
}

} // namespace detail

/// Throws `error`, with the code "usage", if the options contradict each other.
inline void validate(const convert_options& options) {
  using detail::control;
  using detail::text;
  const auto refuse = [](const std::string& message, const std::string& advice) {
    detail::fail("usage", message, advice);
  };
  if (detail::makes_integers(options)) return detail::validate_for_integers(options);
  if (options.rule.value_or(scale_rule::standard) != scale_rule::standard) {
    refuse("the scales of floats in an ONNX model follow the standard rule",
           text("Leave out ", control::scale_rule, ", or choose int8 or int4."));
  }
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
