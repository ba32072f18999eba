// One self-contained HTML page about a model.
#pragma once

#include <fewbits/files/transaction.hpp>
#include <fewbits/report/assets.hpp>
#include <fewbits/report/html.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace fewbits::rewriter {

/// A page that the `add_...` functions fill, in the order of the calls. It loads nothing from
/// elsewhere, and names from a model stay text in it.
struct report_page {
  std::string title;
  std::string figures{};  ///< For the rewriter's own use.
  std::string sections{}; ///< For the rewriter's own use.
};

/// Adds a sentence.
inline void add_note(report_page& page, const std::string& words) {
  page.sections += detail::html::paragraph(words);
}

/// Puts a model's size before and after at the top.
inline void add_sizes(report_page& page, std::uint64_t before, std::uint64_t after) {
  using namespace detail;
  const double share = static_cast<double>(after) / static_cast<double>(before);
  page.figures.insert(
      0, html::figure("Before", size_text(before)) +
             html::figure("After", text(size_text(after), " (", html::percent(share), ")")));
}

/// Adds errors and warnings, if there are any.
inline void add_findings(report_page& page, const std::vector<finding>& findings) {
  using namespace detail::html;
  if (findings.empty()) return;
  table rows({"Level", "Finding", "What to do"});
  for (const finding& found : findings) {
    rows.add({word(detail::severity_name(found.level)),
              prose(found.message, found.level == severity::error), prose(found.advice)});
  }
  page.sections += heading("Findings") + rows.markup();
}

/// The whole page.
inline std::string to_html(const report_page& page) {
  using namespace detail::html;
  return detail::text(
      "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
      "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
      "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
      "<meta name=viewport content='width=device-width, initial-scale=1'>\n<title>",
      escaped(page.title), "</title>\n<style>", style,
      "</style>\n<noscript><style>tr[hidden] { display: table-row; }</style></noscript>\n<h1>",
      escaped(page.title), "</h1>\n<dl>\n", page.figures, "</dl>\n", page.sections, "<script>",
      script, "</script>\n</html>\n");
}

namespace detail {

inline void require_page_path(const fs::path& path) { require_replaceable(path, "report.html"); }

} // namespace detail

/// Writes the page whole or not at all. Throws `error` if it cannot.
inline void save(const report_page& page, const std::filesystem::path& path) {
  using namespace detail;
  require_page_path(path);
  transaction files(path);
  files.append(transaction::head, payload_in_memory(to_html(page)));
  files.write({});
  files.commit();
}

} // namespace fewbits::rewriter
