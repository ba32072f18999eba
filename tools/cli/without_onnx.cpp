// Takes the place of onnx/ in a build that lacks its libraries.
#include "onnx_models.hpp"

#include <memory>
#include <string>
#include <vector>

namespace fewbits::cli {

namespace {

[[noreturn]] void refuse(const std::string& cause) {
  throw rw::error(rw::finding{
      rw::severity::error, "no-onnx", cause + ", and this fewbits was built without ONNX",
      "Install the Python package, whose command has it. Or install onnx 1.22, protobuf, "
      "libzip and ONNX Runtime's headers, and build again with -DFEWBITS_ONNX=ON."});
}

[[noreturn]] void refuse_model() { refuse("this is not a safetensors checkpoint"); }

struct compare_command {
  std::string second_file;
  input_paths inputs;
  st::compare_options options;
  unsigned threads = 0;
  report_argument html;
};

/// For language models alone.
void add_compare(CLI::App& program, console& out) {
  CLI::App& command = add_command(
      program, out, "compare", "Run two language models, and show how far their predictions differ",
      "SmolLM2-135M small.gguf --max-kl 0.05");
  const auto self = std::make_shared<compare_command>();
  command.add_option("A", out.subject, "The reference")->required()->type_name("");
  command.add_option("B", self->second_file, "The model to judge")->required()->type_name("");
  self->inputs.add_to(command, "Token ids, which this build cannot read");
  command.add_option("--max-kl", self->options.max_kl, "The mean KL divergence of the next token");
  command.add_option("--min-top1", self->options.min_top1,
                     "The fraction of positions with the same likeliest token");
  add_threads(command, self->threads);
  self->html.add_to(command);
  command.callback([self, &out, &command] {
    self->inputs.sort_out(command, {&out.subject, &self->second_file});
    if (!st::is_checkpoint(out.subject)) refuse_model();
    compare_language_models(out, self->second_file, self->inputs.paths, self->options,
                            self->threads, self->html);
  });
}

} // namespace

void convert_onnx(console&, rw::convert_options&, const std::optional<std::string>&,
                  const calibration_arguments&, const file_arguments&, report_argument&) {
  refuse_model();
}

void inspect_onnx(console&, inspection&) { refuse_model(); }

void check_onnx(console&, const std::string&) { refuse_model(); }

rw::export_report export_onnx(console&, const std::string&, const rw::export_options&) {
  refuse_model();
}

st::token_lists read_token_ids(const std::vector<std::string>&) {
  refuse("the reader of --inputs comes with ONNX models");
}

void add_onnx_commands(CLI::App& program, console& out) {
  add_compare(program, out);
  for (const char* name : {"edit", "run", "tune"}) {
    add_command(program, out, name, "For ONNX models, which this build cannot read", "")
        .footer("")
        ->allow_extras()
        ->callback([name] { refuse(text("`fewbits ", name, "` is for ONNX models")); });
  }
}

} // namespace fewbits::cli
