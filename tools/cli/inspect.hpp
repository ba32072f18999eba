// The part of `fewbits inspect` that is the same for every container.
#pragma once

#include "arguments.hpp"

#include <vector>

namespace fewbits::cli {

struct inspection {
  bool lists_weights = false;
  rw::scan_options options;
  report_argument html;

  [[nodiscard]] bool needs_scan() const { return lists_weights || html.path; }

  /// Shows the weights that were scanned, and ends the result and any page.
  void finish(console& out, json result, const std::vector<rw::finding>& findings,
              const std::vector<rw::weight_summary>& weights);
};

} // namespace fewbits::cli
