// fewbits check
#include "arguments.hpp"
#include "checkpoints.hpp"
#include "commands.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace fewbits::cli {
namespace {

/// "10", "10.3" or "10.3.0.26". What follows the second number changes no rule.
rw::runtime_version parse_version(const std::string& words) {
  std::vector<int> numbers;
  for (const std::string& part : CLI::detail::split(words, '.')) {
    constexpr std::uint64_t highest = 9999;
    numbers.push_back(static_cast<int>(std::min(parse_number("--target", part), highest)));
  }
  numbers.resize(2);
  return {numbers[0], numbers[1]};
}

rw::check_target parse_target(const std::string& words) {
  const auto end_of_name = words.find_first_of(":=@-");
  const std::string name = CLI::detail::to_lower(words.substr(0, end_of_name));
  rw::check_target target;
  if (name == "onnxruntime") {
    target.runtime = rw::runtime::onnxruntime;
  } else if (name == "tensorrt") {
    target.runtime = rw::runtime::tensorrt;
  } else if (name != "onnx" || end_of_name != std::string::npos) {
    throw CLI::ValidationError(
        "--target", words + " is not one of onnx, onnxruntime[:VERSION], tensorrt[:VERSION]");
  }
  if (end_of_name != std::string::npos)
    target.version = parse_version(words.substr(end_of_name + 1));
  return target;
}

void run_check(console& out, const std::string& target_name) {
  const rw::check_target target = parse_target(target_name);
  const std::vector<rw::finding> findings = rw::check(out.subject, target);
  const std::string basis = rw::detail::basis_of(target.runtime);
  out.finish(findings, {{"model", out.subject}, {"target", target_name}, {"basis", basis}});
  if (!out.as_text()) return;

  const auto errors =
      static_cast<std::uint64_t>(std::count_if(findings.begin(), findings.end(), [](auto& found) {
        return found.level == rw::severity::error;
      }));
  out.line(out.subject + ": " + (errors == 0 ? "OK for " : "will not load in ") + target_name +
           " (" + counted(errors, "error") + ", " + counted(findings.size() - errors, "warning") +
           ")");
  if (!basis.empty()) out.line(basis);
}

} // namespace

void add_check(CLI::App& program, console& out) {
  CLI::App& command = add_command(program, out, "check", "Say why a model will not load",
                                  "model.onnx --target tensorrt:10.3");
  const auto target = std::make_shared<std::string>("onnx");
  command.add_option("MODEL", out.subject, "The model to check")->required()->type_name("");
  command.add_option("--target", *target, "Whose rules apply, besides those of ONNX")
      ->type_name("onnx|onnxruntime[:VERSION]|tensorrt[:VERSION]");
  command.callback([target, &out, &command] {
    if (is_checkpoint(out.subject)) return check_checkpoint(out, command);
    run_check(out, *target);
  });
}

} // namespace fewbits::cli
