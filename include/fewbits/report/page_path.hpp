// Where a page may be written.
#pragma once

#include <fewbits/files/transaction.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>

namespace fewbits::rewriter::detail {

constexpr std::string_view page_start = "<!doctype html>";

/// Fails unless a page can be put at this path. It replaces only another page: a model's name is
/// easily given in the place of the page's.
inline void require_page_path(const fs::path& path) {
  require_replaceable(path, "report.html", std::nullopt);
  std::error_code ignored;
  if (!fs::exists(path, ignored) || is_listed(path.extension().string(), ".html .htm")) return;
  const input_file old(path);
  if (old.size() == 0 ||
      old.read(0, std::min<std::uint64_t>(old.size(), page_start.size())) == page_start) {
    return;
  }
  fail("output", "the page would overwrite a file that is not a page",
       "Give it a name such as report.html.", path.string());
}

} // namespace fewbits::rewriter::detail
