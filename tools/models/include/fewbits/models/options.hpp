// What a conversion is asked to do.
#pragma once

#include <fewbits/bulk/dtype.hpp>
#include <fewbits/models/work.hpp>
#include <fewbits/scaled/scheme.hpp>
#include <fewbits/types/cast.hpp>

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

/// Which elements of a weight share a scale, for a scheme that leaves its groups open.
enum class scaling {
  automatic, ///< Blocks of 32 for integers, `channel` for float8, and else `none`.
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

/// Gives the tensors of some names another type than `to`. Of several that match, the first wins.
struct type_rule {
  std::string glob;
  scheme to; ///< With groups of its own or the usual ones, whatever `scale` says.
};

/// How to convert a model.
struct convert_options {
  /// One of `target_types`, `scheme::int8()` or `int4()`, or float32 to widen a model again.
  scheme to = dtype::float16;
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
  /// Globs for the nodes that `compute` is to narrow though its rules advise against it. Without
  /// it, for the weights that are to get the form that was asked for all the same.
  std::vector<std::string> narrow{};
  /// Globs for the floating-point inputs and outputs that become `to`. Not for float8.
  std::vector<std::string> convert_io{};
  /// Makes constants of the initializers that are also inputs, so that they can be converted.
  bool freeze_inputs = false;
  bool find_ranges = false; ///< Reads the weights once more, for `weight_report::range`.
  work_options work{};
  std::optional<scale_rule> rule{}; ///< Unset, it is `usual_rule`.
  /// Globs for the nodes that `compute` is to leave in float32, though their weights may be stored
  /// narrow.
  std::vector<std::string> keep_compute{};
  std::vector<type_rule> rules{}; ///< Each names weights, or the nodes that read them.
  /// For int8: has products round all of an operand under one scale, where that is safe, which is
  /// the fastest form on a CPU. Weights that a rule names are left out.
  bool dynamic_activations = false;
};

/// What `scan_weights` is to try.
struct scan_options {
  std::vector<scheme> types{dtype::float16,     dtype::bfloat16,        dtype::float8_e4m3fn,
                            dtype::float8_e5m2, dtype::float8_e4m3fnuz, dtype::float8_e5m2fnuz,
                            scheme::int8(),     scheme::int4(),         scheme::mxfp8(),
                            scheme::mxfp4(),    scheme::nvfp4()};
  scaling scale = scaling::automatic; ///< As in `convert_options`, for the types that can have it.
  std::uint64_t block_size = 32;
  std::uint64_t min_elements = 1; ///< Smaller weights are passed over.
  work_options work{};
};

/// Whether `compute` can give operators this type.
constexpr bool can_compute_in(const scheme& type) {
  return type == dtype::float16 || type == dtype::bfloat16;
}

/// Throws `error`, with the code "usage", if the options contradict each other.
void validate(const convert_options& options);

} // namespace fewbits::rewriter
