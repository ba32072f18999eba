// fewbits convert
#include "convert.hpp"
#include "arguments.hpp"
#include "calibration.hpp"
#include "checkpoints.hpp"
#include "commands.hpp"
#include "onnx_models.hpp"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::cli {

void add_graph_options(CLI::App& command, rw::convert_options& options) {
  add_list(command, "--keep", "GLOB", "Skip the tensors and nodes of this name", options.keep);
  add_list(command, "--keep-op", "TYPE", "Skip the nodes of this operator type", options.keep_ops);
  const auto add_glob = [&options](const std::string& glob) {
    options.convert_io.push_back(glob.empty() ? "*" : glob);
  };
  add_single(command, "--convert-io", "[GLOB]",
             "Give the inputs and outputs, or those of this name, that type too", add_glob)
      ->expected(0, 1)
      ->trigger_on_parse();
  command.add_flag("--freeze-inputs", options.freeze_inputs,
                   "Make constants of the initializers that are also inputs");
}

namespace {

struct convert_command {
  file_arguments files;
  report_argument html;
  type_arguments types;
  rw::convert_options options;
  checkpoint_conversion checkpoint;
  calibration_arguments calibration;
  std::optional<std::string> recipe;
  std::vector<CLI::Option*> set_by_recipe;

  void require_type_or_recipe(const CLI::App& command) const {
    if (!recipe && command.count("--to") == 0 && calibration.max_bytes == 0)
      throw CLI::RequiredError("--to");
    for (const CLI::Option* option : set_by_recipe) {
      if (recipe && !option->empty()) throw CLI::ExcludesError("--recipe", option->get_name());
    }
  }

  void run(console& out, const CLI::App& command) {
    calibration.inputs.sort_out(command, {&out.subject, &files.output});
    require_type_or_recipe(command);
    types.finish();
    options.to = types.to.value_or(options.to);
    options.rules = types.rules;
    checkpoint.options.mix = types.mix.value_or("");
    if (st::is_checkpoint(out.subject))
      return checkpoint.run(out, command, options, calibration, files, html);
    if (!recipe) checkpoint.choose_for_onnx(command, options);
    refuse_flags(command, {"--imatrix", "--max-size"},
                 "this is for folders and GGUF files; for an ONNX model, `fewbits tune` chooses "
                 "each layer's type, and --calibrate takes samples");
    if (recipe) refuse_flags(command, {"--calibrate"}, "a recipe says all that is done");
    convert_onnx(out, options, recipe, calibration, files, html);
  }
};

} // namespace

void add_convert(CLI::App& program, console& out) {
  CLI::App& command = add_command(program, out, "convert",
                                  "Quantise or dequantise a model, or give it mixed precision",
                                  "model.onnx small.onnx --to fp8 --keep '*embed*'");
  const auto self = std::make_shared<convert_command>();
  rw::convert_options& options = self->options;
  self->types.mix.emplace();
  self->types.add_to(
      command, "float16 (fp16), bfloat16 (bf16), float8_e4m3fn (fp8), float8_e5m2, "
               "float8_e4m3fnuz, float8_e5m2fnuz, int8, int4 or float32 (fp32); for a "
               "checkpoint also mxfp8, mxfp4 or nvfp4; for GGUF a block type such as q8_0, a mix "
               "such as q4_k_m, or copy");
  command.add_flag("--compute", options.compute,
                   "Mixed precision: run the operators in that type too, where that is safe. "
                   "Without it the conversion is weight-only");
  add_scale(command, options.scale, options.block_size);
  add_choice(command, "--form", options.form,
             std::map<std::string, rw::weight_form>{{"cast", rw::weight_form::cast},
                                                    {"dequantize", rw::weight_form::dequantize}},
             "How float8 and integers are read: cast for ONNX Runtime (default), or dequantize, "
             "with standard operators only, for TensorRT");
  add_choice(command, "--saturation", options.saturation, rw::saturation_names,
             "Convert even the tensors that overflow or underflow, with this saturation");
  add_min_elements(command, options.min_elements, "Skip smaller tensors (1024 in ONNX, else 0)");
  add_graph_options(command, options);
  add_list(command, "--narrow", "GLOB",
           "Convert these nodes or tensors, though the rules would skip them", options.narrow);
  add_list(command, "--keep-compute", "GLOB",
           "Compute these nodes in float32, though their weights may be converted",
           options.keep_compute);
  self->checkpoint.add_to(command);
  self->set_by_recipe = command.get_options([](CLI::Option* option) {
    const bool is_hidden = option->get_group().empty();
    return !is_hidden && !is_listed(option->get_name(), "--help --json --quiet");
  });
  command
      .add_option("--recipe", self->recipe,
                  "Convert as a file from `tune --save-recipe` says, in place of the options above")
      ->type_name("FILE.json");
  self->files.add_to(command, out);
  self->calibration.add_to(command);
  self->html.add_to(command);
  command.callback([self, &out, &command] { self->run(out, command); });
}

} // namespace fewbits::cli
