// The small files that are written beside a model: a page, a recipe, some outputs.
#pragma once

#include <fewbits/files/transaction.hpp>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace fewbits::rewriter::detail {

/// Fails unless a file may be put at this path. Its kind is the one that has this example.
inline void require_side_file_path(const fs::path& path, std::string_view example_name) {
  for (const file_kind* kind : file_kinds::all) {
    if (kind->example_name != example_name) continue;
    place_for_file(*kind, path);
    return;
  }
  throw std::logic_error(text("no kind of file is called ", example_name));
}

/// Writes a file whole or not at all.
inline void write_side_file(const file_place& place, payload contents) {
  transaction files(place);
  files.append(transaction::head, std::move(contents));
  files.write({});
  files.commit();
}

/// The same, at a path that `require_side_file_path` has just accepted.
inline void write_side_file(const fs::path& path, payload contents) {
  write_side_file(file_place(path), std::move(contents));
}

} // namespace fewbits::rewriter::detail
