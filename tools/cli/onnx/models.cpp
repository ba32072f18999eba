// `fewbits convert`, `inspect`, `check` and `export`, for an ONNX model.
#include "../onnx_models.hpp"
#include "../printing.hpp"
#include "commands.hpp"
#include "files.hpp"

#include <fewbits/onnx/calibrate.hpp>
#include <fewbits/onnx/recipe.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {

namespace {

/// "10", "10.3" or "10.3.0.26". What follows the second number changes no rule.
rw::runtime_version parse_version(const std::string& words) {
  std::vector<int> numbers;
  for (const std::string& part : CLI::detail::split(words, '.')) {
    constexpr std::uint64_t highest = 9999;
    numbers.push_back(static_cast<int>(std::min(parse_number("--target", part), highest)));
  }
  numbers.resize(2);
  return {numbers[0], numbers[1]};
}

rw::check_target parse_target(const std::string& words) {
  const auto start_of_version = words.find_first_of("0123456789");
  std::string name = CLI::detail::to_lower(words.substr(0, start_of_version));
  name.erase(std::remove_if(name.begin(), name.end(),
                            [](char c) { return std::strchr(":=@-_", c) != nullptr; }),
             name.end());
  rw::check_target target;
  if (is_listed(name, "onnxruntime ort")) {
    target.runtime = rw::runtime::onnxruntime;
  } else if (is_listed(name, "cuda onnxruntimecuda ortcuda onnxruntimegpu ortgpu")) {
    target.runtime = rw::runtime::onnxruntime_cuda;
  } else if (is_listed(name, "tensorrt trt")) {
    target.runtime = rw::runtime::tensorrt;
  } else if (name != "onnx" || start_of_version != std::string::npos) {
    throw CLI::ValidationError("--target", words + " is not one of " + target_form);
  }
  if (start_of_version != std::string::npos) {
    target.version = parse_version(words.substr(start_of_version));
  }
  return target;
}

void print_summary(console& out, const rw::model_summary& summary) {
  const std::string opsets = with_commas(
      summary.opsets, [](const auto& opset) { return text(opset.first, " ", opset.second); });
  print_contents(out, summary.types, summary.findings);
  out.line(text(size_text(summary.file_bytes),
                summary.data_files != 0 ? " with " + counted(summary.data_files, "data file") : "",
                ", IR version ", summary.ir_version, ", opset ", opsets,
                summary.functions != 0 ? ", " + counted(summary.functions, "function") : "",
                summary.producer.empty() ? "" : ", from " + summary.producer));
  print_ports(out, summary);

  std::vector<std::pair<std::string, std::size_t>> by_count(summary.operators.begin(),
                                                            summary.operators.end());
  std::stable_sort(by_count.begin(), by_count.end(),
                   [](auto& a, auto& b) { return a.second > b.second; });
  std::vector<std::string> operators;
  operators.reserve(by_count.size());
  for (const auto& [name, count] : by_count) operators.push_back(text(name, " ", count));
  print_wrapped(out, "Operators", operators, 4);
}

rw::convert_report calibrated(console& out, rw::model& model, const rw::convert_options& options,
                              const calibration_arguments& given) {
  const std::vector<std::string>& paths = given.inputs.paths;
  const rw::sample_set inputs = rw::read_samples({paths.begin(), paths.end()}, model);
  out.expect_crash(rw::clean_up_after_crash);
  rw::convert_report report =
      rw::calibrate(model, inputs, options, {given.runtime, "cpu", {}, options.work});
  append(report.warnings, inputs.warnings);
  return report;
}

} // namespace

void convert_onnx(console& out, rw::convert_options& options,
                  const std::optional<std::string>& recipe,
                  const calibration_arguments& calibration, const file_arguments& given,
                  report_argument& html) {
  if (recipe) options = rw::read_recipe(*recipe);
  model_arguments files{given};
  rw::validate(options);
  rw::model model = files.load(out);
  options.work = files.save.work;
  std::vector<std::string> paths{out.subject, files.output, files.output + ".data"};
  paths.insert(paths.end(), calibration.inputs.paths.begin(), calibration.inputs.paths.end());
  options.find_ranges =
      html.start(out.subject + " converted to " + options.to.name, paths, {&model.origin});
  const rw::convert_report report = calibration.calibrate
                                        ? calibrated(out, model, options, calibration)
                                        : rw::convert(model, options);
  files.saved = rw::save(std::move(model), files.output, files.save);

  json result = files.to_json(out);
  if (out.as_json) result.update(json_of(report, options));
  const std::vector<std::string> notes = describe(report.calibration, report.weights);
  if (out.as_text()) {
    files.print(out);
    print_conversion(out, report, options.to.element, notes);
  }
  if (html.path) {
    html.add_outcome(files.input_bytes, files.saved.bytes, report.calibration.has_value(), notes,
                     report.warnings);
    rw::add_conversion(html.page, report, options);
    html.finish(out);
  }
  out.finish(report.warnings, std::move(result));
}

void inspect_onnx(console& out, inspection& request) {
  rw::model model = rw::load(out.subject);
  const bool has_page = request.html.start(out.subject, {out.subject}, {&model.origin});
  const rw::model_summary summary = rw::inspect(model);
  json result{{"model", out.subject}};
  if (out.as_json) result.update(json_of(summary));
  if (out.as_text()) print_summary(out, summary);
  if (has_page) rw::add_summary(request.html.page, summary);
  std::vector<rw::weight_summary> weights;
  if (request.needs_scan()) weights = rw::scan_weights(std::move(model), request.options);
  request.finish(out, std::move(result), summary.findings, weights);
}

void check_onnx(console& out, const std::string& target_name) {
  const rw::check_target target = parse_target(target_name);
  const std::vector<rw::finding> findings = rw::check(out.subject, target);
  const std::string basis = rw::basis_of(target.runtime);
  const auto errors =
      static_cast<std::uint64_t>(std::count_if(findings.begin(), findings.end(), [](auto& found) {
        return found.level == rw::severity::error;
      }));
  if (out.as_text()) {
    out.line(text(out.subject, errors == 0 ? ": OK for " : ": will not load in ", target_name, " (",
                  counted(errors, "error"), ", ", counted(findings.size() - errors, "warning"),
                  ")"));
    out.line(basis);
  }
  out.finish(findings, {{"model", out.subject}, {"target", target_name}, {"basis", basis}});
}

rw::export_report export_onnx(console& out, const std::string& output,
                              const rw::export_options& options) {
  return rw::export_header(rw::load(out.subject), output, options);
}

st::token_lists read_token_ids(const std::vector<std::string>& paths) {
  return rw::read_token_ids({paths.begin(), paths.end()});
}

void add_onnx_commands(CLI::App& program, console& out) {
  add_edit(program, out);
  add_run(program, out);
  add_compare(program, out);
  add_tune(program, out);
}

} // namespace fewbits::cli
