#include "commands.hpp"
#include "console.hpp"
#include "flags.hpp"
#include "onnx_models.hpp"

#include <fewbits/version.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <exception>
#include <fstream>
#include <iostream>
#include <new>
#include <string>
#include <vector>

namespace {

namespace rw = fewbits::rewriter;

/// In the order that CLI11 takes. The system limits a command line, so a host puts the arguments in
/// a file, each with a zero byte after it, and gives only `--hosted FILE`.
std::vector<std::string> arguments_last_first(int argc, char** argv) {
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  if (words.size() == 2 && words[0] == "--hosted") {
    std::ifstream file(words[1], std::ios::binary);
    words.clear();
    for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
    if (!file.eof()) throw CLI::FileError::Missing(argv[2]);
  }
  std::reverse(words.begin(), words.end());
  return words;
}

int run(int argc, char** argv, fewbits::cli::console& out) {
  CLI::App program("Quantises ONNX, safetensors and GGUF models, and measures what they lose.",
                   "fewbits");
  program.set_version_flag("--version", "fewbits " FEWBITS_VERSION);
  program.footer("Examples:\n  fewbits convert model.onnx small.onnx --to int8\n  fewbits convert "
                 "SmolLM2-135M small.gguf --to q4_k_m --calibrate");
  program.require_subcommand(0, 1);
  fewbits::cli::add_convert(program, out);
  fewbits::cli::add_inspect(program, out);
  fewbits::cli::add_check(program, out);
  fewbits::cli::add_export(program, out);
  fewbits::cli::add_onnx_commands(program, out);
  try {
    program.parse(arguments_last_first(argc, argv));
  } catch (const CLI::Success& request) {
    return program.exit(request);
  } catch (const CLI::ParseError& problem) {
    const auto chosen = program.get_subcommands();
    const std::string name = chosen.empty() ? "" : chosen.front()->get_name() + " ";
    return out.fail(
        {{rw::severity::error, "usage", problem.what(), "See `fewbits " + name + "--help`."}});
  }
  if (!program.get_subcommands().empty()) return out.exit_status();
  std::cerr << program.help();
  return fewbits::cli::wrong_usage;
}

} // namespace

int main(int argc, char** argv) {
  rw::set_control_names(fewbits::cli::flag_for);
  fewbits::cli::console out;
  try {
    return out.close(run(argc, argv, out));
  } catch (const fewbits::cli::interrupted&) {
    return out.end_by_signal();
  } catch (const rw::error& failure) {
    return out.fail(failure.findings());
  } catch (const std::bad_alloc&) {
    return out.fail({{rw::severity::error, "memory", "there is not enough memory", "Free some."}});
  } catch (const std::exception& failure) {
    return out.fail({{rw::severity::error, "unexpected", failure.what(), "Nothing was written."}});
  }
}
