// fewbits convert
#include "convert.hpp"
#include "arguments.hpp"
#include "calibration.hpp"
#include "checkpoints.hpp"
#include "commands.hpp"
#include "onnx_models.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

using weight_list = std::vector<const rw::weight_report*>;

double error_of(const rw::weight_report* weight) {
  return rw::relative_error(weight->loss.value_or(conversion_loss{}));
}

/// Small tensors come in hundreds, so only the first few are named.
void print_left(console& out, weight_list left) {
  if (left.empty()) return;
  std::stable_sort(left.begin(), left.end(),
                   [](auto* a, auto* b) { return a->bytes_before > b->bytes_before; });
  constexpr std::size_t small_shown = 5;
  table others;
  table small;
  std::uint64_t bytes = 0;
  for (const rw::weight_report* weight : left) {
    const rw::reason why = weight->left.value_or(rw::reason{});
    (why.code == "small" ? small : others)
        .push_back({weight->name, list_text(weight->shape), why.text});
    bytes += weight->bytes_before;
  }
  const std::size_t shown = std::min(small.size(), small_shown);
  others.insert(others.end(), small.begin(), small.begin() + static_cast<std::ptrdiff_t>(shown));
  out.line("Left " + counted(left.size(), "tensor") + " alone (" + size_text(bytes) + "):");
  out.rows(others);
  if (shown < small.size()) {
    out.line("  and " + std::to_string(small.size() - shown) + " more as small; --json lists them");
  }
}

/// Nodes come in hundreds too, so each reason gets one row.
void print_nodes(console& out, const std::vector<rw::node_report>& nodes, dtype to) {
  struct group {
    const rw::node_report* first;
    std::size_t count;
  };
  std::vector<group> groups;
  std::map<std::string, std::size_t> by_code;
  std::size_t narrow = 0;
  for (const rw::node_report& node : nodes) {
    if (!node.left) {
      ++narrow;
      continue;
    }
    const auto [entry, is_new] = by_code.try_emplace(node.left->code, groups.size());
    if (is_new) groups.push_back({&node, 0});
    ++groups[entry->second].count;
  }
  const bool widens = to == dtype::float32;
  std::string heading =
      text(narrow, " of ", counted(nodes.size(), widens ? "16-bit node" : "float32 node"),
           " now in ", name_of(to), ".");
  if (!groups.empty()) {
    heading += text(" These stay in ", widens ? "16 bits" : "float32", "; --json lists them all:");
  }
  out.line(heading);
  table rows;
  for (const auto& [first, count] : groups) {
    rows.push_back({name_and_more(first->name, count), first->left.value_or(rw::reason{}).text});
  }
  out.rows(rows);
}

} // namespace

void print_converted(console& out, weight_list converted, const std::string& to) {
  std::uint64_t before = 0;
  std::uint64_t after = 0;
  for (const rw::weight_report* weight : converted) {
    before += weight->bytes_before;
    after += weight->bytes_after;
  }
  if (converted.empty()) return out.line("No tensor to convert to " + to + ".");
  out.line("Converted " + counted(converted.size(), "tensor") + " to " + to + ": " +
           size_text(before) + " -> " + size_text(after));
  // Calibration adds to a weight's own error, so that would only mislead.
  if (std::none_of(converted.begin(), converted.end(), [](auto* next) { return next->loss; }) ||
      std::any_of(converted.begin(), converted.end(),
                  [](auto* next) { return next->is_calibrated; })) {
    return;
  }

  constexpr std::size_t worst_shown = 5;
  std::stable_sort(converted.begin(), converted.end(),
                   [](auto* a, auto* b) { return error_of(a) > error_of(b); });
  converted.resize(std::min(converted.size(), worst_shown));
  table worst{{"Worst errors", "shape", "relative RMS", "largest", "became zero"}};
  for (const rw::weight_report* weight : converted) {
    const conversion_loss loss = weight->loss.value_or(conversion_loss{});
    worst.push_back({weight->name, list_text(weight->shape),
                     formatted("%.3g%%", 100 * error_of(weight)), formatted("%.3g", loss.max_error),
                     std::to_string(loss.underflow)});
  }
  out.rows(worst);
}

void print_formats(console& out, const weight_list& converted) {
  std::map<std::tuple<std::optional<bool>, std::string, std::string>, weight_list> groups;
  bool has_run_time = false, has_reasons = false;
  std::string of_scales; // It holds for nearly all of a model, so it is said once.
  for (const rw::weight_report* weight : converted) {
    if (!weight->format) continue;
    const std::optional<bool>& stays = weight->stays_narrow;
    std::string why = weight->fallback ? weight->fallback->text : "";
    if (weight->fallback && weight->fallback->code == "scales") of_scales = std::exchange(why, "");
    std::string format = rw::describe(weight->format->scheme);
    if (weight->activations == rw::activation_rounding::dynamic) format += ", dynamic";
    groups[{stays ? std::optional(!*stays) : stays, format, why}].push_back(weight);
    has_run_time = has_run_time || stays;
    has_reasons = has_reasons || !why.empty();
  }
  if (!of_scales.empty()) out.line(text("Scales are narrow, because ", of_scales, "."));
  if (groups.size() < 2 && !has_run_time && !has_reasons) return;
  table rows{{"Stored as", "at run time", "size", "tensors"}};
  for (const auto& [kind, weights] : groups) {
    const auto& [is_widened, format, why] = kind;
    std::uint64_t bytes = 0;
    for (const rw::weight_report* weight : weights) bytes += weight->bytes_after;
    rows.push_back({format, is_widened.value_or(true) ? "widened" : "narrow", size_text(bytes),
                    name_and_more(weights.front()->name, weights.size()) +
                        (why.empty() ? "" : ", because " + why)});
  }
  for (std::vector<std::string>& row : rows) {
    if (!has_run_time) row.erase(row.begin() + 1);
  }
  out.line("");
  out.rows(rows);
  for (const rw::weight_report* weight : converted) {
    if (weight->same_as) {
      out.line("Stored " + *weight->same_as + " once: " + weight->name + " has the same values.");
    }
  }
}

void print_conversion(console& out, const rw::convert_report& report,
                      const rw::convert_options& options) {
  const dtype to = options.to.element;
  weight_list converted;
  weight_list left;
  for (const rw::weight_report& weight : report.weights) {
    (weight.left ? left : converted).push_back(&weight);
  }
  print_converted(out, converted, options.rules.empty() ? options.to.name : "their types");
  for (const std::string& next : describe(report.calibration, report.weights)) out.line(next);
  print_formats(out, converted);
  const auto is_untested = [](const rw::weight_report* weight) {
    return weight->loss && weight->activations == rw::activation_rounding::dynamic;
  };
  if (std::any_of(converted.begin(), converted.end(), is_untested)) {
    out.line("Those errors leave out the activations'. `fewbits tune --to int8` measures both on "
             "your samples, and keeps the layers that it harms out of this form.");
  }
  print_left(out, left);
  if (!report.nodes.empty()) print_nodes(out, report.nodes, to);
  if (report.casts != 0) out.line("Added " + counted(report.casts, "Cast") + ".");
  if (!report.converted_io.empty()) {
    out.line(text("Inputs and outputs now in ", name_of(to), ": ", list_text(report.converted_io)));
  }
  for (const auto& [name, change] :
       {std::pair("opset", report.opset), {"IR version", report.ir_version}}) {
    if (change.before == change.after) continue;
    out.line(text("Raised the ", name, " from ", change.before, " to ", change.after, "."));
  }
  if (report.inlined_functions) out.line("Inlined the model's functions.");
}

void add_graph_options(CLI::App& command, rw::convert_options& options) {
  add_list(command, "--keep", "GLOB", "Leave the tensors and nodes of this name alone",
           options.keep);
  add_list(command, "--keep-op", "TYPE", "Leave the nodes of this operator type alone",
           options.keep_ops);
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
                                  "Store a model's weights, or also compute, in a narrower type",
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
                   "Run the operators in that type too, where that is safe");
  add_scale(command, options.scale, options.block_size);
  add_choice(command, "--form", options.form,
             std::map<std::string, rw::weight_form>{{"cast", rw::weight_form::cast},
                                                    {"dequantize", rw::weight_form::dequantize}},
             "How float8 and integers are read: cast for ONNX Runtime (default), or dequantize, "
             "with standard operators only, for TensorRT");
  add_choice(command, "--saturation", options.saturation, rw::saturation_names,
             "Convert even the tensors that overflow or underflow, under this policy");
  add_min_elements(command, options.min_elements, "Leave smaller tensors alone (1024)");
  add_graph_options(command, options);
  add_list(command, "--narrow", "GLOB", "Narrow these nodes or tensors against the rules",
           options.narrow);
  add_list(command, "--keep-compute", "GLOB",
           "Leave these nodes in float32, though their weights may be stored narrow",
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
