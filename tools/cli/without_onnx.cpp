// Takes the place of onnx/ in a build that lacks its libraries.
#include "onnx_models.hpp"

#include <string>

namespace fewbits::cli {

namespace {

[[noreturn]] void refuse(const std::string& cause) {
  throw rw::error(rw::finding{
      rw::severity::error, "no-onnx", cause + ", and this fewbits was built without ONNX",
      "Install the Python package, whose command has it. Or install onnx 1.22, protobuf, "
      "libzip and ONNX Runtime's headers, and build again with -DFEWBITS_ONNX=ON."});
}

[[noreturn]] void refuse_model() { refuse("this is not a safetensors checkpoint"); }

} // namespace

void convert_onnx(console&, rw::convert_options&, const std::optional<std::string>&,
                  const file_arguments&, report_argument&) {
  refuse_model();
}

void inspect_onnx(console&, rw::scan_options&, unsigned, report_argument&, const weights_printer&) {
  refuse_model();
}

void check_onnx(console&, const std::string&) { refuse_model(); }

rw::export_report export_onnx(console&, const std::string&, const rw::export_options&) {
  refuse_model();
}

void add_onnx_commands(CLI::App& program, console& out) {
  for (const char* name : {"edit", "run", "compare", "tune"}) {
    add_command(program, out, name, "For ONNX models, which this build cannot read", "")
        .footer("")
        ->allow_extras()
        ->callback([name] { refuse(text("`fewbits ", name, "` is for ONNX models")); });
  }
}

} // namespace fewbits::cli
