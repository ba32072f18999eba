// The command's names for the options and calls that the library's messages refer to.
#pragma once

#include <fewbits/models/controls.hpp>

namespace fewbits::cli {

constexpr const char* flag_for(rewriter::control which) {
  using rewriter::control;
  switch (which) {
  case control::compute: return "--compute";
  case control::convert_io: return "--convert-io";
  case control::freeze_inputs: return "--freeze-inputs";
  case control::keep: return "--keep";
  case control::keep_ops: return "--keep-op";
  case control::keep_compute: return "--keep-compute";
  case control::narrow: return "--narrow";
  case control::rules: return "--rule";
  case control::zero_point: return "--zero-point";
  case control::scale: return "--scale";
  case control::blocks_of_32: return "--scale block:32";
  case control::cast_form: return "--form cast";
  case control::dequantize_form: return "--form dequantize";
  case control::to: return "--to";
  case control::layout: return "--layout";
  case control::scale_rule: return "--scale-rule";
  case control::dynamic_activations: return "--activations dynamic";
  case control::saturation: return "--saturation";
  case control::name_space: return "--namespace";
  case control::calibrate: return "--calibrate";
  case control::token_ids: return "--inputs";
  case control::max_size: return "--max-size";
  case control::imatrix: return "--imatrix";
  case control::dry_run: return "--dry-run";
  case control::split: return "--split";
  case control::overwrite: return "--overwrite";
  case control::single_data_file: return "--external-data single";
  case control::atol: return "--atol";
  case control::outputs: return "--output";
  case control::min_cosine: return "--min-cosine";
  case control::max_rms: return "--max-rms";
  case control::min_top1: return "--min-top1";
  case control::max_kl: return "--max-kl";
  case control::max_outside: return "--max-outside";
  case control::inside: return "--inside";
  case control::real_inputs: return "--inputs";
  case control::input_shapes: return "--shape";
  case control::runtime_library: return "--runtime";
  case control::inspect: return "`fewbits inspect`";
  case control::run: return "`fewbits run`";
  case control::check_for_onnxruntime: return "`fewbits check --target onnxruntime`";
  case control::infer_shapes: return "`fewbits edit --infer-shapes`";
  case control::raise_to_opset_13: return "`fewbits edit --opset 13`";
  case control::set_dimension: return "`fewbits edit --dim`";
  }
  return "";
}

} // namespace fewbits::cli
