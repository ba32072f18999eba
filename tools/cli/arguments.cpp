#include "arguments.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

namespace fewbits::cli {

CLI::App& add_command(CLI::App& program, console& out, const std::string& name,
                      const std::string& description, const std::string& example) {
  CLI::App& command = *program.add_subcommand(name, description);
  command.footer("Example:\n  fewbits " + name + " " + example);
  command.add_flag("--json", out.as_json, "Print the result as JSON")->trigger_on_parse();
  command.add_flag("-q,--quiet", out.quiet, "Print only errors, and the JSON if it is asked for");
  command.add_flag_callback("--hosted", [&out] { out.serve_host(); })
      ->trigger_on_parse()
      ->group("");
  return command;
}

CLI::Option* add_single(CLI::App& command, const std::string& name, const std::string& form,
                        const std::string& help,
                        const std::function<void(const std::string&)>& take) {
  return command.add_option_function<std::string>(name, take, help)->type_name(form);
}

std::uint64_t parse_number(const std::string& option, const std::string& digits) {
  if (const auto number = parse_count(digits)) return *number;
  throw CLI::ValidationError(option, "'" + digits + "' is not a whole number from 0 up");
}

std::int64_t parse_size(const std::string& option, const std::string& digits) {
  const auto size = static_cast<std::int64_t>(parse_number(option, digits));
  if (size < 0) throw CLI::ValidationError(option, "'" + digits + "' is too large");
  return size;
}

std::uint64_t parse_bytes(const std::string& option, std::string word) {
  const std::size_t digits = std::min(word.find_first_not_of("0123456789."), word.size());
  std::string unit = "1" + word.substr(digits);
  const bool has_unit = CLI::AsSizeValue(/*kb_is_1000=*/true)(unit).empty();
  const double bytes =
      digits != 0 && has_unit ? parse_amount(option, word.erase(digits)) * std::stod(unit) : 0;
  if (bytes >= 1 && bytes < 0x1p63) return static_cast<std::uint64_t>(std::round(bytes));
  throw CLI::ValidationError(option, "give a number of bytes from 1 up, such as 500M or 4.5G");
}

double parse_amount(const std::string& option, const std::string& word) {
  char* stop = nullptr;
  const double amount = std::strtod(word.c_str(), &stop);
  if (!word.empty() && *stop == '\0' && amount >= 0) return amount;
  throw CLI::ValidationError(option, "'" + word + "' is not a number from 0 up, such as 0.001");
}

// CLI11's own lists would take "[ab][01]" for a list in brackets.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                          const std::string& help,
                          const std::function<void(const std::string&)>& take) {
  const CLI::callback_t take_each = [take](const CLI::results_t& words) {
    std::for_each(words.begin(), words.end(), take);
    return true;
  };
  return command.add_option(name, take_each, help)->take_all()->type_name(form + " ...");
}

CLI::Option* add_list(CLI::App& command, const std::string& name, const std::string& form,
                      const std::string& help, std::vector<std::string>& words) {
  return add_repeated(command, name, form, help,
                      [&words](const std::string& word) { words.push_back(word); });
}

CLI::Option* add_pairs(CLI::App& command, const std::string& name, const std::string& form,
                       const std::string& help,
                       const std::function<void(const std::string&, const std::string&)>& take,
                       split_at where) {
  return add_repeated(command, name, form, help, [=](const std::string& pair) {
    const auto sign = where == split_at::first_sign ? pair.find('=') : pair.rfind('=');
    if (sign == std::string::npos) throw CLI::ValidationError(name, text(pair, " is not ", form));
    take(pair.substr(0, sign), pair.substr(sign + 1));
  });
}

scheme parse_scheme(const std::string& option, const std::string& word) {
  if (const auto named = scheme::parse(word)) return *named;
  const std::size_t comma = word.find(',');
  if (comma != std::string::npos && scheme::parse(word.substr(0, comma))) {
    throw CLI::ValidationError(option, text(word, " is no scheme: a type may be followed by ",
                                            rw::scaling_names,
                                            ", scales:TYPE, and zero_point for integers"));
  }
  if (is_listed(CLI::detail::to_lower(word), "w4a16 w8a16 w8a8")) {
    throw CLI::ValidationError(option, "give the weights' type: W4A16 is int4, W8A16 is int8 or "
                                       "fp8, and W8A8 adds --activations dynamic");
  }
  if (!rw::mix_named(word).empty()) {
    throw CLI::ValidationError(option, word + " is a mix of types, for the whole of a GGUF file");
  }
  throw CLI::ValidationError(option,
                             text(word, " is not one of ", rw::scheme_names(), "; or for GGUF, ",
                                  rw::gguf_type_names(), ", or a mix such as q4_k_m"));
}

void type_arguments::add_to(CLI::App& command, const std::string& help) {
  add_single(command, "--to", "TYPE", help, [this](const std::string& word) {
    if (mix) mix = rw::mix_named(word);
    if (mix.value_or("").empty()) to = parse_scheme("--to", word);
  });
  add_pairs(command, "--rule", "GLOB=TYPE",
            "Give the tensors of this name another type; the first match wins",
            [this](const std::string& glob, const std::string& word) {
              rules.push_back({glob, parse_scheme("--rule", word)});
            });
  command.add_flag("--zero-point", has_zero_points,
                   "Asymmetric integers, with a zero point for each group");
}

void type_arguments::finish() {
  if (!has_zero_points) return;
  bool has_integers = false;
  const auto shift = [&has_integers](scheme& held) {
    if (held.is_integer) held = held.with_zero_points();
    has_integers = has_integers || held.is_integer;
  };
  if (to) shift(*to);
  for (rw::type_rule& rule : rules) shift(rule.to);
  if (!has_integers) throw CLI::ValidationError("--zero-point", "this is for int8 and int4");
}

void add_scale(CLI::App& command, rw::scaling& scale, std::uint64_t& block_size) {
  const auto choose = [&scale, &block_size](const std::string& word) {
    const auto named = rw::scaling_named(CLI::detail::to_lower(word));
    if (!named) {
      throw CLI::ValidationError("--scale", word + " is not one of " + rw::scaling_names);
    }
    scale = named->first;
    if (scale == rw::scaling::block) block_size = named->second;
  };
  add_single(command, "--scale", rw::scaling_names,
             "Granularity: block:N is a group size, and tile a 128x128 block (channel for float8, "
             "block:32 for integers)",
             choose);
}

void add_scale_rule(CLI::App& command, std::optional<scale_rule>& rule) {
  add_choice(command, "--scale-rule", rule, rw::scale_rule_names,
             "How scales are chosen: standard is absmax, and least_error an MSE search (standard "
             "for float8, else least_error)");
}

void add_min_elements(CLI::App& command, std::uint64_t& count, const std::string& help) {
  const auto choose = [&count](const std::string& n) { count = parse_number("--min-elements", n); };
  add_single(command, "--min-elements", "N", help, choose);
}

void add_threads(CLI::App& command, unsigned& threads) {
  const auto choose = [&threads](const std::string& digits) {
    constexpr std::uint64_t most = 256;
    threads = static_cast<unsigned>(std::min(parse_number("--threads", digits), most));
  };
  add_single(command, "--threads", "N",
             "Threads to use (one per core; up to 8 where the disk sets the pace)", choose);
}

void add_runtime(CLI::App& command, const std::function<void(const std::string&)>& take) {
  add_single(command, "--runtime", "LIBRARY",
             "ONNX Runtime's shared library (the one that fewbits came with)", take)
      ->envname("FEWBITS_RUNTIME");
}

void refuse_flags(const CLI::App& command, std::initializer_list<const char*> flags,
                  const char* why) {
  for (const char* flag : flags) {
    if (command.count(flag) != 0) throw CLI::ValidationError(flag, why);
  }
}

CLI::Option* input_paths::add_to(CLI::App& command, const std::string& help) {
  CLI::Option* const option = add_list(command, "--inputs", "FILE", help, paths);
  constexpr int most_words = 1 << 24;
  add_list(command, "FILE", "", "", more_words_)->expected(0, most_words)->group("");
  return option;
}

// A greedy option would swallow the models in `--inputs x.npz A B --atol 1`. So --inputs takes one
// word, and of the plain words right after it, as many as the command can spare.
void input_paths::sort_out(const CLI::App& command, const std::vector<std::string*>& places) {
  std::size_t spare = more_words_.size();
  std::map<const CLI::Option*, std::size_t> taken;
  auto place = places.begin();
  bool follows_inputs = false;
  paths.clear();
  for (const CLI::Option* option : command.parse_order()) {
    const bool is_plain_word = option->get_positional();
    if (!is_plain_word) follows_inputs = option->check_lname("inputs");
    if (!is_plain_word && !follows_inputs) continue;
    const std::string& word = option->results().at(taken[option]++);
    if (!is_plain_word) {
      paths.push_back(word);
    } else if (follows_inputs && spare != 0) {
      --spare;
      paths.push_back(word);
    } else if (place != places.end()) {
      **place++ = word;
    } else {
      throw CLI::ValidationError(word, "this argument was not expected; samples follow --inputs");
    }
  }
}

void file_arguments::add_to(CLI::App& command, console& out) {
  command.add_option("IN", out.subject, "The model to read")->required()->type_name("");
  command.add_option("OUT", output, "The model to write, which may be IN")
      ->required()
      ->type_name("");
  add_choice(
      command, "--external-data", save.layout,
      std::map<std::string, rw::external_data>{{"auto", rw::external_data::automatic},
                                               {"none", rw::external_data::none},
                                               {"single", rw::external_data::single},
                                               {"per-tensor", rw::external_data::per_tensor}},
      "Where large tensors go (auto: one file stays one file while it fits)");
  add_threads(command, threads);
  command.add_flag("--dry-run", save.dry_run, "Report what would be done, and write no model");
}

void require_apart(const std::string& option, const std::string& path,
                   const std::vector<std::string>& files) {
  const auto place_of = [](const std::string& file) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(file, ignored), ignored);
  };
  for (const std::string& file : files) {
    if (place_of(file) == place_of(path)) {
      throw CLI::ValidationError(option, "it would overwrite " + file);
    }
  }
}

void report_argument::add_to(CLI::App& command) {
  command.add_option("--report", path, "Also write a self-contained page about the result")
      ->type_name("FILE.html");
}

bool report_argument::start(std::string title, const std::vector<std::string>& files,
                            const std::vector<const rw::model_files*>& models) {
  if (!path) return false;
  page.title = std::move(title);
  sources.files = files;
  for (const rw::model_files* model : models) sources.models.push_back(*model);
  require_apart("--report", *path, files);
  rw::require_writable(rw::output_kind::page, *path, models);
  return true;
}

void report_argument::add_outcome(std::uint64_t bytes_before, std::uint64_t bytes_after,
                                  bool was_run, const std::vector<std::string>& notes,
                                  const std::vector<rw::finding>& warnings) {
  rw::add_sizes(page, bytes_before, bytes_after);
  for (const std::string& next : notes)
    was_run ? rw::add_verdict(page, next) : rw::add_note(page, next);
  rw::add_findings(page, warnings);
}

void report_argument::finish(console& out) const {
  if (!path) return;
  rw::save(page, *path, sources);
  if (out.as_text()) out.line("Wrote the report to " + *path);
}

} // namespace fewbits::cli
