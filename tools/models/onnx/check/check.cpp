// Holds a model to the standard's rules, and then to those of a runtime.
#include "graph_rules.hpp"
#include "onnxruntime.hpp"
#include "tensorrt.hpp"

#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

/// Warns of the operators of other domains that fewbits knows nothing of, which no rule can judge.
static void warn_of_unchecked(graph_index& index, std::vector<finding>& findings) {
  std::set<std::string> unknown;
  for (const graph_node* node : index.nodes()) {
    const onnx::NodeProto& proto = *node->proto;
    if (node->callee == nullptr && newest_opset(proto.domain()) == 0 && !find_op(proto)) {
      unknown.insert(text(proto.domain(), ".", proto.op_type()));
    }
  }
  if (unknown.empty()) return;
  findings.push_back(
      {severity::warning, "unchecked",
       text("fewbits does not know the operator ", first_and_more(*unknown.begin(), unknown.size()),
            ", so such nodes and the shapes after them were not checked"),
       "Load the model in its runtime to be sure."});
}

std::vector<finding> findings_for_rewriting(graph_index& index) {
  std::vector<finding> findings = index.source().origin->warnings;
  for (finding& found : graph_rules(index).all()) {
    if (found.code == "unknown-operator") found.level = severity::warning;
    findings.push_back(std::move(found));
  }
  return findings;
}

} // namespace detail

std::vector<finding> check(model subject, const check_target& target) {
  std::vector<finding> findings = subject.origin->warnings;
  detail::graph_index index(subject);
  append(findings, detail::graph_rules(index).all());
  if (target.runtime == runtime::onnxruntime || target.runtime == runtime::onnxruntime_cuda) {
    // Loading only warns of these, but ONNX Runtime refuses them.
    for (finding& found : findings) {
      if (detail::is_listed(found.code, "data-key external-shape")) found.level = severity::error;
    }
    append(findings, detail::onnxruntime_rules(index, target).run());
  }
  if (target.runtime == runtime::tensorrt) {
    append(findings, detail::tensorrt_rules(index, target.version).run());
  }
  if (!has_errors(findings)) detail::warn_of_unchecked(index, findings);
  return findings;
}

std::vector<finding> check(const std::filesystem::path& path, const check_target& target) {
  std::vector<finding> findings;
  std::vector<finding> more;
  try {
    more = check(detail::load_tolerantly(path, findings), target);
  } catch (const error& failure) {
    if (failure.findings().front().code == "usage") throw;
    more = failure.findings();
  }
  append(findings, more);
  return detail::in_file(std::move(findings), path);
}

std::string basis_of(runtime which) {
  switch (which) {
  case runtime::onnxruntime:
    return "The rules for operators and types come from the kernels that ONNX Runtime registers. "
           "The operands of its own operators were not checked, and nothing was run.";
  case runtime::onnxruntime_cuda:
    return "The rules come from the kernels that ONNX Runtime registers; nothing ran on a GPU.";
  case runtime::tensorrt:
    return "The TensorRT rules come from its documentation; they were not tried on TensorRT.";
  default: return "Only the standard's operators were checked, and nothing was run.";
  }
}

} // namespace fewbits::rewriter
