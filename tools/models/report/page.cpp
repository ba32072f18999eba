// The frame of a page, and the parts that any page may have.
#include "../files/side_file.hpp"
#include "../weights/schemes.hpp"
#include "assets.hpp"
#include "html.hpp"
#include "sections.hpp"
#include "verdicts.hpp"

#include <fewbits/models/page.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace fewbits::rewriter {

void add_verdict(report_page& page, const std::string& words, bool passed) {
  using namespace detail;
  if (!page.verdict.empty()) return add_note(page, words);
  page.verdict =
      text("<p class='verdict", passed ? "'>" : " bad'>", html::escaped(words), "</p>\n");
}

void add_note(report_page& page, const std::string& words) {
  page.sections += detail::html::paragraph(words);
}

void add_sizes(report_page& page, std::uint64_t before, std::uint64_t after) {
  using namespace detail;
  const double share = static_cast<double>(after) / static_cast<double>(before);
  page.figures.insert(
      0, html::figure("Before", size_text(before)) +
             html::figure("After", text(size_text(after), " (", html::percent(share), ")")));
}

void add_findings(report_page& page, const std::vector<finding>& findings) {
  using namespace detail::html;
  if (findings.empty()) return;
  table rows({"Level", "Diagnostic", "What to do"});
  for (const finding& found : findings) {
    rows.add({word(severity_name(found.level)),
              prose(found.message, found.level == severity::error), prose(found.advice)});
  }
  page.sections += heading("Errors and warnings") + rows.markup();
}

std::string to_html(const report_page& page) {
  using namespace detail::html;
  return detail::text(
      detail::page_start,
      "<meta name=viewport content='width=device-width, initial-scale=1'>\n<title>",
      escaped(page.title), "</title>\n<style>", style,
      "</style>\n<noscript><style>tr[hidden] { display: table-row; }</style></noscript>\n",
      page.verdict, "<h1>", escaped(page.title), "</h1>\n<dl>\n", page.figures, "</dl>\n",
      page.sections, "<script>", script, "</script>\n</html>\n");
}

void save(const report_page& page, const std::filesystem::path& path,
          const output_sources& sources) {
  using namespace detail;
  write_side_file(place_for_side_file(file_kinds::page, path, sources),
                  payload_in_memory(to_html(page)));
}

} // namespace fewbits::rewriter
