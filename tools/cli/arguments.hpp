// The arguments, and the parts of a report, that several subcommands share.
#pragma once

#include "console.hpp"

#include <fewbits/models/names.hpp>
#include <fewbits/models/outputs.hpp>
#include <fewbits/models/page.hpp>
#include <fewbits/onnx/files.hpp>
#include <fewbits/scaled/scheme_text.hpp>

#include <CLI/CLI.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {

/// Adds a subcommand with --json and --quiet, whose help ends with an example.
CLI::App& add_command(CLI::App& program, console& out, const std::string& name,
                      const std::string& description, const std::string& example);

/// Adds an option that takes one word, which its help shows as `form`.
CLI::Option* add_single(CLI::App& command, const std::string& name, const std::string& form,
                        const std::string& help,
                        const std::function<void(const std::string&)>& take);

/// Adds an option that takes one of some words, in any letter case.
template <class Target, class Value>
CLI::Option* add_choice(CLI::App& command, const std::string& name, Target& target,
                        const std::map<std::string, Value>& choices, const std::string& help) {
  std::string words;
  for (const auto& choice : choices) words += (words.empty() ? "" : "|") + choice.first;
  const auto choose = [&target, choices, name, words](const std::string& word) {
    const auto found = choices.find(CLI::detail::to_lower(word));
    if (found == choices.end()) throw CLI::ValidationError(name, word + " is not one of " + words);
    target = found->second;
  };
  return add_single(command, name, words, help, choose);
}

/// The same, with one of the library's tables of names.
template <class Target, class Word, class Value, std::size_t Count>
CLI::Option* add_choice(CLI::App& command, const std::string& name, Target& target,
                        const std::array<std::pair<Word, Value>, Count>& names,
                        const std::string& help) {
  return add_choice(command, name, target, std::map<std::string, Value>(names.begin(), names.end()),
                    help);
}

/// A whole number from 0 up. Throws a usage error that names `option` for anything else.
std::uint64_t parse_number(const std::string& option, const std::string& digits);

/// The same, for the size of a dimension.
std::int64_t parse_size(const std::string& option, const std::string& digits);

/// A size such as 48G or 2GiB.
std::uint64_t parse_bytes(const std::string& option, std::string word);

/// A number from 0 up, with a point and no other mark. It may be infinite.
double parse_amount(const std::string& option, const std::string& word);

/// Adds an option that may be repeated, and takes one word each time, just as it is.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                          const std::string& help,
                          const std::function<void(const std::string&)>& take);

/// The same, collecting the words.
CLI::Option* add_list(CLI::App& command, const std::string& name, const std::string& form,
                      const std::string& help, std::vector<std::string>& words);

/// Which '=' parts a pair: a model's name may hold one, and so may a provider's value.
enum class split_at { first_sign, last_sign };

/// The same as `add_repeated`, for LEFT=RIGHT.
CLI::Option* add_pairs(CLI::App& command, const std::string& name, const std::string& form,
                       const std::string& help,
                       const std::function<void(const std::string&, const std::string&)>& take,
                       split_at where = split_at::last_sign);

/// Throws a usage error that names `option` if the word is no scheme.
scheme parse_scheme(const std::string& option, const std::string& word);

/// --to, --rule and --zero-point.
struct type_arguments {
  std::optional<scheme> to;
  std::vector<rw::type_rule> rules;
  bool has_zero_points = false;
  std::optional<std::string> mix; ///< Set beforehand, and empty, if --to may name one.

  void add_to(CLI::App& command, const std::string& help);

  /// Call it once all are parsed.
  void finish();
};

void add_scale(CLI::App& command, rw::scaling& scale, std::uint64_t& block_size);
void add_scale_rule(CLI::App& command, std::optional<scale_rule>& rule);
void add_min_elements(CLI::App& command, std::uint64_t& count, const std::string& help);
void add_threads(CLI::App& command, unsigned& threads);

void add_runtime(CLI::App& command, const std::function<void(const std::string&)>& take);

/// Fails, and says why, if any of the flags was given.
void refuse_flags(const CLI::App& command, std::initializer_list<const char*> flags,
                  const char* why);

/// --inputs, which takes any number of paths.
class input_paths {
public:
  std::vector<std::string> paths;

  /// Comes after the command has added its positional arguments.
  CLI::Option* add_to(CLI::App& command, const std::string& help);

  /// Tells the paths that follow one --inputs from the command's own positional arguments, and puts
  /// those in their `places`. It comes before any use of them.
  void sort_out(const CLI::App& command, const std::vector<std::string*>& places);

private:
  std::vector<std::string> more_words_;
};

/// IN, OUT, and how OUT is written.
struct file_arguments {
  std::string output;
  rw::save_options save;
  unsigned threads = 0;

  void add_to(CLI::App& command, console& out);
};

/// Fails if writing the file that an option names would destroy one of the command's own `files`.
void require_apart(const std::string& option, const std::string& path,
                   const std::vector<std::string>& files);

/// --report, and the page that it asks for.
struct report_argument {
  std::optional<std::string> path;
  rw::report_page page;
  rw::output_sources sources;

  void add_to(CLI::App& command);

  /// Whether a page is wanted. Fails, before any work is done, if it could not be written or would
  /// take the place of one of the command's own `files`, or of the data of its `models`.
  [[nodiscard]] bool start(std::string title, const std::vector<std::string>& files,
                           const std::vector<const rw::model_files*>& models);

  /// Starts the page of a conversion. If the model `was_run`, the first note is its verdict.
  void add_outcome(std::uint64_t bytes_before, std::uint64_t bytes_after, bool was_run,
                   const std::vector<std::string>& notes, const std::vector<rw::finding>& warnings);
  void finish(console& out) const;
};

} // namespace fewbits::cli
