// What the rules for each runtime have in common.
#pragma once

#include "../graph/constants.hpp"
#include "runtime_facts.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

inline std::string describe(runtime_version version) {
  return text(version.major_number, ".", version.minor_number);
}

/// The last of the releases that is not after `version`.
template <class Releases>
const auto& release_for(const Releases& releases, runtime_version version, const char* runtime) {
  if (version < releases.front().version) {
    fail("usage", text("nothing is known about ", runtime, " ", describe(version)),
         text("Name version ", describe(releases.front().version), " or a later one."));
  }
  return *std::find_if(releases.rbegin(), releases.rend(),
                       [version](const auto& release) { return !(version < release.version); });
}

/// Whether a node reads or makes a tensor whose element type passes `test`.
template <class Test>
bool touches_type(const graph_node& node, const Test& test) {
  const auto has_it = [&test](const graph_value* value) {
    return value != nullptr && test(value->element_type());
  };
  return std::any_of(node.inputs.begin(), node.inputs.end(), has_it) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), has_it);
}

/// Whether a value is a stored tensor with a byte that is not zero.
inline bool is_stored_nonzero(graph_index& index, const graph_value* value) {
  const auto tensor = value != nullptr ? stored_tensor(*value) : std::nullopt;
  if (!tensor || !index.source().payloads->has_values(*tensor)) return false;
  const payload values = index.source().payloads->values_of(*tensor);
  std::string bytes;
  for (std::uint64_t at = 0; at < values.size; at += bytes.size()) {
    bytes.resize(static_cast<std::size_t>(std::min(payload::usual_grain, values.size - at)));
    values.read(at, bytes.size(), bytes.data());
    if (bytes.find_first_not_of('\0') != std::string::npos) return true;
  }
  return false;
}

/// Collects findings. Nodes of one operator with one fault make one finding, which counts them.
class runtime_findings {
public:
  void add(severity level, const char* code, std::string message, std::string advice) {
    findings_.push_back({level, code, std::move(message), std::move(advice)});
  }

  /// Warns if a version of a runtime is later than the `newest` that the rules are for.
  void doubt_if_later(const char* runtime, runtime_version version, runtime_version newest) {
    if (!(newest < version)) return;
    add(severity::warning, "unchecked",
        text(runtime, " ", describe(version),
             " is newer than fewbits knows, so the rules are those of ", describe(newest)),
        "Load the model in that version to be sure.");
  }

  void reject(const graph_node& node, const char* code, const std::string& problem,
              std::string advice) {
    note(severity::error, node, code, problem, std::move(advice));
  }

  void note(severity level, const graph_node& node, const char* code, const std::string& problem,
            std::string advice) {
    const auto [entry, is_new] =
        groups_.try_emplace(node.proto->op_type() + problem, group{findings_.size(), 0});
    if (is_new) {
      add(level, code, text(describe(node), ": ", problem), std::move(advice));
    } else {
      ++entry->second.others;
    }
  }

  std::vector<finding> take() && {
    for (const auto& entry : groups_) {
      if (entry.second.others == 0) continue;
      findings_[entry.second.position].message +=
          text(" (and ", entry.second.others, " more like it)");
    }
    return std::move(findings_);
  }

private:
  struct group {
    std::size_t position, others;
  };
  std::vector<finding> findings_;
  std::map<std::string, group> groups_;
};

} // namespace fewbits::rewriter::detail
