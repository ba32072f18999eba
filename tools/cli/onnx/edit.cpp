// fewbits edit
#include "commands.hpp"
#include "files.hpp"

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::cli {
namespace {

/// A word such as "batch_size", or a formula that starts with one, such as "past + 1". Bytes beyond
/// ASCII count as letters.
bool is_dimension_name(const std::string& word) {
  const auto is_letter = [](unsigned char c) {
    return c >= 0x80 || c == '_' || std::isalpha(c) != 0;
  };
  const auto may_follow = [&is_letter](char c) {
    return is_letter(static_cast<unsigned char>(c)) ||
           std::string_view("0123456789 .:+-*/()").find(c) != std::string_view::npos;
  };
  return !word.empty() && is_letter(static_cast<unsigned char>(word.front())) &&
         std::all_of(word.begin(), word.end(), may_follow);
}

/// A number fixes a dimension, a name frees it, and "?" frees it without a name.
rw::dimension parse_dimension(const std::string& option, const std::string& word) {
  if (word == "?") return std::string();
  if (word.find_first_not_of("-0123456789") == std::string::npos) return parse_size(option, word);
  if (is_dimension_name(word)) return word;
  throw CLI::ValidationError(option,
                             "'" + word +
                                 "' is not one size: give a whole number, ?, or a "
                                 "name such as batch_size. Each axis takes a --dim of its own");
}

/// `place` is a dimension's name, or INPUT:AXIS.
void set_dimension(rw::editor& editor, const std::string& place, const rw::dimension& size) {
  const auto colon = place.rfind(':');
  const rw::value_ref input = editor.graph().find_value(place.substr(0, colon));
  if (colon == std::string::npos || !input) return editor.set_dimension(place, size);
  editor.set_dimension(input, parse_number("--dim", place.substr(colon + 1)), size);
}

struct edit_command {
  model_arguments files;
  std::vector<std::string> new_inputs, new_outputs, old_outputs, old_nodes;
  std::vector<std::pair<std::string, std::string>> names;
  std::vector<std::pair<std::string, rw::dimension>> dimensions;
  std::optional<rw::dimension> batch;
  std::optional<int> opset;
  bool prunes = false, prunes_inputs = false, infers = false;

  /// Renaming comes last, so that every other flag goes by the names in IN.
  std::optional<rw::prune_report> apply(rw::editor& editor) const {
    for (const std::string& name : new_inputs) editor.add_input(editor.value(name));
    for (const std::string& name : new_outputs) editor.add_output(editor.value(name));
    for (const std::string& name : old_outputs) editor.remove_output(editor.value(name));
    std::vector<rw::node_ref> nodes;
    nodes.reserve(old_nodes.size());
    for (const std::string& name : old_nodes) nodes.push_back(editor.node(name));
    for (const rw::node_ref node : nodes) {
      if (node) editor.bypass_node(node);
    }
    if (batch) editor.set_batch_size(*batch);
    for (const auto& [place, size] : dimensions) set_dimension(editor, place, size);
    std::optional<rw::prune_report> pruned;
    if (prunes || prunes_inputs) pruned = editor.prune(prunes_inputs);
    if (opset) editor.raise_opset(*opset);
    for (const auto& [old, name] : names) {
      const rw::node_ref node =
          editor.graph().find_value(old) ? rw::node_ref() : editor.find_node(old);
      if (node) {
        editor.rename(node, name);
      } else {
        editor.rename(editor.value(old), name);
      }
    }
    if (infers) editor.infer_shapes();
    return pruned;
  }

  void run(console& out) {
    rw::editor editor(files.load(out));
    const std::size_t nodes_before = editor.nodes().size();
    const std::optional<rw::prune_report> pruned = apply(editor);
    rw::model edited = editor.result();
    const rw::model_summary summary = rw::inspect(edited);
    files.saved = rw::save(std::move(edited), files.output, files.save);

    const std::size_t nodes_after = editor.nodes().size();
    json result = files.to_json(out);
    result.update({{"nodes", {{"before", nodes_before}, {"after", nodes_after}}},
                   {"opsets", summary.opsets},
                   {"inputs", json_of(summary.inputs)},
                   {"outputs", json_of(summary.outputs)},
                   {"pruned", pruned ? json_of(*pruned) : json()}});
    if (out.as_text()) {
      files.print(out);
      if (pruned) {
        out.line("Pruned " + counted(pruned->nodes, "node") + ", " +
                 counted(pruned->initializers, "initializer") + ", " +
                 counted(pruned->inputs, "input") + ", " + counted(pruned->functions, "function") +
                 " and " + counted(pruned->annotations, "stale annotation") + ".");
      }
      out.line("Nodes: " + std::to_string(nodes_before) + " -> " + std::to_string(nodes_after));
      print_ports(out, summary);
    }
    out.finish(editor.warnings(), std::move(result));
  }
};

} // namespace

void add_edit(CLI::App& program, console& out) {
  CLI::App& command = add_command(program, out, "edit", "Make everyday changes to a model's graph",
                                  "model.onnx cut.onnx --add-output pooled --remove-output logits "
                                  "--prune --batch N");
  const auto self = std::make_shared<edit_command>();
  const auto add_names = [&command](const char* option, std::vector<std::string>& names,
                                    const char* help) {
    add_list(command, option, "NAME", help, names);
  };
  add_names("--add-input", self->new_inputs, "Make a value an input, in place of what computes it");
  add_names("--add-output", self->new_outputs, "Make a value an output");
  add_names("--remove-output", self->old_outputs, "Stop returning an output");
  add_names("--remove-node", self->old_nodes, "Remove a node, and pass its input on to its users");
  add_single(command, "--batch", "SIZE",
             "Fix the inputs' batch axis to a number, or free it under a name",
             [self](const std::string& word) { self->batch = parse_dimension("--batch", word); });
  add_pairs(command, "--dim", "NAME|INPUT:AXIS=SIZE", "The same for any dimension",
            [self](const std::string& place, const std::string& word) {
              self->dimensions.emplace_back(place, parse_dimension("--dim", word));
            });
  command.add_flag("--prune", self->prunes, "Remove what no output needs, and stale annotations");
  command.add_flag("--prune-inputs", self->prunes_inputs, "Prune, and remove unused inputs too");
  const auto choose_opset = [self](const std::string& digits) {
    constexpr std::uint64_t highest = std::numeric_limits<int>::max();
    self->opset = static_cast<int>(std::min(parse_number("--opset", digits), highest));
  };
  add_single(command, "--opset", "N", "Upgrade the opset, without changing any result",
             choose_opset);
  add_pairs(command, "--rename", "OLD=NEW", "Rename an input, an output, a value or a node",
            [self](const auto& old, const auto& name) { self->names.emplace_back(old, name); });
  command.add_flag("--infer-shapes", self->infers, "Write every value's type and shape afresh");
  self->files.add_to(command, out);
  command.callback([self, &out] { self->run(out); });
}

} // namespace fewbits::cli
