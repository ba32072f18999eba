// fewbits compare
#include "arguments.hpp"
#include "commands.hpp"
#include "running.hpp"

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

std::string parting_text(const rw::compare_report& report) {
  const std::string compared = "Compared " + counted(report.inside.size(), "value") + " inside";
  const rw::node_difference* parting = report.first_parting();
  if (parting == nullptr) return compared + ", and none is outside the tolerance.";
  const rw::difference& value = parting->value;
  const std::string how = !value.mismatch.empty()
                              ? value.mismatch
                              : formatted("%.3g%% of it is outside", 100 * value.share_outside()) +
                                    formatted(", by up to %.3g", value.max_error);
  return compared + ". The models first part at the " + parting->op_type + " node " +
         (parting->node.empty() ? "" : "'" + parting->node + "' ") + "that makes '" + value.name +
         "': " + how + ".";
}

struct compare_command {
  std::string second_file;
  run_arguments running;
  rw::compare_options options;
  report_argument html;
  bool plain = false;
  unsigned threads = 0;

  void run(console& out) {
    rw::model first = rw::load(out.subject);
    rw::model second = rw::load(second_file);
    const std::vector<rw::tensor_list> samples = running.samples(first);
    std::vector<std::string> files = running.input_files;
    files.insert(files.end(), {out.subject, second_file});
    if (html.start(second_file + " against " + out.subject, files, {&first, &second})) {
      options.inside = true;
      rw::add_sizes(html.page, first.file_bytes(), second.file_bytes());
    }
    options.allowed = running.allowed;
    options.session.true_rounding = !plain;
    options.session.runtime = running.runtime;
    options.session.runtime.work = out.watch(threads);
    rw::compare_report report = rw::compare(std::move(first), std::move(second), samples, options);
    for (const std::string& file : {out.subject, second_file}) {
      const auto trouble = rw::detail::trouble_loading(file, options.session.runtime);
      if (trouble) report.findings.push_back(*trouble);
    }

    json result{{"first", out.subject}, {"second", second_file}};
    result.update(running.to_json());
    result.update(json_of(report, options));
    std::vector<std::string> notes{running.describe(samples)};
    if (report.first_rounds_truly)
      notes.push_back(out.subject + " ran under true 16-bit rounding.");
    if (report.second_rounds_truly)
      notes.push_back(second_file + " ran under true 16-bit rounding.");
    if (out.as_text()) {
      for (const std::string& note : notes) out.line(note);
      print_differences(out, report.outputs);
      if (options.inside) out.line(parting_text(report));
      out.line(std::string(report.passed() ? "Every output is within" : "An output is outside") +
               formatted(" rtol %g", options.allowed.rtol) +
               formatted(" and atol %g.", options.allowed.atol));
    }
    if (html.path) {
      for (const std::string& note : notes) rw::add_note(html.page, note);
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
  CLI::App& command =
      add_command(program, out, "compare", "Run two models, and show how far their outputs differ",
                  "model.onnx half.onnx --inputs sample.npz --atol 0.002");
  const auto self = std::make_shared<compare_command>();
  command.add_option("A", out.subject, "The reference")->required()->type_name("");
  command.add_option("B", self->second_file, "The model to judge")->required()->type_name("");
  self->running.add_to(command);
  command.add_flag("--inside", self->options.inside,
                   "Compare the values inside too, and name the first node where they part");
  command.add_flag("--no-true-rounding", self->plain,
                   "Run 16-bit models as the CPU provider does, which hides overflow");
  add_threads(command, self->threads);
  self->html.add_to(command);
  command.callback([self, &out] { self->run(out); });
}

} // namespace fewbits::cli
