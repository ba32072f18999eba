// fewbits check
#include "arguments.hpp"
#include "checkpoints.hpp"
#include "commands.hpp"
#include "onnx_models.hpp"

#include <memory>
#include <string>

namespace fewbits::cli {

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
    if (st::is_checkpoint(out.subject)) return check_checkpoint(out, command);
    check_onnx(out, *target);
  });
}

} // namespace fewbits::cli
