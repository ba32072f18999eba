// Tables of the words by which users choose.
#pragma once

#include "options.hpp"

#include <fewbits/models/names.hpp>

#include <string>

namespace fewbits::rewriter::detail {

/// The words in a table of names, as a list for people.
template <class Table>
std::string words_in(const Table& names) {
  return with_commas(names, [](const auto& entry) { return entry.first; });
}

} // namespace fewbits::rewriter::detail
