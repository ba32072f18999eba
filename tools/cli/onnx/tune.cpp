// fewbits tune
#include "../convert.hpp"
#include "../printing.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "running.hpp"

#include <fewbits/models/globs.hpp>
#include <fewbits/onnx/recipe.hpp>
#include <fewbits/scaled/scheme_text.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

/// The options of `fewbits convert` that make the same model.
std::vector<std::string> replay_arguments(const rw::convert_options& options) {
  std::vector<std::string> words{text("--to=", to_string(options.to).c_str())};
  if (options.compute) words.emplace_back("--compute");
  if (options.dynamic_activations) words.emplace_back("--activations=dynamic");
  for (const rw::type_rule& rule : options.rules) {
    words.push_back(
        text("--rule=", rw::with_bytes_spelt(rule.glob), "=", to_string(rule.to).c_str()));
  }
  if (options.freeze_inputs) words.emplace_back("--freeze-inputs");
  for (const auto& [option, values] : {std::pair("--convert-io=", &options.convert_io),
                                       {"--keep-op=", &options.keep_ops},
                                       {"--keep=", &options.keep},
                                       {"--keep-compute=", &options.keep_compute},
                                       {"--narrow=", &options.narrow}}) {
    const bool are_globs = values != &options.keep_ops;
    for (const std::string& value : *values) {
      words.push_back(option + (are_globs ? rw::with_bytes_spelt(value) : value));
    }
  }
  return words;
}

/// The other options that were given and that `convert` has too, such as the layout of the files.
/// Only those are left out that a recipe stands for, or that are known not to change the model.
std::vector<std::string> shared_arguments(const CLI::App& command) {
  constexpr const char* left_out =
      "--to --keep --keep-op --convert-io --freeze-inputs "
      "--json --quiet --hosted --threads --dry-run --report --inputs --runtime";
  const CLI::App& convert = *command.get_parent()->get_subcommand("convert");
  std::vector<std::string> words;
  for (const CLI::Option* option : command.get_options()) {
    const std::string name = option->get_lnames().empty() ? "" : "--" + option->get_lnames()[0];
    if (name.empty() || is_listed(name, left_out) || convert.get_option_no_throw(name) == nullptr) {
      continue;
    }
    for (const std::string& value : option->results()) words.push_back(text(name, "=", value));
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

/// The same for a path, which must not look like an option.
std::string shell_path(const std::string& path) {
  return shell_word(path.rfind('-', 0) == 0 ? "./" + path : path);
}

/// As `convert` prints it, but for the weights' own errors. The outputs have been judged instead.
void print_changes(console& out, rw::convert_report report, dtype to) {
  for (rw::weight_report& next : report.weights) next.loss.reset();
  print_conversion(out, report, to, {});
}

struct tune_command {
  model_arguments files;
  run_arguments running;
  criteria_arguments criteria;
  report_argument html;
  std::optional<std::string> recipe;
  rw::tune_options options;

  void run(console& out, const CLI::App& command) {
    running.files.sort_out(command, {&out.subject, &files.output});
    out.spare_first_signal();
    const rw::model model = files.load(out);
    running.read(model);
    const std::vector<rw::tensor_list>& samples = running.inputs.samples;
    prepare_side_files(out, model);
    options.allowed = criteria.allowed;
    options.required = criteria.required;
    options.sample_names = running.inputs.names;
    options.noise_seed = running.random.seed;
    options.runtime = running.runtime;
    options.runtime.work = options.convert.work = files.save.work;
    const bool is_integer = options.convert.to.is_integer;
    options.keep_searching = [&out, is_integer](const rw::tune_progress& now) {
      if (out.is_asked_to_finish()) return false;
      out.status(text("attempt ", now.attempts + 1, ": ", now.narrow_nodes, " of ",
                      counted(now.nodes, is_integer ? "weight" : "node"), " pass ",
                      is_integer ? "at the lowest precision" : "in 16 bits", " so far"));
      return true;
    };
    out.expect_crash(rw::clean_up_after_crash);
    rw::model tuned = model;
    rw::tune_report report = rw::tune(tuned, samples, options);
    rw::compare_report inside;
    if (html.path) {
      rw::compare_options how;
      how.allowed = options.allowed;
      how.inside = true;
      how.session = running.session(files.save.work);
      inside = rw::compare(model, tuned, samples, how);
    }
    files.saved = rw::save(std::move(tuned), files.output, files.save);
    if (recipe) rw::save_recipe(report, *recipe, {{model.origin}});
    running.describe(report.judged.notes);
    append(report.conversion.warnings, running.inputs.warnings);

    const auto with_shared = [shared = shared_arguments(command)](std::vector<std::string> words) {
      words.insert(words.end(), shared.begin(), shared.end());
      return words;
    };
    const std::vector<std::string> replay = with_shared(replay_arguments(report.replay));
    json result = files.to_json(out);
    if (out.as_json) {
      result.update(running.to_json());
      result.update(criteria.to_json());
      result.update(json_of(report, replay));
      result["recipe"] = recipe ? json(*recipe) : json();
    }
    if (out.as_text()) {
      print_judgement(out, report.judged, report.outputs);
      files.print(out);
      print_changes(out, report.conversion, report.replay.to.element);
      print_replay(out, recipe ? with_shared({"--recipe=" + *recipe}) : replay);
    }
    if (html.path) {
      rw::add_sizes(html.page, files.input_bytes, files.saved.bytes);
      rw::add_judgement(html.page, report.judged, true);
      rw::add_findings(html.page, report.conversion.warnings);
      rw::add_outputs(html.page, report.outputs, options.allowed);
      rw::add_inside(html.page, inside.inside);
      rw::add_conversion(html.page, report.conversion, report.replay);
      html.finish(out);
    }
    out.finish(report.conversion.warnings, std::move(result));
  }

  /// A search takes long, so what could not be written is refused before it.
  void prepare_side_files(const console& out, const rw::model& model) {
    std::vector<std::string> taken = running.inputs.names;
    taken.insert(taken.end(), {out.subject, files.output, files.output + ".data"});
    if (recipe) {
      require_apart("--save-recipe", *recipe, taken);
      rw::require_writable(rw::output_kind::recipe, *recipe, {&model.origin});
      taken.push_back(*recipe);
    }
    options.convert.find_ranges =
        html.start(out.subject + " tuned for " + options.convert.to.name, taken, {&model.origin});
  }

  void print_replay(console& out, const std::vector<std::string>& words) const {
    constexpr std::size_t longest_flags = 300;
    std::string flags;
    for (const std::string& word : words) flags += " " + shell_word(word);
    if (!recipe && flags.size() > longest_flags) {
      return out.line(
          "--save-recipe FILE.json would let `convert` make the same model, with no runtime.");
    }
    std::error_code ignored;
    const bool is_replaced = std::filesystem::equivalent(out.subject, files.output, ignored);
    out.line(text("To make the same model again", is_replaced ? " from the original" : "",
                  ", with no runtime:"));
    out.line("  fewbits convert " + shell_path(out.subject) + " " + shell_path(files.output) +
             flags);
  }
};

} // namespace

void add_tune(CLI::App& program, console& out) {
  CLI::App& command = add_command(
      program, out, "tune", "Choose each layer's precision, as low as the outputs allow",
      "model.onnx half.onnx --to fp16 --inputs samples/ --min-cosine 0.9999");
  const auto self = std::make_shared<tune_command>();
  rw::tune_options& options = self->options;
  const auto choose_type = [&options](const std::string& word) {
    options.convert.to = parse_scheme("--to", word);
    if (!rw::can_compute_in(options.convert.to) && !options.convert.to.is_integer) {
      throw CLI::ValidationError("--to",
                                 "tuning is for float16, bfloat16, int8 and int4, not " + word);
    }
  };
  add_single(command, "--to", "TYPE",
             "float16 (fp16) or bfloat16 (bf16); int8, for speed on a CPU; or int4, for size",
             choose_type)
      ->required();
  self->files.add_to(command, out);
  self->running.add_to(command);
  self->criteria.add_to(command);
  const auto choose_limit = [&options](const std::string& word) {
    options.time_limit = std::chrono::duration<double>(parse_amount("--time-limit", word));
  };
  add_single(command, "--time-limit", "SECONDS",
             "End the search by then, and write the best model so far", choose_limit);
  command
      .add_option("--save-recipe", self->recipe,
                  "Also write a file with which `convert --recipe` makes the same model")
      ->type_name("FILE.json");
  const auto ask_host = [&options, &out](const std::string& folder) {
    options.validate = [&out, folder](const rw::tensor_list& expected,
                                      const rw::tensor_list& found) {
      rw::save_outputs(expected, folder + "/expected.npz");
      rw::save_outputs(found, folder + "/outputs.npz");
      return out.ask_host("validate");
    };
  };
  command.add_option_function<std::string>("--validate-in", ask_host)->group("")->needs("--hosted");
  add_graph_options(command, options.convert);
  self->html.add_to(command);
  command.callback([self, &out, &command] { self->run(out, command); });
}

} // namespace fewbits::cli
