// The pieces that pages are made of. Text becomes markup only by way of `escaped`.
#pragma once

#include "../support/error.hpp"
#include "../weights/schemes.hpp"

#include <fewbits/models/reports.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::rewriter::detail::html {

/// Control characters are spelt out, and bytes that are not UTF-8 are left for the browser to mark.
inline std::string escaped(std::string_view words) {
  std::string markup;
  for (const char letter : words) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || byte == 0x7f) {
      markup += "\\x";
      append_hex(markup, byte);
    } else if (std::string_view("<>&\"'").find(letter) != std::string_view::npos) {
      markup += text("&#", int{byte}, ";");
    } else {
      markup += letter;
    }
  }
  return markup;
}

inline std::string heading(std::string_view words) {
  return text("<h2>", escaped(words), "</h2>\n");
}
inline std::string paragraph(std::string_view words) {
  return text("<p>", escaped(words), "</p>\n");
}

/// A section that shows only its heading, until that is clicked.
inline std::string folded(std::string_view title, const std::string& markup) {
  return text("<details><summary>", escaped(title), "</summary>\n", markup, "</details>\n");
}

/// One of the figures at the top of a page.
inline std::string figure(std::string_view label, std::string_view value, bool is_bad = false) {
  return text("<div><dt>", escaped(label), "</dt><dd", is_bad ? " class=bad>" : ">", escaped(value),
              "</dd></div>\n");
}

/// Shown as a percentage.
inline std::string percent(double share) {
  return std::isinf(share) ? "inf" : formatted(share < 9.995 ? "%.3g%%" : "%.0f%%", 100 * share);
}

struct cell {
  std::string markup;
  bool is_number = false;
};

/// Words that stay on one line.
inline cell word(std::string_view words) { return {text("<td>", escaped(words))}; }

/// Words that may be long, such as a name.
inline cell prose(std::string_view words, bool is_bad = false) {
  return {text("<td class='text", is_bad ? " bad'>" : "'>", escaped(words))};
}

/// A cell that sorts by `key`.
inline cell keyed(double key, const std::string& markup, bool is_bad = false) {
  const std::string spelt =
      std::isinf(key) ? (key < 0 ? "-Infinity" : "Infinity") : formatted("%.9g", key);
  return {text("<td data-key=", spelt, is_bad ? " class=bad>" : ">", markup), true};
}

inline cell number(double value) { return keyed(value, formatted("%.3g", value)); }
inline cell share(double value, bool is_bad = false) {
  return keyed(value, percent(value), is_bad);
}
inline cell count(std::uint64_t value, bool is_bad = false) {
  return keyed(static_cast<double>(value), text(value), is_bad);
}
inline cell bytes(std::uint64_t size) { return keyed(static_cast<double>(size), size_text(size)); }

/// A table that can be sorted by any column and, if it is long, filtered.
class table {
public:
  /// The headers are markup.
  explicit table(std::vector<std::string> headers)
      : headers_(std::move(headers)), has_numbers_(headers_.size()) {}

  void add(const std::vector<cell>& cells) {
    body_ += ++rows_ > first_shown ? "<tr hidden>" : "<tr>";
    for (std::size_t column = 0; column < cells.size(); ++column) {
      body_ += cells[column].markup;
      if (cells[column].is_number) has_numbers_.at(column) = true;
    }
    body_ += '\n';
  }

  [[nodiscard]] std::string markup() const {
    if (rows_ == 0) return paragraph("There are none.");
    constexpr std::size_t few = 20;
    std::string top = text("<div class=table data-shown=", first_shown, ">");
    if (rows_ > few) {
      top += "<div class=controls><input type=search placeholder=Filter aria-label=Filter> "
             "<output></output> <button class=more hidden>Show more</button></div>";
    }
    top += "<div class=scroll><table><thead><tr>";
    for (std::size_t column = 0; column < headers_.size(); ++column) {
      top += text(has_numbers_[column] ? "<th class=number>" : "<th>", "<button>", headers_[column],
                  "</button>");
    }
    return text(top, "\n<tbody>", body_, "</table></div></div>\n");
  }

private:
  static constexpr std::size_t first_shown = 200;
  std::vector<std::string> headers_;
  std::vector<bool> has_numbers_;
  std::string body_;
  std::size_t rows_ = 0;
};

inline std::string types_section(const std::map<std::string, type_summary>& totals) {
  table types({"Type", "Tensors", "Elements", "Size"});
  for (const auto& [name, total] : totals) {
    types.add({word(name), count(total.tensors), count(total.elements), bytes(total.bytes)});
  }
  return heading("Stored types") + "<div>" + types.markup() + "</div>"; // which is never cut short
}

} // namespace fewbits::rewriter::detail::html
