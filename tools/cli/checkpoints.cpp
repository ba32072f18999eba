#include "checkpoints.hpp"
#include "convert.hpp"
#include "onnx_models.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

std::vector<std::string> paths_of(const st::checkpoint& model) {
  const std::vector<std::filesystem::path> files = model.files();
  return {files.begin(), files.end()};
}

/// A name with * for each number, so that one row can stand for the same tensor of every layer.
std::string without_numbers(const std::string& name) {
  std::string pattern;
  std::istringstream components(name + ".");
  for (std::string part; std::getline(components, part, '.');) {
    const bool is_number = !part.empty() && part.find_first_not_of("0123456789") == part.npos;
    pattern += text(is_number ? "*" : part, ".");
  }
  return pattern.erase(pattern.size() - 1);
}

/// Rows that start with a tensor's name. Those that differ only in its numbers become one.
class folded_rows {
public:
  void add(std::vector<std::string> row) {
    std::vector<std::string> key = row;
    key[0] = without_numbers(key[0]);
    const auto [entry, is_new] = places_.try_emplace(key, rows_.size());
    if (is_new) rows_.emplace_back(std::move(row), 0);
    auto& [shown, count] = rows_[entry->second];
    if (++count == 2) shown = std::move(key);
  }

  void print(console& out) const {
    constexpr std::size_t most = 60;
    table shown;
    for (std::size_t at = 0; at < std::min(rows_.size(), most); ++at) {
      std::vector<std::string>& row = shown.emplace_back(rows_[at].first);
      row.insert(row.begin() + 1, rows_[at].second > 1 ? text("x ", rows_[at].second) : "");
    }
    out.rows(shown);
    if (rows_.size() > most) {
      out.line(text("  and ", rows_.size() - most, " more rows; --json lists all"));
    }
  }

private:
  std::map<std::vector<std::string>, std::size_t> places_;
  std::vector<std::pair<std::vector<std::string>, std::size_t>> rows_;
};

void print_conversion(console& out, const st::convert_report& report, bool has_rules) {
  std::vector<const rw::weight_report*> converted;
  folded_rows left;
  std::uint64_t left_bytes = 0;
  for (const rw::weight_report& weight : report.weights) {
    if (weight.left) {
      left.add({weight.name, weight.left->text});
      left_bytes += weight.bytes_after;
    } else {
      converted.push_back(&weight);
    }
  }
  const std::string to = report.mix.empty() ? rw::describe(report.format.scheme) : report.mix;
  if (to != "copy" || !converted.empty())
    print_converted(out, converted, has_rules ? "their types" : to);
  for (const std::string& next : describe(report.calibration, report.weights)) out.line(next);
  print_formats(out, converted);
  if (converted.size() != report.weights.size()) {
    out.line(text("Left ", counted(report.weights.size() - converted.size(), "tensor"), " (",
                  size_text(left_bytes), "):"));
    left.print(out);
  }
  if (report.dynamic_activations) {
    out.line("The config has a loader round the activations to float8 too, as it runs.");
  }
  if (!report.not_copied.empty()) {
    out.line("Did not copy: " + list_text(report.not_copied));
  }
}

constexpr std::size_t longest_shown = 8; // Of an array among a GGUF file's keys.

void print_keys(console& out, const json& keys) {
  constexpr std::size_t most_keys = 60, most_letters = 60;
  table rows;
  for (const auto& [name, value] : keys.items()) {
    const std::string words = value.is_string()         ? value.get<std::string>()
                              : value.is_number_float() ? formatted("%g", value.get<double>())
                                                        : value.dump();
    if (rows.size() < most_keys) {
      rows.push_back({name, words.size() > most_letters
                                ? text("[", counted(words.size(), "byte"), "]")
                                : words});
    }
  }
  out.line("Keys");
  out.rows(rows);
  if (keys.size() > most_keys)
    out.line(text("  and ", keys.size() - most_keys, " more; --json lists all"));
}

void print_checkpoint(console& out, const st::checkpoint& model,
                      const st::checkpoint_summary& summary) {
  out.line(text(out.subject, ": ", size_text(summary.file_bytes), " in ",
                counted(summary.shards.size(), "file"), ", ", summary.layout, " layout"));
  if (summary.layout == "gguf") print_keys(out, json::parse(model.config(longest_shown)));
  print_types(out, "Types", summary.types);
  folded_rows tensors;
  for (const st::tensor& next : model.tensors()) {
    tensors.add({next.name, list_text(next.shape),
                 next.format ? rw::describe(next.format->scheme) : next.type});
  }
  out.line("Tensors");
  tensors.print(out);
}

} // namespace

void checkpoint_conversion::add_to(CLI::App& command) {
  add_choice(command, "--layout", options.layout, st::layout_names,
             "Whose names a checkpoint's scales get (compressed-tensors for a folder)");
  add_choice(command, "--activations", options.dynamic_activations,
             std::map<std::string, bool>{{"dynamic", true}},
             "Round activations too: to 8 bits for an ONNX model in int8, and to float8 in a "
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
  const std::string to = options.max_bytes != 0 ? size_text(options.max_bytes)
                         : options.mix.empty()  ? options.to.name
                                                : options.mix;
  const bool has_page = html.start(text(out.subject, " converted to ", to), paths, {});
  options.work = out.watch(files.threads);
  const st::convert_report report = st::convert(model, files.output, options);

  json result{{"input", out.subject}, {"output", files.output}};
  if (out.as_json) result.update(json_of(report, options));
  if (out.as_text()) {
    print_conversion(out, report, !options.rules.empty() || options.max_bytes != 0);
    out.line(text(options.dry_run ? "Would write " : "Wrote ",
                  report.files.empty() ? files.output
                                       : name_and_more(report.files.front(), report.files.size()),
                  ", in the ", st::layout_name(report.layout),
                  " layout: ", size_change(report.input_bytes, report.output_bytes)));
  }
  if (has_page) {
    rw::add_sizes(html.page, report.input_bytes, report.output_bytes);
    for (const std::string& next : describe(report.calibration, report.weights))
      rw::add_note(html.page, next);
    rw::add_findings(html.page, report.warnings);
    st::add_conversion(html.page, report);
    html.finish(out);
  }
  out.finish(report.warnings, std::move(result));
}

void inspect_checkpoint(console& out, const rw::scan_options& options, report_argument& html,
                        const weights_printer& print_weights) {
  const st::checkpoint model(out.subject);
  const bool has_page = html.start(out.subject, paths_of(model), {});
  const st::checkpoint_summary summary = st::inspect(model);
  json result{{"model", out.subject}};
  if (out.as_json) result.update(json_of(model, summary));
  if (out.as_json && summary.layout == "gguf")
    result["keys"] = json::parse(model.config(longest_shown));
  if (out.as_text()) print_checkpoint(out, model, summary);
  std::vector<rw::weight_summary> weights;
  if ((print_weights || has_page) && summary.is_readable) {
    weights = st::scan_weights(model, options);
  }
  if (print_weights && out.as_json) result["weights"] = json_of(weights);
  if (print_weights && out.as_text()) print_weights(weights);
  if (has_page) {
    rw::add_findings(html.page, summary.findings);
    st::add_summary(html.page, summary);
    rw::add_weights(html.page, weights, options);
    html.finish(out);
  }
  out.finish(summary.findings, std::move(result));
}

void check_checkpoint(console& out, const CLI::App& command) {
  refuse_flags(command, {"--target"},
               "this is for ONNX models; a checkpoint is held to its layout's loaders");
  const std::vector<rw::finding> findings = st::check(out.subject);
  out.finish(findings, {{"model", out.subject}});
  if (!out.as_text()) return;
  out.line(rw::has_errors(findings)
               ? out.subject + ": will not load, or will give wrong results"
               : text(out.subject, ": OK (", counted(findings.size(), "warning"),
                      "). Its headers and config were judged; it was not loaded or run."));
}

} // namespace fewbits::cli
