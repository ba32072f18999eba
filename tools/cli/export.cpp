// fewbits export
#include "checkpoints.hpp"
#include "commands.hpp"
#include "onnx_models.hpp"

#include <fewbits/export.hpp>
#include <fewbits/safetensors.hpp>
#include <fewbits/scaled/scheme_text.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

void print_export(console& out, const rw::export_report& report) {
  table rows{{"name", "shape", "type", "size", "relative RMS error"}};
  std::vector<std::size_t> largest_first(report.weights.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::stable_sort(largest_first.begin(), largest_first.end(), [&report](auto a, auto b) {
    return report.weights[a].bytes_after > report.weights[b].bytes_after;
  });
  for (const std::size_t at : largest_first) {
    const rw::weight_report& weight = report.weights[at];
    const double error = rw::relative_error(weight.loss.value_or(conversion_loss{}));
    std::string outcome =
        weight.left ? "not converted: " + weight.left->text : formatted("%.3g%%", 100 * error);
    if (weight.fallback) outcome += text(" (another type, as ", weight.fallback->text, ")");
    rows.push_back({report.symbols[at], list_text(weight.shape),
                    weight.format ? to_string(weight.format->scheme).c_str() : name_of(weight.from),
                    size_text(weight.bytes_after), outcome});
  }
  for (const std::string& name : report.left_out) rows.push_back({name, "", "omitted", "", ""});
  constexpr std::size_t most_rows = 12, most_layers = 6;
  out.rows(rows, most_rows);
  table layers{{"integer layer", "from node", "to node"}};
  for (const rw::exported_layer& layer : report.layers)
    layers.push_back({layer.symbol, layer.first_node, layer.last_node});
  if (!report.layers.empty()) out.rows(layers, most_layers);
}

struct export_command {
  std::string output;
  rw::export_options options;
  type_arguments types;
  unsigned threads = 0;

  void run(console& out) {
    types.finish();
    options.to = types.to;
    options.rules = types.rules;
    require_apart("OUT", output, {out.subject});
    options.work = out.watch(threads);
    const rw::export_report report =
        st::is_checkpoint(out.subject)
            ? rw::export_header(st::checkpoint(out.subject), output, options)
            : export_onnx(out, output, options);
    if (out.as_text()) {
      out.line(text("Wrote ", output, ": ", size_text(report.data_bytes),
                    " of constants in namespace ", options.name_space));
      print_export(out, report);
    }
    auto [converted, left] = json_of(report.weights);
    out.finish(report.warnings, {{"input", out.subject},
                                 {"output", output},
                                 {"data_bytes", report.data_bytes},
                                 {"symbols", symbols_json(report)},
                                 {"layers", layers_json(report)},
                                 {"converted", std::move(converted)},
                                 {"left", std::move(left)},
                                 {"left_out", report.left_out}});
  }

  static json layers_json(const rw::export_report& report) {
    json list = json::array();
    for (const rw::exported_layer& layer : report.layers) {
      list.push_back({{"symbol", layer.symbol},
                      {"first_node", layer.first_node},
                      {"last_node", layer.last_node}});
    }
    return list;
  }

  static json symbols_json(const rw::export_report& report) {
    json list = json::array();
    for (std::size_t at = 0; at < report.weights.size(); ++at) {
      list.push_back({{"name", report.weights[at].name}, {"symbol", report.symbols[at]}});
    }
    return list;
  }
};

} // namespace

void add_export(CLI::App& program, console& out) {
  CLI::App& command = add_command(program, out, "export", "Write a model's weights as a C++ header",
                                  "model.onnx weights.hpp --to int4 --namespace digits");
  const auto self = std::make_shared<export_command>();
  rw::export_options& options = self->options;
  command.add_option("MODEL", out.subject, "An ONNX model or a checkpoint")
      ->required()
      ->type_name("");
  command.add_option("OUT", self->output, "The header to write")->required()->type_name("");
  self->types.add_to(command, "The matrices' type, as for convert (their own)");
  add_scale(command, options.scale, options.block_size);
  add_scale_rule(command, options.rule);
  add_list(command, "--keep", "GLOB", "Skip these tensors, modules or nodes' weights",
           options.keep);
  command.add_option("--namespace", options.name_space, "The header's namespace (model)")
      ->type_name("NAME");
  add_threads(command, self->threads);
  command.callback([self, &out] { self->run(out); });
}

} // namespace fewbits::cli
