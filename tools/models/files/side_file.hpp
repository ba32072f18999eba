// The small files that are written beside a model: a page, a recipe, some outputs.
#pragma once

#include "transaction.hpp"

#include <utility>

namespace fewbits::rewriter::detail {

/// Writes a file whole or not at all.
inline void write_side_file(const file_place& place, payload contents) {
  transaction files(place);
  files.append(transaction::head, std::move(contents));
  files.write({});
  files.commit();
}

} // namespace fewbits::rewriter::detail
