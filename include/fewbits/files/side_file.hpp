// The small files that are written beside a model: a page, a recipe, some outputs.
#pragma once

#include <fewbits/files/transaction.hpp>

#include <optional>
#include <string>
#include <system_error>
#include <utility>

namespace fewbits::rewriter::detail {

/// Fails unless a file like `example_name` can be put at this path. It replaces only a file with
/// that extension: a model's name is easily given in its place.
inline void require_side_file_path(const fs::path& path, const char* example_name) {
  require_replaceable(path, example_name, std::nullopt);
  const fs::path extension = fs::path(example_name).extension();
  std::error_code ignored;
  if (!fs::exists(path, ignored) || path.extension() == extension) return;
  fail("output", text("this would overwrite a file that is no ", extension.string(), " file"),
       text("Give a name such as ", example_name, "."), path.string());
}

/// Writes a file whole or not at all.
inline void write_side_file(const fs::path& path, payload contents) {
  transaction files(path);
  files.append(transaction::head, std::move(contents));
  files.write({});
  files.commit();
}

} // namespace fewbits::rewriter::detail
