// One self-contained HTML page about a model.
#pragma once

#include <fewbits/models/options.hpp>
#include <fewbits/models/outputs.hpp>
#include <fewbits/models/reports.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace fewbits::rewriter {

/// A page that the `add_...` functions fill, in the order of the calls. Its long tables are
/// folded, so that it opens on one screen. It loads nothing from elsewhere, and names from a model
/// stay text in it.
struct report_page {
  std::string title;
  std::string verdict{};  ///< For the rewriter's own use.
  std::string figures{};  ///< For the rewriter's own use.
  std::string sections{}; ///< For the rewriter's own use.
};

/// Puts a sentence at the top. If the page has its verdict already, this one is a note.
void add_verdict(report_page& page, const std::string& words, bool passed = true);

/// Adds a sentence.
void add_note(report_page& page, const std::string& words);

/// Puts a model's size before and after at the top.
void add_sizes(report_page& page, std::uint64_t before, std::uint64_t after);

/// Adds errors and warnings, if there are any.
void add_findings(report_page& page, const std::vector<finding>& findings);

/// Adds what `convert` did. Magnitudes are drawn if the options had `find_ranges` set.
void add_conversion(report_page& page, const convert_report& report,
                    const convert_options& options);

/// Adds what `scan_weights` found with these options.
void add_weights(report_page& page, const std::vector<weight_summary>& weights,
                 const scan_options& options);

/// The whole page.
std::string to_html(const report_page& page);

/// Writes the page whole or not at all. Throws `error` if it cannot, or if the path holds a file
/// that is not a page.
void save(const report_page& page, const std::filesystem::path& path,
          const output_sources& sources = {});

} // namespace fewbits::rewriter
