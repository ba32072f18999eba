// What every container says when calibration has not helped.
#pragma once

#include "../../support/error.hpp"

#include <fewbits/models/reports.hpp>

namespace fewbits::rewriter::detail {

inline finding calibration_lost(const calibration_report& how) {
  return {severity::warning, "calibration-worse",
          text("calibration made the model worse on what was held out, so it is rounded without"),
          how.source == calibration_source::own_text
              ? text("If the difference matters, give real texts with ", control::token_ids, ".")
              : "If the difference matters, give more samples, or more varied ones."};
}

} // namespace fewbits::rewriter::detail
