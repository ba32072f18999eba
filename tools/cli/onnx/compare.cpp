// fewbits compare
#include "../calibration.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "running.hpp"

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

struct compare_command {
  std::string second_file;
  run_arguments running;
  criteria_arguments criteria;
  rw::compare_options options;
  report_argument html;
  bool no_true_rounding = false;
  unsigned threads = 0;

  void run(console& out, const CLI::App& command) {
    running.files.sort_out(command, {&out.subject, &second_file});
    if (st::is_checkpoint(out.subject) || st::is_checkpoint(second_file)) {
      refuse_flags(
          command,
          {"--shape", "--seed", "--provider", "--provider-option", "--output", "--min-cosine",
           "--max-rms", "--max-outside", "--rtol", "--atol", "--inside", "--no-true-rounding"},
          "this is for ONNX models; language models are judged by --max-kl and --min-top1");
      return compare_language_models(out, second_file, running.files.paths,
                                     {{}, criteria.required.max_kl, criteria.required.min_top1},
                                     threads, html);
    }
    rw::model first = rw::load(out.subject);
    rw::model second = rw::load(second_file);
    running.read(first);
    std::vector<std::string> files = running.inputs.names;
    files.insert(files.end(), {out.subject, second_file});
    if (html.start(second_file + " against " + out.subject, files,
                   {&first.origin, &second.origin})) {
      options.inside = true;
      rw::add_sizes(html.page, first.file_bytes(), second.file_bytes());
    }
    options.allowed = criteria.allowed;
    options.required = criteria.required;
    options.sample_names = running.inputs.names;
    options.session = running.session(out.watch(threads));
    options.session.true_rounding = !no_true_rounding;
    out.expect_crash(rw::clean_up_after_crash, out.subject + " or " + second_file);
    rw::compare_report report =
        rw::compare(std::move(first), std::move(second), running.inputs.samples, options);
    append(report.findings, running.inputs.warnings);
    for (const std::string& file : {out.subject, second_file}) {
      out.expect_crash(rw::clean_up_after_crash, file);
      const auto trouble = rw::trouble_loading(file, options.session.runtime);
      if (trouble) report.findings.push_back(*trouble);
    }
    std::vector<std::string>& notes = report.judged.notes;
    running.describe(notes);
    if (report.first_rounds_truly) {
      notes.push_back(out.subject + " ran under 16-bit emulation.");
    }
    if (report.second_rounds_truly) {
      notes.push_back(second_file + " ran under 16-bit emulation.");
    }

    json result{{"first", out.subject}, {"second", second_file}};
    result.update(running.to_json());
    result.update(criteria.to_json());
    if (out.as_json) result.update(json_of(report, options));
    if (out.as_text()) print_judgement(out, report.judged, report.outputs);
    if (out.as_text() && options.inside) {
      for (const std::string& sentence : rw::describe_inside(report.inside)) {
        out.line(sentence);
      }
    }
    if (html.path) {
      rw::add_judgement(html.page, report.judged, report.passed());
      rw::add_findings(html.page, report.findings);
      rw::add_outputs(html.page, report.outputs, options.allowed);
      rw::add_inside(html.page, report.inside);
      html.finish(out);
    }
    out.finish(report.findings, std::move(result));
  }
};

} // namespace

void add_compare(CLI::App& program, console& out) {
  CLI::App& command = add_command(program, out, "compare",
                                  "Run two models, and show their cosine, KL, top-1 or perplexity",
                                  "model.onnx half.onnx --inputs samples/ --min-cosine 0.999");
  const auto self = std::make_shared<compare_command>();
  command.add_option("A", out.subject, "The reference")->required()->type_name("");
  command.add_option("B", self->second_file, "The model to judge")->required()->type_name("");
  self->running.add_to(command);
  command.get_option("--inputs")
      ->description("An ONNX model's samples (random), or a language model's token ids (its own "
                    "text): .npz or .npy "
                    "files, or folders of those");
  self->criteria.add_to(command);
  command.add_flag("--inside", self->options.inside,
                   "Compare the values inside too, and say where the error comes from");
  command.add_flag(
      "--no-true-rounding", self->no_true_rounding,
      "Turn off 16-bit emulation, and run as the CPU provider does, which hides overflow");
  add_threads(command, self->threads);
  self->html.add_to(command);
  command.callback([self, &out, &command] { self->run(out, command); });
}

} // namespace fewbits::cli
