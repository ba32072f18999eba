// Which of the user's rules gives a tensor its type.
#pragma once

#include "../support/globs.hpp"

#include <fewbits/models/options.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

namespace fewbits::rewriter::detail {

class rule_set {
public:
  explicit rule_set(const std::vector<type_rule>& rules) : rules_(rules), globs_(globs_of(rules)) {}

  [[nodiscard]] bool empty() const { return rules_.empty(); }

  /// The first rule that matches any of a tensor's names, or null.
  const type_rule* first_for(const std::vector<std::string>& names) {
    std::size_t first = rules_.size();
    for (const std::string& name : names) first = std::min(first, globs_.note(name));
    return first != rules_.size() ? &rules_[first] : nullptr;
  }

  /// Throws unless each rule has matched one of the names that were asked about.
  void require_matches(const char* things) const {
    throw_errors(unmatched_globs(control::rules, globs_, things));
  }

private:
  static std::vector<std::string> globs_of(const std::vector<type_rule>& rules) {
    std::vector<std::string> globs;
    globs.reserve(rules.size());
    for (const type_rule& rule : rules) globs.push_back(rule.glob);
    return globs;
  }

  const std::vector<type_rule>& rules_;
  glob_set globs_;
};

} // namespace fewbits::rewriter::detail
