// The options and calls that messages and advice refer to.
//
// Each front end has its own names for them: `keep_ops` in C++ is a flag of the command. So a
// message names a `control`, and the program decides how that is spelt.
#pragma once

namespace fewbits::rewriter {

enum class control {
  // Converting
  compute,
  convert_io,
  freeze_inputs,
  keep,
  keep_ops,
  keep_compute,
  narrow,
  rules,
  zero_point,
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
  // Calibrating
  calibrate,
  token_ids,
  max_size,
  imatrix,
  // Saving
  dry_run,
  overwrite,
  split,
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

/// Gives messages a front end's own names. Where `name_for` returns null, they keep the name that
/// C++ has. Call it once, before any work starts.
void set_control_names(const char* (*name_for)(control));

/// How messages spell a control.
const char* name_control(control which);

} // namespace fewbits::rewriter
