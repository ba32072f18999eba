// fewbits inspect
#include "inspect.hpp"
#include "checkpoints.hpp"
#include "commands.hpp"
#include "onnx_models.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

std::string effect_text(const rw::type_effect& effect) {
  std::string words = formatted("%.2g%%", 100 * rw::relative_error(effect.loss));
  if (effect.loss.overflow != 0) words = std::to_string(effect.loss.overflow) + " over";
  if (effect.loss.underflow != 0) words += ", " + std::to_string(effect.loss.underflow) + " under";
  return effect.damage ? words + " !" : words;
}

void print_scan(console& out, const std::vector<rw::weight_summary>& weights,
                const std::vector<scheme>& types) {
  table rows{{"tensor", "shape", "lowest", "highest"}};
  for (const scheme& type : types) rows.front().emplace_back(to_string(type).c_str());
  for (const rw::weight_summary& weight : weights) {
    auto& row = rows.emplace_back(std::vector{weight.name, list_text(weight.shape),
                                              formatted("%.3g", weight.range.lowest),
                                              formatted("%.3g", weight.range.highest)});
    for (const scheme& type : types) {
      const auto effect = std::find_if(weight.effects.begin(), weight.effects.end(),
                                       [type](auto& tried) { return tried.type == type; });
      row.push_back(effect != weight.effects.end() ? effect_text(*effect) : "-");
    }
  }
  out.line("Weights: relative RMS error, and values that overflow or underflow to zero.");
  out.line("! marks a weight that `convert` would skip for that.");
  out.rows(rows);
}

struct inspect_command : inspection {
  std::vector<std::string> type_names;
  unsigned threads = 0;

  void run(console& out) {
    if (!type_names.empty()) options.types.clear();
    for (const std::string& name : type_names) options.types.push_back(parse_scheme("--to", name));
    options.work = out.watch(threads);
    st::is_checkpoint(out.subject) ? inspect_checkpoint(out, *this) : inspect_onnx(out, *this);
  }
};

} // namespace

void inspection::finish(console& out, json result, const std::vector<rw::finding>& findings,
                        const std::vector<rw::weight_summary>& weights) {
  if (lists_weights && out.as_json) result["weights"] = json_of(weights);
  if (lists_weights && out.as_text()) print_scan(out, weights, options.types);
  if (html.path) {
    rw::add_findings(html.page, findings);
    rw::add_weights(html.page, weights, options);
    html.finish(out);
  }
  out.finish(findings, std::move(result));
}

void add_inspect(CLI::App& program, console& out) {
  CLI::App& command = add_command(program, out, "inspect", "Show what is in a model",
                                  "model.onnx --weights --to fp16 --to fp8");
  const auto self = std::make_shared<inspect_command>();
  command.add_option("MODEL", out.subject, "The model to read")->required()->type_name("");
  command.add_flag("--weights,--scan", self->lists_weights,
                   "Read the weights, and show what each type would do to them");
  add_list(command, "--to", "TYPE", "A type to try (all that convert takes)", self->type_names);
  add_scale(command, self->options.scale, self->options.block_size);
  add_min_elements(command, self->options.min_elements, "Skip smaller tensors (1)");
  add_threads(command, self->threads);
  self->html.add_to(command);
  command.callback([self, &out, &command] {
    for (const char* name : {"--to", "--scale", "--min-elements"}) {
      if (command.count(name) != 0 && !self->needs_scan()) {
        throw CLI::RequiresError(name, "--weights or --report");
      }
    }
    self->run(out);
  });
}

} // namespace fewbits::cli
