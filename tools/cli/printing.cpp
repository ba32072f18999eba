#include "printing.hpp"

#include <fewbits/models/names.hpp>

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <utility>

namespace fewbits::cli {
namespace {

using weight_list = std::vector<const rw::weight_report*>;

/// A row for each reason, with the first weight or node that has it.
template <class Part>
table rows_by_reason(const std::vector<const Part*>& skipped) {
  std::map<std::string, std::size_t> counts;
  for (const Part* part : skipped) ++counts[part->left.value_or(rw::reason{}).code];
  table rows;
  for (const Part* part : skipped) {
    const rw::reason why = part->left.value_or(rw::reason{});
    if (const std::size_t count = std::exchange(counts[why.code], 0))
      rows.push_back({name_and_more(part->name, count), why.text});
  }
  return rows;
}

void print_skipped(console& out, weight_list skipped) {
  if (skipped.empty()) return;
  std::stable_sort(skipped.begin(), skipped.end(),
                   [](auto* a, auto* b) { return a->bytes_before > b->bytes_before; });
  std::uint64_t bytes = 0;
  for (const rw::weight_report* weight : skipped) bytes += weight->bytes_after;
  out.line(text("Skipped ", counted(skipped.size(), "tensor"), " (", size_text(bytes), "):"));
  out.rows(rows_by_reason(skipped));
}

void print_nodes(console& out, const std::vector<rw::node_report>& nodes, dtype to) {
  std::vector<const rw::node_report*> skipped;
  for (const rw::node_report& node : nodes) {
    if (node.left) skipped.push_back(&node);
  }
  const bool widens = to == dtype::float32;
  out.line(text(nodes.size() - skipped.size(), " of ",
                counted(nodes.size(), widens ? "16-bit node" : "float32 node"), " now in ",
                name_of(to), ".",
                skipped.empty() ? "" : text(" These stay in ", widens ? "16 bits:" : "float32:")));
  out.rows(rows_by_reason(skipped));
}

void print_formats(console& out, const weight_list& converted) {
  struct total {
    std::uint64_t tensors = 0, bytes = 0;
  };
  std::map<std::pair<std::string, std::string>, total> groups;
  std::string of_scales; // It holds for nearly all of a model, so it is said once.
  for (const rw::weight_report* weight : converted) {
    if (!weight->format) continue;
    std::string why = weight->fallback ? weight->fallback->text : "";
    if (weight->fallback && weight->fallback->code == "scales") of_scales = std::exchange(why, "");
    total& group = groups[{rw::describe_format(*weight), why}];
    ++group.tensors;
    group.bytes += weight->bytes_after;
  }
  table rows;
  for (const auto& [kind, group] : groups) {
    const auto& [format, why] = kind;
    rows.push_back({format, counted(group.tensors, "tensor"), size_text(group.bytes),
                    why.empty() ? "" : "because " + why});
  }
  constexpr std::size_t most_formats = 8;
  out.rows(rows, most_formats);
  if (!of_scales.empty()) out.line(text("Note: ", of_scales, "."));
  for (const rw::weight_report* weight : converted) {
    if (weight->same_as) {
      out.line("Stored " + *weight->same_as + " once: " + weight->name + " has the same values.");
    }
  }
}

void print_worst(console& out, weight_list converted) {
  if (!rw::have_telling_errors(converted)) return;
  const auto error_of = [](const rw::weight_report* weight) {
    return rw::relative_error(weight->loss.value_or(conversion_loss{}));
  };
  constexpr std::size_t worst_shown = 3;
  std::stable_sort(converted.begin(), converted.end(),
                   [&](auto* a, auto* b) { return error_of(a) > error_of(b); });
  converted.resize(std::min(converted.size(), worst_shown));
  table worst;
  for (const rw::weight_report* weight : converted) {
    worst.push_back(
        {weight->name, list_text(weight->shape), formatted("%.3g%%", 100 * error_of(weight))});
  }
  out.line("Largest errors:");
  out.rows(worst);
}

/// A name with * for each number, so that one row can stand for the same tensor of every layer.
std::string without_numbers(const std::string& name) {
  std::string pattern;
  std::istringstream components(name + ".");
  for (std::string part; std::getline(components, part, '.');) {
    const bool is_number = !part.empty() && part.find_first_not_of("0123456789") == part.npos;
    pattern += text(is_number ? "*" : part, ".");
  }
  return pattern.erase(pattern.size() - 1);
}

} // namespace

void print_weights(console& out, const std::vector<rw::weight_report>& weights,
                   const std::vector<std::string>& notes) {
  weight_list converted, skipped;
  for (const rw::weight_report& weight : weights)
    (weight.left ? skipped : converted).push_back(&weight);
  for (const std::string& note : notes) out.line(note);
  out.line(rw::describe(weights));
  print_formats(out, converted);
  print_worst(out, converted);
  const auto is_untested = [](const rw::weight_report* weight) {
    return weight->loss && weight->activations == rw::activation_rounding::dynamic;
  };
  if (std::any_of(converted.begin(), converted.end(), is_untested)) {
    out.line("Quantised activations add to those. `fewbits tune --to int8` measures both on your "
             "samples.");
  }
  print_skipped(out, skipped);
}

void print_conversion(console& out, const rw::convert_report& report, dtype to,
                      const std::vector<std::string>& notes) {
  print_weights(out, report.weights, notes);
  if (!report.nodes.empty()) print_nodes(out, report.nodes, to);
  if (report.casts != 0) out.line("Added " + counted(report.casts, "Cast") + ".");
  if (!report.converted_io.empty())
    print_wrapped(out, text("Inputs and outputs now in ", name_of(to)), report.converted_io, 1);
  for (const auto& [name, change] :
       {std::pair("opset", report.opset), {"IR version", report.ir_version}}) {
    if (change.before == change.after) continue;
    out.line(text("Upgraded the ", name, " from ", change.before, " to ", change.after, "."));
  }
  if (report.inlined_functions) out.line("Inlined the model's functions.");
}

void print_contents(console& out, const std::map<std::string, rw::type_summary>& types,
                    const std::vector<rw::finding>& findings) {
  out.line(text(out.subject, ": ", rw::describe(types, findings)));
  table rows;
  for (const auto& [name, total] : types) {
    rows.push_back({name, counted(total.tensors, "tensor"), counted(total.elements, "element"),
                    size_text(total.bytes)});
  }
  out.rows(rows);
}

void print_folded(console& out, const std::string& title, const table& rows, std::size_t most) {
  const auto key_of = [](std::vector<std::string> row) {
    row[0] = without_numbers(row[0]);
    return row;
  };
  std::map<std::vector<std::string>, std::size_t> counts;
  for (const std::vector<std::string>& row : rows) ++counts[key_of(row)];
  table shown;
  for (const std::vector<std::string>& row : rows) {
    const std::size_t count = std::exchange(counts[key_of(row)], 0);
    if (count == 0) continue;
    std::vector<std::string>& made = shown.emplace_back(count > 1 ? key_of(row) : row);
    made.insert(made.begin() + 1, count > 1 ? text("x ", count) : "");
  }
  out.line(title + ":");
  out.rows(shown, most);
}

void print_wrapped(console& out, const std::string& title, const std::vector<std::string>& items,
                   std::size_t most_lines) {
  if (items.empty()) return;
  constexpr std::size_t width = 96, room_for_the_rest = 14;
  std::string line = title + ":";
  for (std::size_t at = 0; at < items.size(); ++at) {
    const bool is_last = at + 1 == items.size();
    const std::size_t room = most_lines == 1 && !is_last ? width - room_for_the_rest : width;
    if (at != 0 && line.size() + items[at].size() > room) {
      if (--most_lines == 0) return out.line(text(line, " and ", items.size() - at, " more"));
      out.line(std::exchange(line, " "));
    }
    line += text(" ", items[at], is_last ? "" : ",");
  }
  out.line(line);
}

} // namespace fewbits::cli
