// Runs two models on the same inputs, and says how far apart they are.
#pragma once

#include <fewbits/onnx/run/difference.hpp>
#include <fewbits/onnx/run/session.hpp>
#include <fewbits/support/linkage.hpp>
#include <fewbits/support/wording.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

inline std::vector<std::string> output_names(const model& subject) {
  std::vector<std::string> names;
  for (const auto& output : subject.skeleton.graph().output()) names.push_back(output.name());
  return names;
}

/// Makes outputs of the values that both models compute. A value's counterpart has its name or,
/// since converters rename values, comes from a node of the same name and type. Returns the names
/// of the counterparts.
inline std::vector<std::string> expose_common_values(model& first, model& second,
                                                     std::vector<node_difference>& entries) {
  graph_index left(first);
  graph_index right(second);
  for (graph_index* index : {&left, &right}) {
    inline_and_infer(*index);
    index->commit();
  }
  std::unordered_map<std::string_view, const graph_node*> named;
  for (const graph_node* node : right.main().nodes) named.emplace(node->proto->name(), node);
  named.erase("");

  std::vector<std::string> counterparts;
  std::unordered_set<const graph_value*> exposed;
  const auto expose = [&exposed](const graph_value& value) {
    if (value.is_output() || !exposed.insert(&value).second) return;
    value.scope->graph->add_output()->set_name(value.name);
  };
  for (const graph_node* node : left.main().nodes) {
    const onnx::NodeProto& proto = *node->proto;
    const auto twin = named.find(proto.name());
    for (const graph_value* value : node->outputs) {
      if (value == nullptr || node->is(op::Constant)) continue;
      const graph_value* other = right.main().find(value->name);
      if (other == nullptr && twin != named.end() &&
          twin->second->proto->op_type() == proto.op_type()) {
        other = twin->second->output(value->producer_slot);
      }
      if (other == nullptr || other->producer == nullptr) continue;
      expose(*value);
      expose(*other);
      entries.push_back({proto.name(), proto.op_type(), {value->name}});
      counterparts.push_back(other->name);
    }
  }
  return counterparts;
}

inline void judge_output(const difference& output, const std::string& file,
                         std::vector<finding>& findings) {
  const std::string subject = "output " + quote(output.name);
  if (!output.mismatch.empty()) {
    findings.push_back({severity::error, "mismatch", text(subject, " differs: ", output.mismatch),
                        "Check that the two are versions of one model.", file});
  } else if (output.outside != 0) {
    findings.push_back(
        {severity::error, "tolerance",
         text(subject, " has ", output.outside, " of ", output.count,
              " values outside the tolerance",
              output.not_finite != 0 ? text(", ", output.not_finite, " infinite or NaN") : ""),
         std::isinf(output.atol_needed)
             ? text(control::inside, " names the first node where the models part.")
             : text("At this rtol, it would pass with ", control::atol,
                    formatted(" %.3g.", output.atol_needed * 1.01)),
         file});
  }
  if (output.both_nan == 0) return;
  findings.push_back({severity::warning, "nan",
                      text(subject, " has ", output.both_nan, " of ", output.count,
                           " values that are NaN in both models, and count as equal"),
                      "Give inputs that the model is meant for."});
}

} // namespace detail

FEWBITS_API compare_report compare(model first, model second,
                                   const std::vector<tensor_list>& samples,
                                   const compare_options& options) {
  using namespace detail;
  if (samples.empty()) fail("usage", "there is no sample to compare on", "Give at least one.");
  compare_report report;
  const std::string second_file = second.origin.path.string();
  const std::vector<std::string> names = output_names(first);
  for (const std::string& name : names) report.outputs.push_back({name});
  for (const std::string& name : output_names(second)) {
    if (std::find(names.begin(), names.end(), name) != names.end()) continue;
    report.findings.push_back({severity::warning, "unmatched",
                               text("output ", quote(name), " is not in the first model"),
                               "It is not compared.", second_file});
  }

  const auto run_both = [&](const session_options& how, const auto& take) {
    const session reference(first, how);
    const session candidate(second, how);
    report.runtime_version = reference.runtime_version();
    report.first_rounds_truly = reference.rounds_truly();
    report.second_rounds_truly = candidate.rounds_truly();
    for (const tensor_list& sample : samples) {
      const tensor_list expected = reference.run(sample);
      const tensor_list actual = candidate.run(sample);
      take(tensors_by_name(expected), tensors_by_name(actual));
    }
  };
  run_both(options.session, [&](const auto& references, const auto& values) {
    for (difference& output : report.outputs) {
      add_value(output, references[output.name], values[output.name], options.allowed);
    }
  });
  // In a run of their own, since exposing values changes what the runtime's optimiser does.
  if (options.inside) {
    const std::vector<std::string> counterparts =
        expose_common_values(first, second, report.inside);
    session_options as_written = options.session;
    as_written.optimize = false;
    run_both(as_written, [&](const auto& references, const auto& values) {
      for (std::size_t at = 0; at < counterparts.size(); ++at) {
        difference& value = report.inside[at].value;
        add_value(value, references[value.name], values[counterparts[at]], options.allowed);
      }
    });
  }
  for (const difference& output : report.outputs) {
    judge_output(output, second_file, report.findings);
  }
  return report;
}

} // namespace fewbits::rewriter
