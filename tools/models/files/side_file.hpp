// The small files that are written beside a model: a page, a recipe, some outputs.
#pragma once

#include "transaction.hpp"

#include <fewbits/models/outputs.hpp>

#include <string>
#include <utility>

namespace fewbits::rewriter::detail {

inline file_place place_for_side_file(const file_kind& kind, const fs::path& path,
                                      const output_sources& sources) {
  file_place place = place_for_file(kind, path);
  for (const model_files& model : sources.models)
    place.readers = model->readers(path, place.readers);
  for (const std::string& file : sources.files) {
    if (const auto stamp = stamp_behind(file))
      place.readers = entering_folder_of(file, path, place.readers.and_of(stamp));
  }
  return place;
}

/// Writes a file whole or not at all.
inline void write_side_file(const file_place& place, payload contents) {
  transaction files(place);
  files.append(transaction::head, std::move(contents));
  files.write({});
  files.commit();
}

} // namespace fewbits::rewriter::detail
