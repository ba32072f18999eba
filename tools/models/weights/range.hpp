// The lowest and the highest value of a tensor, and how its magnitudes are spread.
#pragma once

#include "../support/pieces.hpp"
#include "schemes.hpp"
#include "typed_payload.hpp"

#include <fewbits/models/reports.hpp>

#include <vector>

namespace fewbits::rewriter::detail {

std::vector<value_range> find_ranges(const std::vector<typed_payload>& tensors,
                                     const work_options& work);

} // namespace fewbits::rewriter::detail
