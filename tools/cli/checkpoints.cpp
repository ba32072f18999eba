#include "checkpoints.hpp"
#include "onnx_models.hpp"
#include "printing.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

constexpr std::size_t longest_shown = 8; // Of an array among a GGUF file's keys.

/// A GGUF file's settings: the keys that are named after its architecture.
void print_settings(console& out, const json& keys) {
  const auto words_of = [](const json& value) {
    constexpr std::size_t most_letters = 40;
    const std::string words = value.is_string()         ? value.get<std::string>()
                              : value.is_number_float() ? formatted("%g", value.get<double>())
                                                        : value.dump();
    return words.size() > most_letters ? text("[", counted(words.size(), "byte"), "]") : words;
  };
  const std::string prefix = words_of(keys.value("general.architecture", json(""))) + ".";
  std::vector<std::string> settings;
  for (const auto& [name, value] : keys.items()) {
    if (name.rfind(prefix, 0) == 0)
      settings.push_back(text(name.substr(prefix.size()), "=", words_of(value)));
  }
  print_wrapped(out, text("Of ", counted(keys.size(), "key"), ", ", prefix, "*"), settings, 3);
}

void print_checkpoint(console& out, const st::checkpoint& model,
                      const st::checkpoint_summary& summary) {
  print_contents(out, summary.types, summary.findings);
  out.line(text(size_text(summary.file_bytes), " in ", counted(summary.shards.size(), "file"),
                ", in the ", summary.layout, " format",
                summary.model_type.empty() ? "" : ", for " + summary.model_type));
  if (summary.layout == "gguf") print_settings(out, json::parse(model.config(longest_shown)));
  table tensors;
  for (const st::tensor& next : model.tensors()) {
    tensors.push_back({next.name, list_text(next.shape),
                       next.format ? rw::describe(next.format->scheme) : next.type});
  }
  constexpr std::size_t most_rows = 12;
  print_folded(out, "Tensors", tensors, most_rows);
}

} // namespace

std::vector<std::string> paths_of(const st::checkpoint& model) {
  const std::vector<std::filesystem::path> files = model.files();
  return {files.begin(), files.end()};
}

void checkpoint_conversion::add_to(CLI::App& command) {
  add_choice(command, "--layout", options.layout, st::layout_names,
             "The checkpoint format to write (compressed-tensors for a folder)");
  add_choice(command, "--activations", options.dynamic_activations,
             std::map<std::string, bool>{{"dynamic", true}},
             "Quantise activations too (W8A8): to int8 in an ONNX model, and to float8 in a "
             "checkpoint's loader");
  add_scale_rule(command, options.rule);
  command.add_flag("--overwrite", options.overwrite,
                   "Replace the checkpoint that OUT holds, if it is not IN");
  add_single(
      command, "--split", "SIZE", "Write a GGUF model in parts of at most this size, such as 48G",
      [this](const std::string& word) { options.split_bytes = parse_bytes("--split", word); });
}

void checkpoint_conversion::choose_for_onnx(const CLI::App& command,
                                            rw::convert_options& onnx) const {
  constexpr const char* why = "this is for safetensors checkpoints, and not for ONNX models";
  refuse_flags(command, {"--layout", "--overwrite", "--split"}, why);
  if (!options.mix.empty())
    throw CLI::ValidationError("--to", options.mix + " is for GGUF files, and not for ONNX models");
  onnx.rule = options.rule;
  onnx.dynamic_activations = options.dynamic_activations;
}

void checkpoint_conversion::run(console& out, const CLI::App& command,
                                const rw::convert_options& shared,
                                const calibration_arguments& calibration,
                                const file_arguments& files, report_argument& html) {
  refuse_flags(command,
               {"--compute", "--form", "--keep-op", "--convert-io", "--freeze-inputs",
                "--external-data", "--keep-compute", "--recipe"},
               "this is for ONNX models; a checkpoint has no graph");
  options.to = shared.to;
  options.rules = shared.rules;
  options.scale = shared.scale;
  options.block_size = shared.block_size;
  options.saturation = shared.saturation;
  if (command.count("--min-elements") != 0) options.min_elements = shared.min_elements;
  options.keep = shared.keep;
  options.narrow = shared.narrow;
  options.dry_run = files.save.dry_run;
  options.calibrate = calibration.calibrate;
  options.max_bytes = calibration.max_bytes;
  options.imatrix = calibration.imatrix;
  if (!calibration.inputs.paths.empty()) options.inputs = read_token_ids(calibration.inputs.paths);

  const st::checkpoint model(out.subject);
  std::vector<std::string> paths = paths_of(model);
  paths.push_back(files.output);
  paths.insert(paths.end(), calibration.inputs.paths.begin(), calibration.inputs.paths.end());
  const std::string to = options.max_bytes != 0 ? size_text(options.max_bytes)
                         : options.mix.empty()  ? options.to.name
                                                : options.mix;
  const bool has_page = html.start(text(out.subject, " converted to ", to), paths, {});
  options.work = out.watch(files.threads);
  const st::convert_report report = st::convert(model, files.output, options);

  json result{{"input", out.subject}, {"output", files.output}};
  if (out.as_json) result.update(json_of(report, options));
  const bool has_changed = std::any_of(report.weights.begin(), report.weights.end(),
                                       [](const rw::weight_report& next) { return !next.left; });
  const std::vector<std::string> notes =
      has_changed ? describe(report.calibration, report.weights) : std::vector<std::string>{};
  if (out.as_text()) {
    out.line(text(options.dry_run ? "Would write " : "Wrote ",
                  report.files.empty() ? files.output
                                       : name_and_more(report.files.front(), report.files.size()),
                  ", in the ", st::layout_name(report.layout),
                  " format: ", size_change(report.input_bytes, report.output_bytes)));
    print_weights(out, report.weights, notes);
    if (report.dynamic_activations)
      out.line("The config has a loader quantise the activations to float8 too, as it runs.");
    print_wrapped(out, "Did not copy", report.not_copied, 2);
  }
  if (has_page) {
    html.add_outcome(report.input_bytes, report.output_bytes, report.calibration.has_value(), notes,
                     report.warnings);
    st::add_conversion(html.page, report);
    html.finish(out);
  }
  out.finish(report.warnings, std::move(result));
}

void inspect_checkpoint(console& out, inspection& request) {
  const st::checkpoint model(out.subject);
  const bool has_page = request.html.start(out.subject, paths_of(model), {});
  const st::checkpoint_summary summary = st::inspect(model);
  json result{{"model", out.subject}};
  if (out.as_json) result.update(json_of(model, summary));
  if (out.as_json && summary.layout == "gguf")
    result["keys"] = json::parse(model.config(longest_shown));
  if (out.as_text()) print_checkpoint(out, model, summary);
  if (has_page) st::add_summary(request.html.page, summary);
  std::vector<rw::weight_summary> weights;
  if (request.needs_scan() && summary.is_readable)
    weights = st::scan_weights(model, request.options);
  request.finish(out, std::move(result), summary.findings, weights);
}

void check_checkpoint(console& out, const CLI::App& command) {
  refuse_flags(command, {"--target"},
               "this is for ONNX models; a checkpoint is checked against its format's loaders");
  const std::vector<rw::finding> findings = st::check(out.subject);
  if (out.as_text()) {
    out.line(rw::has_errors(findings)
                 ? out.subject + ": will not load, or will give wrong results"
                 : text(out.subject, ": OK (", counted(findings.size(), "warning"),
                        "). Its metadata was checked; it was not loaded or run."));
  }
  out.finish(findings, {{"model", out.subject}});
}

} // namespace fewbits::cli
