// Which options make sense for an ONNX model, and which schemes its runtimes can take.
#include "targets.hpp"

#include <algorithm>
#include <string>

namespace fewbits::rewriter {
namespace detail {
namespace {

[[noreturn]] void refuse(const std::string& message, const std::string& advice) {
  fail("usage", message, advice);
}

void validate_integers(const scheme& to, weight_form form) {
  const bool dequantizes = form == weight_form::dequantize;
  if (to.has_zero_points() && dequantizes) {
    refuse("TensorRT takes no zero points but 0",
           text("Leave out ", control::zero_point, ", or use ", control::cast_form, "."));
  }
  const scaling scale = scaling_of(to);
  if (scale == scaling::block) {
    // ONNX Runtime refuses most other sizes, and up to 1.26 gives garbage for 512 with no error.
    const std::size_t block = to.block;
    if (block >= smallest_integer_block && block <= 256 && (block & (block - 1)) == 0) return;
    refuse(text("ONNX Runtime cannot multiply by integers with group size ", block),
           "Choose 16, 32, 64, 128 or 256.");
  }
  if (scale == scaling::automatic) return;
  if (scale == scaling::channel && to.bits == 8 && !to.has_zero_points()) return;
  refuse(text("in an ONNX model, ", to.name, to.has_zero_points() ? " with zero points" : "",
              " needs a scale for each block",
              to.bits == 8 && !to.has_zero_points() ? " or channel" : ""),
         text("Try ", control::blocks_of_32, "."));
}

void validate_floats(const scheme& to) {
  if (to.is_microscaled()) {
    refuse(text(to.name, " is for checkpoints, as ONNX Runtime has no kernel for it"),
           "For an ONNX model, choose int4 or int8.");
  }
  if (to.element == dtype::float32) {
    if (to.has_scales()) refuse("float32 needs no scales", text("Leave out ", control::scale, "."));
  } else if (std::find(target_types.begin(), target_types.end(), to.element) ==
             target_types.end()) {
    refuse(text("ONNX models cannot be converted to ", to.name),
           "Choose float32, float16, bfloat16, int8, int4, float8_e4m3fn or another of ONNX's "
           "float8 types.");
  }
  const scaling scale = scaling_of(to);
  if (scale == scaling::tile) {
    refuse("ONNX has no scales for 2-D blocks", text("Try ", control::blocks_of_32, "."));
  }
  constexpr std::size_t largest_block = 1U << 30;
  if (scale == scaling::block && (to.block < 2 || to.block > largest_block)) {
    refuse("a block must have from 2 to 2^30 elements", text("Try ", control::blocks_of_32, "."));
  }
}

void validate_compute(const convert_options& options, const scheme& to) {
  if ((options.compute || !options.convert_io.empty()) && to.bits <= 8) {
    refuse(text(control::compute, " and ", control::convert_io, " need 16 bits or more"),
           to.is_integer ? text("Convert to float16 with them first, and then to ", to.name, ".")
                         : "Choose float16 or bfloat16.");
  }
  if (options.compute && to.has_scales()) {
    refuse("operators cannot compute on scaled weights",
           text("Leave out ", control::scale, ", or ", control::compute, "."));
  }
  if (options.compute && !options.rules.empty() && to != dtype::float32) {
    refuse(text(control::compute, " has one type for all that it converts"),
           text("Convert with it first, and then with ", control::rules, "."));
  }
  if (!options.compute && !options.keep_compute.empty()) {
    refuse(text(control::keep_compute, " is about the nodes that compute in 16 bits"),
           to.is_integer ? text("Use ", control::keep, " to leave a weight as it is.")
                         : text("Add ", control::compute, "."));
  }
}

void validate_dynamic(const convert_options& options, const scheme& to) {
  if (!to.is_integer || to.bits != 8) {
    refuse(text("in an ONNX model, ", control::dynamic_activations, " is for int8"),
           "Choose int8, or leave it out.");
  }
  if (options.form == weight_form::dequantize || to.has_zero_points() || to.block != 0) {
    refuse(text(control::dynamic_activations, " has a form and scales of its own"),
           text("Leave out ", control::scale, ", ", control::zero_point, " and ",
                control::dequantize_form, "."));
  }
}

} // namespace
} // namespace detail

void validate(const convert_options& options) {
  using namespace detail;
  std::vector<scheme> all{target_of(options)};
  for (const type_rule& rule : options.rules) {
    all.push_back(with_scaling(rule.to, scaling::automatic, 0));
  }
  for (const scheme& to : all) {
    to.is_integer ? validate_integers(to, options.form) : validate_floats(to);
    if (to.has_scales() && to.scales != scale_format::float32) {
      refuse("the operators of an ONNX model decide what type its scales have",
             text("Leave out scales:", name_of(to.scale_type()), "."));
    }
    if (to.has_scales()) require_rule_applies(with_usual_groups(to), options.rule);
  }
  validate_compute(options, all.front());
  if (options.dynamic_activations) validate_dynamic(options, all.front());
  const auto any = [&all](const auto& test) { return std::any_of(all.begin(), all.end(), test); };
  if (options.rule.value_or(scale_rule::standard) != scale_rule::standard &&
      !any([](const scheme& to) { return to.has_scales(); })) {
    require_rule_applies(all.front(), options.rule);
  }
  if (options.saturation && !any([](const scheme& to) { return !to.is_integer; })) {
    refuse(text(options.to.name, " always saturates, and has no infinity"),
           text("Leave out ", control::saturation, "."));
  }
  if (options.form == weight_form::dequantize && !any([](auto& to) { return to.bits <= 8; })) {
    refuse("DequantizeLinear takes no floats wider than 8 bits",
           text("Use ", control::cast_form, ", or a float8 type."));
  }
}

} // namespace fewbits::rewriter
