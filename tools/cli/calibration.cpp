#include "calibration.hpp"
#include "checkpoints.hpp"
#include "onnx_models.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <utility>

namespace fewbits::cli {
namespace {

std::string figures_in(const rw::output_error& error) {
  std::vector<std::string> parts;
  if (error.kl) parts.push_back(formatted("KL %.3g", *error.kl));
  if (error.top1) parts.push_back(formatted("top-1 %.1f%%", 100 * *error.top1));
  if (error.relative_error)
    parts.push_back(formatted("relative RMS error %.3g%%", 100 * *error.relative_error));
  return with_commas(parts, [](const std::string& part) { return part; });
}

json figures_as_json(const rw::output_error& error) {
  json figures = json::object();
  if (error.kl) figures["kl"] = *error.kl;
  if (error.top1) figures["top1"] = *error.top1;
  if (error.relative_error) figures["relative_error"] = *error.relative_error;
  return figures;
}

} // namespace

void calibration_arguments::add_to(CLI::App& command) {
  command.add_flag(
      "--calibrate", calibrate,
      "Run the model, and round each matrix to suit its activations, as GPTQ and AWQ do");
  inputs
      .add_to(command, "For --calibrate: an ONNX model's samples, or a language model's token ids, "
                       "as .npy or .npz files (its own text)")
      ->needs("--calibrate");
  add_single(command, "--max-size", "BYTES",
             "For --calibrate: choose each tensor's type, for the best language model within this "
             "size, such as 4.5G",
             [this](const std::string& word) { max_bytes = parse_bytes("--max-size", word); })
      ->needs("--calibrate");
  command
      .add_option("--imatrix", imatrix,
                  "Weigh each matrix's errors by llama.cpp's importance matrix")
      ->type_name("FILE")
      ->check([](const std::string& path) { return path.empty() ? "it needs a file's name" : ""; });
  add_runtime(command, [this](const std::string& path) { runtime = path; });
}

std::vector<std::string> describe(const std::optional<rw::calibration_report>& calibration,
                                  const std::vector<rw::weight_report>& weights) {
  using source = rw::calibration_source;
  if (!calibration) return {"The model was not run, so its accuracy is untested."};
  const rw::calibration_report& how = *calibration;
  const auto count = std::count_if(weights.begin(), weights.end(),
                                   [](const auto& next) { return next.is_calibrated; });
  const std::string start = how.is_applied ? "Calibrated " + counted(std::uint64_t(count), "tensor")
                                           : "Tried calibration";
  if (how.source == source::imatrix) {
    return {start +
            " by the importance matrix. The model was not run; `fewbits compare` can measure it."};
  }
  const bool has_samples = how.source == source::samples;
  const char* const unit = has_samples ? "sample" : "token";
  const std::string judges = how.held_out != 0 ? counted(how.held_out, text("held-out ", unit))
                                               : "the one sample that it was calibrated on";
  return {text("On ", judges, has_samples ? ", " + quote(how.output) + " has " : ": ",
               figures_in(how.calibrated), " with calibration; ", figures_in(how.plain),
               " without."),
          text(start, " on ", counted(how.used, unit),
               how.source == source::own_text ? " that the model wrote." : ".")};
}

json json_of(const std::optional<rw::calibration_report>& calibration) {
  if (!calibration) return {};
  constexpr std::array sources{"own-text", "token-ids", "imatrix", "samples"};
  json result{{"source", sources.at(static_cast<std::size_t>(calibration->source))},
              {"applied", calibration->is_applied},
              {"used", calibration->used},
              {"held_out", calibration->held_out},
              {"calibrated", figures_as_json(calibration->calibrated)},
              {"plain", figures_as_json(calibration->plain)}};
  if (!calibration->output.empty()) result["output"] = calibration->output;
  return result;
}

void compare_language_models(console& out, const std::string& second_file,
                             const std::vector<std::string>& inputs, st::compare_options options,
                             unsigned threads, report_argument& html) {
  for (const std::string& file : {out.subject, second_file}) {
    if (st::is_checkpoint(file) || !std::filesystem::is_regular_file(file)) continue;
    throw CLI::ValidationError(
        file, "a language model's folder or GGUF file can be compared only with another");
  }
  const st::checkpoint first(out.subject), second(second_file);
  std::vector<std::string> files = inputs;
  for (const auto& paths : {paths_of(first), paths_of(second)})
    files.insert(files.end(), paths.begin(), paths.end());
  const bool has_page = html.start(second_file + " against " + out.subject, files, {});
  if (!inputs.empty()) options.inputs = read_token_ids(inputs);
  options.work = out.watch(threads);
  const st::compare_report report = st::compare(first, second, options);

  const bool is_judged = options.max_kl || options.min_top1;
  const bool has_passed = !rw::has_errors(report.findings);
  const char* const verdict = has_passed ? "Passed: " : "Failed: ";
  std::vector<std::string> sentences{text(
      is_judged ? verdict : "", figures_in({report.kl, report.top1}), ", on ",
      counted(report.tokens, "token"), inputs.empty() ? " that " + out.subject + " wrote." : ".")};
  if (std::isfinite(report.first_perplexity)) {
    sentences.push_back(formatted("Perplexity goes from %.4g", report.first_perplexity) +
                        formatted(" to %.4g.", report.second_perplexity));
  }
  if (!is_judged) sentences.emplace_back("For a verdict, give --max-kl or --min-top1.");
  for (const std::string& next : sentences) {
    if (out.as_text()) out.line(next);
    if (has_page) rw::add_verdict(html.page, next, has_passed);
  }
  if (has_page) {
    rw::add_findings(html.page, report.findings);
    html.finish(out);
  }
  out.finish(report.findings, {{"first", out.subject},
                               {"second", second_file},
                               {"inputs", inputs},
                               {"tokens", report.tokens},
                               {"kl", report.kl},
                               {"top1", report.top1},
                               {"first_perplexity", report.first_perplexity},
                               {"second_perplexity", report.second_perplexity}});
}

} // namespace fewbits::cli
