#include "running.hpp"
#include "files.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <utility>

namespace fewbits::cli {
namespace {

void add_amount(CLI::App& command, const std::string& option, const std::string& form,
                const std::string& help, const std::function<void(double)>& take) {
  const auto choose = [take, option](const std::string& word) {
    const double amount = parse_amount(option, word);
    if (std::isinf(amount)) throw CLI::ValidationError(option, "a criterion is a finite number");
    take(amount);
  };
  add_single(command, option, form, help, choose);
}

/// NAME=1,3 as people type it: also NAME:1,3, NAME=1x3, NAME=[1, 3] and NAME=(3,).
void add_shape(rw::random_options& random, const std::string& word) {
  const auto sign = word.find('=') != std::string::npos ? word.rfind('=') : word.rfind(':');
  if (sign == std::string::npos) {
    throw CLI::ValidationError("--shape", word + " is not NAME=SIZE[,SIZE...]");
  }
  std::string sizes = CLI::detail::trim_copy(word.substr(sign + 1), "[](), ");
  std::replace(sizes.begin(), sizes.end(), 'x', ',');
  const auto [entry, is_new] = random.shapes.try_emplace(word.substr(0, sign));
  if (!is_new) throw CLI::ValidationError("--shape", entry->first + " is given twice");
  auto& dims = entry->second;
  if (sizes.empty()) return;
  for (const std::string& size : CLI::detail::split(sizes, ',')) {
    dims.push_back(parse_size("--shape", CLI::detail::trim_copy(size)));
  }
}

const char* verdict_on(const rw::difference& output) {
  if (!output.is_judged) return "not judged";
  if (!output.untested.empty()) return "not tested";
  return output.fault.empty() ? "passes" : "FAILS";
}

/// Outputs with one verdict, whose names differ only in their numbers, such as those of a cache.
struct output_family {
  const rw::difference* worst;
  std::size_t size;
};

std::vector<output_family> families_in(const std::vector<rw::difference>& outputs) {
  std::vector<output_family> families;
  std::map<std::pair<std::string, std::string>, std::size_t> by_pattern;
  for (const rw::difference* output : rw::worst_outputs_first(outputs)) {
    std::string pattern = output->name;
    pattern.erase(std::remove_if(pattern.begin(), pattern.end(),
                                 [](unsigned char c) { return std::isdigit(c) != 0; }),
                  pattern.end());
    const auto [entry, is_new] =
        by_pattern.try_emplace({pattern, verdict_on(*output)}, families.size());
    if (is_new) families.push_back({output, 0});
    ++families[entry->second].size;
  }
  return families;
}

std::vector<std::string> row_for(const output_family& family) {
  const rw::difference& output = *family.worst;
  const auto shown = [](bool fits, const char* format, double number) {
    return fits && std::isfinite(number) ? formatted(format, number) : "-";
  };
  const bool is_float = !output.is_label;
  const std::optional<double> top1 = output.top1(), kl = output.kl();
  return {name_and_more(output.name, family.size),
          verdict_on(output),
          shown(output.rows != 0, "%.7f", output.lowest_cosine),
          shown(is_float, "%.3g", output.relative_error()),
          shown(top1.has_value(), "%.4g", top1.value_or(0)),
          shown(kl.has_value(), "%.2g", kl.value_or(0)),
          shown(true, "%.3g", output.share_outside()),
          shown(is_float, "%.3g", output.max_error)};
}

} // namespace

void run_arguments::add_to(CLI::App& command) {
  auto* given = files.add_to(
      command, "Samples: .npz or .npy files, test_data_set folders, or folders of those (random)");
  add_repeated(
      command, "--shape", "NAME=SIZE[,SIZE...]",
      "For random inputs: an input's shape, or a named dimension's size (a batch 1, else 64)",
      [this](const std::string& word) { add_shape(random, word); })
      ->excludes(given);
  add_single(command, "--seed", "N", "For random inputs, and for the model's random operators (0)",
             [this](const std::string& n) { random.seed = parse_number("--seed", n); });
  add_runtime(command, [this](const std::string& path) { runtime.library = path; });
  command.add_option("--provider", runtime.provider, "The execution provider, such as cuda (cpu)")
      ->type_name("NAME");
  add_pairs(
      command, "--provider-option", "KEY=VALUE", "An option of that provider",
      [this](const std::string& key, const std::string& value) {
        runtime.provider_options[key] = value;
      },
      split_at::first_sign);
}

void run_arguments::read(const rw::model& model) {
  if (files.paths.empty()) {
    inputs.samples = {rw::random_sample(model, random)};
  } else {
    inputs = rw::read_samples({files.paths.begin(), files.paths.end()}, model);
  }
}

rw::session_options run_arguments::session(const rw::work_options& work) const {
  rw::session_options options;
  options.runtime = runtime;
  options.runtime.work = work;
  options.noise_seed = random.seed;
  return options;
}

void run_arguments::describe(std::vector<std::string>& notes) const {
  if (!files.paths.empty()) return;
  constexpr std::size_t most_shown = 4;
  const rw::tensor_list& sample = inputs.samples.front();
  std::string shapes;
  for (std::size_t at = 0; at < std::min(sample.size(), most_shown); ++at) {
    shapes +=
        (shapes.empty() ? ": " : ", ") + sample[at].name() + " " + list_text(sample[at].dims());
  }
  if (sample.size() > most_shown) {
    shapes += " and " + std::to_string(sample.size() - most_shown) + " more";
  }
  notes.push_back("The inputs are random" + shapes + ". Real ones (--inputs) are a better test.");
}

json run_arguments::to_json() const {
  return {{"inputs", files.paths},
          {"samples", inputs.names},
          {"random", files.paths.empty()},
          {"provider", runtime.provider}};
}

void criteria_arguments::add_to(CLI::App& command) {
  add_list(command, "--output", "GLOB", "Judge only the outputs of this name", required.outputs);
  const auto add = [&command](const char* option, const char* form, const char* help,
                              std::optional<double>& target) {
    add_amount(command, option, form, help, [&target](double amount) { target = amount; });
  };
  add("--min-cosine", "C", "The lowest cosine of any row, along the last axis",
      required.min_cosine);
  add("--max-rms", "R", "The RMS error, as a fraction of the RMS value", required.max_rms);
  add("--min-top1", "SHARE", "The fraction of rows whose largest element is the same",
      required.min_top1);
  add("--max-kl", "K", "The mean KL divergence of rows of logits or probabilities",
      required.max_kl);
  add("--max-outside", "SHARE", "The fraction of values outside --rtol and --atol",
      required.max_outside);
  const auto add_tolerance = [&](const char* option, const char* form, const char* kind,
                                 double& target) {
    add_amount(command, option, form,
               kind + formatted(" tolerance of each value (%g)", target) +
                   ", unless only other criteria are given",
               [this, &target](double amount) {
                 target = amount;
                 required.max_outside = required.max_outside.value_or(0);
               });
  };
  add_tolerance("--rtol", "R", "Relative", allowed.rtol);
  add_tolerance("--atol", "A", "Absolute", allowed.atol);
}

json criteria_arguments::to_json() const {
  return {{"rtol", allowed.rtol}, {"atol", allowed.atol}, {"criteria", json_of(required)}};
}

void print_judgement(console& out, const rw::judgement& judged,
                     const std::vector<rw::difference>& outputs) {
  out.line(judged.verdict);
  for (const std::string& note : judged.notes) out.line(note);
  constexpr std::size_t most_rows = 8;
  const std::vector<output_family> families = families_in(outputs);
  table rows{{"output", "", "min cosine", "rel RMS", "top-1", "KL", "outside", "max error"}};
  const std::size_t shown = std::min(families.size(), most_rows);
  for (std::size_t at = 0; at < shown; ++at) rows.push_back(row_for(families[at]));
  out.rows(rows);
  if (shown < outputs.size()) {
    out.line("  A row has the worst of its kind. --json lists all " +
             counted(outputs.size(), "output") + ".");
  }
}

} // namespace fewbits::cli
