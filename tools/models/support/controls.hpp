// The options and calls that messages and advice refer to.
//
// Each front end has its own names for them: `keep_ops` in C++ is a flag of the command. So a
// message names a `control`, and the program decides how that is spelt.
#pragma once

namespace fewbits::rewriter::detail {

enum class control {
  // Converting
  compute,
  convert_io,
  freeze_inputs,
  keep,
  keep_ops,
  keep_compute,
  narrow,
  scale,
  blocks_of_32,
  cast_form,
  dequantize_form,
  // Checkpoints
  to,
  layout,
  scale_rule,
  dynamic_activations,
  saturation,
  name_space,
  // Saving
  dry_run,
  overwrite,
  single_data_file,
  // Running
  atol,
  outputs,
  min_cosine,
  max_rms,
  min_top1,
  max_kl,
  max_outside,
  inside,
  real_inputs,
  input_shapes,
  runtime_library,
  // Other calls
  inspect,
  run,
  check_for_onnxruntime,
  infer_shapes,
  raise_to_opset_13,
  set_dimension,
};

constexpr const char* name_in_library(control which) {
  switch (which) {
  case control::compute: return "`compute`";
  case control::convert_io: return "`convert_io`";
  case control::freeze_inputs: return "`freeze_inputs`";
  case control::keep: return "`keep`";
  case control::keep_ops: return "`keep_ops`";
  case control::keep_compute: return "`keep_compute`";
  case control::narrow: return "`narrow`";
  case control::scale: return "`scale`";
  case control::blocks_of_32: return "a `block_size` of 32";
  case control::cast_form: return "the `cast` form";
  case control::dequantize_form: return "the `dequantize` form";
  case control::to: return "`to`";
  case control::layout: return "`layout`";
  case control::scale_rule: return "`rule`";
  case control::dynamic_activations: return "`dynamic_activations`";
  case control::saturation: return "`saturation`";
  case control::name_space: return "`name_space`";
  case control::dry_run: return "`dry_run`";
  case control::overwrite: return "`overwrite`";
  case control::single_data_file: return "the `single` layout of external data";
  case control::atol: return "atol";
  case control::outputs: return "`outputs`";
  case control::min_cosine: return "min_cosine";
  case control::max_rms: return "max_rms";
  case control::min_top1: return "min_top1";
  case control::max_kl: return "max_kl";
  case control::max_outside: return "max_outside";
  case control::inside: return "`inside`";
  case control::real_inputs: return "`read_sample`";
  case control::input_shapes: return "other `shapes`";
  case control::runtime_library: return "the `library` option";
  case control::inspect: return "`inspect`";
  case control::run: return "`run`";
  case control::check_for_onnxruntime: return "`check` with the target `onnxruntime`";
  case control::infer_shapes: return "The editor's `infer_shapes`";
  case control::raise_to_opset_13: return "The editor's `raise_opset(13)`";
  case control::set_dimension: return "the editor's `set_dimension`";
  }
  return "";
}

/// A front end with names of its own sets this once, before any work starts.
inline const char* (*name_control)(control) = name_in_library;

} // namespace fewbits::rewriter::detail
