#include "files.hpp"
#include "../printing.hpp"

#include <filesystem>
#include <utility>
#include <vector>

namespace fewbits::cli {

rw::model model_arguments::load(console& out) {
  rw::model model = rw::load(out.subject);
  // Saving would refuse it too, but only after the work.
  rw::require_writable(rw::output_kind::onnx_model, output, {&model.origin});
  input_bytes = model.file_bytes();
  save.work = out.watch(threads);
  return model;
}

void model_arguments::print(console& out) const {
  out.line(text(save.dry_run ? "Would write " : "Wrote ", output,
                saved.data.empty() ? "" : " and " + saved.data.string(), ": ",
                size_change(input_bytes, saved.bytes)));
  const auto list = [&out](const char* title, const std::vector<std::filesystem::path>& paths) {
    print_wrapped(out, title, {paths.begin(), paths.end()}, 2);
  };
  list("Deleted the old model's data", saved.deleted);
  list("Kept the old model's data, which another may share", saved.left_behind);
}

json model_arguments::to_json(const console& out) const {
  json result{{"input", out.subject}, {"output", output}};
  result.update(json_of(saved, save, input_bytes));
  return result;
}

void print_ports(console& out, const rw::model_summary& summary) {
  for (const auto& [title, ports] :
       {std::pair("Inputs", &summary.inputs), {"Outputs", &summary.outputs}}) {
    table rows;
    for (const rw::port_summary& port : *ports) {
      rows.push_back({port.name, port.type, rw::describe_shape(port),
                      port.has_default ? "has a default" : ""});
    }
    print_folded(out, title, rows, 5);
  }
}

} // namespace fewbits::cli
