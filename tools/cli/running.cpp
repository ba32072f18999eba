#include "running.hpp"

#include "arguments.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace fewbits::cli {
namespace {

void add_tolerance(CLI::App& command, const std::string& option, double& target,
                   const std::string& help) {
  const auto choose = [&target, option](const std::string& word) {
    target = parse_amount(option, word);
    if (std::isinf(target)) throw CLI::ValidationError(option, "a tolerance is a finite number");
  };
  command.add_option_function<std::string>(option, choose, help + formatted(" (%g)", target))
      ->type_name(option == "--rtol" ? "R" : "A");
}

/// NAME=1,3 as people type it: also NAME:1,3, NAME=1x3, NAME=[1, 3] and NAME=(3,).
void add_shape(rw::random_options& random, const std::string& word) {
  const auto sign = word.find('=') != std::string::npos ? word.rfind('=') : word.rfind(':');
  if (sign == std::string::npos) {
    throw CLI::ValidationError("--shape", word + " is not NAME=SIZE[,SIZE...]");
  }
  std::string sizes = CLI::detail::trim_copy(word.substr(sign + 1), "[](), ");
  std::replace(sizes.begin(), sizes.end(), 'x', ',');
  auto& dims = random.shapes[word.substr(0, sign)] = {};
  if (sizes.empty()) return;
  for (const std::string& size : CLI::detail::split(sizes, ',')) {
    dims.push_back(parse_size("--shape", CLI::detail::trim_copy(size)));
  }
}

} // namespace

void run_arguments::add_to(CLI::App& command) {
  auto* files = add_list(command, "--inputs", "FILE",
                         "A sample: an .npz file or a test_data_set folder (random)", input_files);
  add_repeated(command, "--shape", "NAME=SIZE[,SIZE...]",
               "For random inputs: an input's shape, or a named dimension's size (1)",
               [this](const std::string& word) { add_shape(random, word); })
      ->excludes(files);
  command
      .add_option_function<std::string>(
          "--seed", [this](const std::string& n) { random.seed = parse_number("--seed", n); },
          "For random inputs (0)")
      ->type_name("N")
      ->excludes(files);
  add_tolerance(command, "--rtol", allowed.rtol, "Relative tolerance");
  add_tolerance(command, "--atol", allowed.atol, "Absolute tolerance");
  command
      .add_option_function<std::string>(
          "--runtime", [this](const std::string& path) { runtime.library = path; },
          "ONNX Runtime's shared library (the one that fewbits came with)")
      ->type_name("LIBRARY");
  command.add_option("--provider", runtime.provider, "The execution provider, such as cuda (cpu)")
      ->type_name("NAME");
  add_pairs(command, "--provider-option", "KEY=VALUE", "An option of that provider",
            [this](const std::string& key, const std::string& value) {
              runtime.provider_options[key] = value;
            });
}

std::vector<rw::tensor_list> run_arguments::samples(const rw::model& model) const {
  if (input_files.empty()) return {rw::random_sample(model, random)};
  std::vector<rw::tensor_list> read;
  read.reserve(input_files.size());
  for (const std::string& file : input_files) read.push_back(rw::read_sample(file, model));
  return read;
}

std::string run_arguments::describe(const std::vector<rw::tensor_list>& samples) const {
  if (!input_files.empty()) return "Ran on " + counted(samples.size(), "sample") + ".";
  std::string shapes;
  for (const onnx::TensorProto& tensor : samples.front()) {
    shapes += (shapes.empty() ? ": " : ", ") + tensor.name() + " " + list_text(tensor.dims());
  }
  return "The inputs are random" + shapes + ". Real ones (--inputs) are a better test.";
}

json run_arguments::to_json() const {
  return {{"inputs", input_files},
          {"random", input_files.empty()},
          {"rtol", allowed.rtol},
          {"atol", allowed.atol},
          {"provider", runtime.provider}};
}

void print_differences(console& out, const std::vector<rw::difference>& outputs) {
  table rows{{"output", "max abs error", "max rel error", "relative RMS", "cosine", "outside",
              "atol needed"}};
  for (const rw::difference& output : outputs) {
    rows.push_back(
        {output.name, formatted("%.3g", output.max_error),
         formatted("%.3g", output.max_relative_error),
         formatted("%.3g%%", 100 * output.relative_error()), formatted("%.7f", output.cosine()),
         formatted("%.3g%%", 100 * output.share_outside()), formatted("%.3g", output.atol_needed)});
  }
  out.rows(rows);
}

} // namespace fewbits::cli
