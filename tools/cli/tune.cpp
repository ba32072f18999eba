// fewbits tune
#include "arguments.hpp"
#include "commands.hpp"
#include "convert.hpp"
#include "running.hpp"

#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

/// The options of `fewbits convert` that make the same model.
std::vector<std::string> replay_arguments(const rw::convert_options& options) {
  std::vector<std::string> words{std::string("--to=") + name_of(options.to), "--compute"};
  if (options.freeze_inputs) words.emplace_back("--freeze-inputs");
  for (const auto& [option, values] : {std::pair("--convert-io=", &options.convert_io),
                                       {"--keep-op=", &options.keep_ops},
                                       {"--keep=", &options.keep},
                                       {"--narrow=", &options.narrow}}) {
    for (const std::string& value : *values) words.push_back(option + value);
  }
  return words;
}

/// A word that a POSIX shell reads as it is.
std::string shell_word(const std::string& word) {
  const char* const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-=./:";
  if (word.find_first_not_of(plain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

struct tune_command {
  file_arguments files;
  run_arguments running;
  report_argument html;
  rw::tune_options options;

  void run(console& out) {
    out.spare_first_signal();
    const rw::model model = files.load(out);
    const std::vector<rw::tensor_list> samples = running.samples(model);
    std::vector<std::string> taken = running.input_files;
    taken.insert(taken.end(), {out.subject, files.output, files.output + ".data"});
    options.convert.find_ranges =
        html.start(out.subject + " tuned for " + name_of(options.convert.to), taken, {&model});
    options.allowed = running.allowed;
    options.runtime = running.runtime;
    options.runtime.work = options.convert.work = files.save.work;
    options.keep_searching = [&out](const rw::tune_progress& now) {
      if (out.is_asked_to_finish()) return false;
      out.status("attempt " + std::to_string(now.attempts + 1) + ": " +
                 std::to_string(now.narrow_nodes) + " of " + counted(now.nodes, "node") +
                 " pass in 16 bits so far");
      return true;
    };
    rw::model tuned = model;
    const rw::tune_report report = rw::tune(tuned, samples, options);
    rw::compare_report inside;
    if (html.path)
      inside = rw::compare(model, tuned, samples, {options.allowed, true, {options.runtime}});
    files.saved = rw::save(std::move(tuned), files.output, files.save);

    json result = files.to_json(out);
    if (out.as_json) {
      result.update(running.to_json());
      result.update(json_of(report, replay_arguments(report.replay)));
    }
    if (out.as_text()) print(out, report, samples);
    if (html.path) {
      rw::add_sizes(html.page, files.input_bytes, files.saved.bytes);
      rw::add_note(html.page, running.describe(samples));
      rw::add_findings(html.page, report.conversion.warnings);
      rw::add_outputs(html.page, report.outputs, options.allowed);
      rw::add_inside(html.page, inside.inside);
      rw::add_conversion(html.page, report.conversion, report.replay);
      html.finish(out);
    }
    out.finish(report.conversion.warnings, std::move(result));
  }

  void print(console& out, const rw::tune_report& report,
             const std::vector<rw::tensor_list>& samples) const {
    print_conversion(out, report.conversion, options.convert);
    out.line(running.describe(samples));
    out.line("After " + counted(report.attempts, "attempt") +
             formatted(", every output is within rtol %g", options.allowed.rtol) +
             formatted(" and atol %g:", options.allowed.atol));
    print_differences(out, report.outputs);
    files.print(out);
    std::string command =
        "  fewbits convert " + shell_word(out.subject) + " " + shell_word(files.output);
    for (const std::string& word : replay_arguments(report.replay))
      command += " " + shell_word(word);
    out.line("To make the same model again, with no runtime:");
    out.line(command);
  }
};

} // namespace

void add_tune(CLI::App& program, console& out) {
  CLI::App& command =
      add_command(program, out, "tune", "Compute in 16 bits as far as a tolerance allows",
                  "model.onnx half.onnx --to fp16 --inputs sample.npz --atol 0.002");
  const auto self = std::make_shared<tune_command>();
  rw::tune_options& options = self->options;
  const auto choose_type = [&options](const std::string& word) {
    options.convert.to = parse_type(word);
    if (!rw::detail::can_compute_in(options.convert.to)) {
      throw CLI::ValidationError("--to", "operators compute in float16 or bfloat16, not " + word);
    }
  };
  command
      .add_option_function<std::string>("--to", choose_type, "float16 (fp16) or bfloat16 (bf16)")
      ->required()
      ->type_name("TYPE");
  self->running.add_to(command);
  const auto choose_limit = [&options](const std::string& word) {
    options.time_limit = std::chrono::duration<double>(parse_amount("--time-limit", word));
  };
  command
      .add_option_function<std::string>("--time-limit", choose_limit,
                                        "End the search by then, and write the best model so far")
      ->type_name("SECONDS");
  add_graph_options(command, options.convert);
  self->files.add_to(command, out);
  self->html.add_to(command);
  command.callback([self, &out] { self->run(out); });
}

} // namespace fewbits::cli
