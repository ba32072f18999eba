// fewbits check
#include "arguments.hpp"
#include "checkpoints.hpp"
#include "commands.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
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

constexpr const char* target_form = "onnx|onnxruntime[:VERSION]|cuda[:VERSION]|tensorrt[:VERSION]";

rw::check_target parse_target(const std::string& words) {
  using rw::detail::is_listed;
  const auto start_of_version = words.find_first_of("0123456789");
  std::string name = CLI::detail::to_lower(words.substr(0, start_of_version));
  name.erase(std::remove_if(name.begin(), name.end(),
                            [](char c) { return std::strchr(":=@-_", c) != nullptr; }),
             name.end());
  rw::check_target target;
  if (is_listed(name, "onnxruntime ort")) {
    target.runtime = rw::runtime::onnxruntime;
  } else if (is_listed(name, "cuda onnxruntimecuda ortcuda onnxruntimegpu ortgpu")) {
    target.runtime = rw::runtime::onnxruntime_cuda;
  } else if (is_listed(name, "tensorrt trt")) {
    target.runtime = rw::runtime::tensorrt;
  } else if (name != "onnx" || start_of_version != std::string::npos) {
    throw CLI::ValidationError("--target", words + " is not one of " + target_form);
  }
  if (start_of_version != std::string::npos) {
    target.version = parse_version(words.substr(start_of_version));
  }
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
  out.line(basis);
}

} // namespace

void add_check(CLI::App& program, console& out) {
  CLI::App& command = add_command(program, out, "check", "Say why a model will not load",
                                  "model.onnx --target tensorrt:10.3");
  const auto target = std::make_shared<std::string>("onnx");
  command.add_option("MODEL", out.subject, "The model to check")->required()->type_name("");
  command
      .add_option("--target", *target,
                  "Whose rules apply, besides those of ONNX; cuda is ONNX Runtime on a GPU")
      ->type_name(target_form);
  command.callback([target, &out, &command] {
    if (is_checkpoint(out.subject)) return check_checkpoint(out, command);
    run_check(out, *target);
  });
}

} // namespace fewbits::cli
