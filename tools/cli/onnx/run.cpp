// fewbits run
#include "commands.hpp"
#include "files.hpp"
#include "running.hpp"

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

struct run_command {
  std::string target;
  run_arguments running;
  rw::run_options options;
  bool no_true_rounding = false;
  unsigned threads = 0;

  void run(console& out, const CLI::App& command) {
    running.files.sort_out(command, {&out.subject});
    rw::model model = rw::load(out.subject);
    running.read(model);
    std::vector<std::string> files = running.inputs.names;
    files.push_back(out.subject);
    require_apart("--save", target, files);
    rw::require_writable(rw::output_kind::outputs, target, {&model.origin});
    const rw::output_sources sources{{model.origin}, files};
    options.sample_names = running.inputs.names;
    options.session = running.session(out.watch(threads));
    options.session.true_rounding = !no_true_rounding;
    out.expect_crash(rw::clean_up_after_crash);
    rw::run_report report = rw::run(std::move(model), running.inputs.samples, options);
    rw::save(report, target, sources);
    append(report.warnings, running.inputs.warnings);

    json result{{"model", out.subject}, {"saved", target}};
    result.update(running.to_json());
    result.update(json_of(report));
    if (out.as_text()) print(out, report);
    out.finish(report.warnings, std::move(result));
  }

  void print(console& out, const rw::run_report& report) const {
    constexpr std::size_t most_rows = 8;
    table rows;
    for (std::size_t sample = 0; sample < report.outputs.size(); ++sample) {
      for (std::size_t at = 0; at < report.outputs[sample].size(); ++at) {
        const onnx::TensorProto& tensor = report.outputs[sample][at];
        rows.push_back(
            {report.keys[sample][at], rw::element_name(tensor), list_text(tensor.dims())});
      }
    }
    out.line("Wrote " + counted(rows.size(), "array") + " from " +
             counted(report.outputs.size(), "sample") + " to " + target + ":");
    out.rows(rows, most_rows);
    std::vector<std::string> notes;
    running.describe(notes);
    if (report.rounds_truly) notes.push_back(out.subject + " ran under 16-bit emulation.");
    for (const std::string& note : notes) out.line(note);
  }
};

} // namespace

void add_run(CLI::App& program, console& out) {
  CLI::App& command =
      add_command(program, out, "run", "Run a model as a GPU would round it, and save its outputs",
                  "half.onnx --inputs sample.npz --save outputs.npz");
  const auto self = std::make_shared<run_command>();
  command.add_option("MODEL", out.subject, "The model to run")->required()->type_name("");
  command.add_option("--save", self->target, "The file for the outputs, which numpy.load reads")
      ->required()
      ->type_name("OUT.npz");
  self->running.add_to(command);
  add_list(command, "--output", "GLOB", "Save only the outputs of this name",
           self->options.outputs);
  command.add_flag(
      "--no-true-rounding", self->no_true_rounding,
      "Turn off 16-bit emulation, and run as the CPU provider does, which hides overflow");
  add_threads(command, self->threads);
  command.callback([self, &out, &command] { self->run(out, command); });
}

} // namespace fewbits::cli
