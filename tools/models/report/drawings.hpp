// The drawings: a tensor's magnitudes against a type's range, the largest errors, and error along
// the graph.
#pragma once

#include "../weights/schemes.hpp"
#include "html.hpp"

#include <fewbits/models/reports.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::html {

/// Magnitudes are drawn with a bar for each power of two. What lies beyond goes in the outer bars.
constexpr int lowest_exponent = -40;
constexpr int exponents = 64;
constexpr int pixels_per_bar = 4; // which makes the width of 256 in the style sheet

inline std::string magnitudes_header() {
  std::string ticks;
  for (const int power : {-9, -6, -3, 0, 3, 6}) {
    const double x = (power * std::log2(10.0) - lowest_exponent) * pixels_per_bar;
    ticks += text("<text text-anchor=middle y=12 x=", formatted("%.0f", x), ">",
                  power == 0 ? "1" : text("1e", power), "</text>");
  }
  return text("Magnitudes<svg width=256 height=14>", ticks, "</svg>");
}

/// The CSS variables that colour the drawings' background for a type.
inline std::string range_style(dtype type) {
  const fewbits::detail::layout& format = fewbits::detail::layout_of(type);
  const auto at = [](double exponent) {
    return formatted("%.2f%%", 100 * (exponent - lowest_exponent) / exponents);
  };
  // Half of the least subnormal value is where rounding gives zero.
  return text("--least:", at(format.min_exponent - format.mantissa_bits - 1),
              ";--first:", at(format.min_exponent), ";--most:", at(std::log2(max_of(type))));
}

inline std::string range_key() {
  return "<span class=key style='background:var(--normal)'>normal</span> "
         "<span class=key style='background:var(--coarse)'>subnormal</span> "
         "<span class=key style='background:var(--lost)'>underflows or overflows</span>";
}

/// Draws a tensor's magnitudes. Even one value shows. It sorts by the largest.
inline cell magnitudes(const value_range& range) {
  if (range.by_exponent.empty()) return word("");
  std::array<double, exponents> bars{};
  for (const auto& [exponent, values] : range.by_exponent) {
    const int bar = std::clamp(exponent - lowest_exponent, 0, exponents - 1);
    bars[static_cast<std::size_t>(bar)] += static_cast<double>(values);
  }
  const double tallest = *std::max_element(bars.begin(), bars.end());
  std::string path;
  for (std::size_t bar = 0; bar < bars.size(); ++bar) {
    if (bars[bar] == 0) continue;
    const int height = 2 + static_cast<int>(17 * bars[bar] / tallest);
    path += text("M", pixels_per_bar * bar, " 20v-", height, "h3V20z");
  }
  return keyed(range.by_exponent.rbegin()->first,
               text("<svg class=magnitudes><path d='", path, "'/></svg>"));
}

struct error_point {
  std::string label;
  double error;
  bool is_bad;
};

inline void sort_by_falling_error(std::vector<error_point>& points) {
  std::stable_sort(points.begin(), points.end(),
                   [](const auto& a, const auto& b) { return a.error > b.error; });
}

/// The largest few errors, each with its label, as bars on a linear scale.
inline std::string ranking(std::vector<error_point> points) {
  constexpr std::size_t most_bars = 6;
  sort_by_falling_error(points);
  points.resize(std::min(points.size(), most_bars));
  std::string markup = "<div class=ranking>";
  for (const error_point& point : points) {
    const double length =
        point.error < points.front().error ? point.error / points.front().error : 1;
    markup +=
        text("<span>", escaped(point.label), "</span><span><i", point.is_bad ? " class=bad" : "",
             " style='width:", formatted("%.1f%%", 80 * length), "'></i>", percent(point.error),
             "</span>");
  }
  return markup + "</div>\n";
}

/// Draws the weights that lose much more than the others of their scheme, if that is also more than
/// most of the model loses.
inline std::string weights_that_stand_out(std::map<std::string, std::vector<error_point>> schemes) {
  constexpr double telling_ratio = 1.25;
  std::vector<error_point> all, worse;
  for (const auto& [name, points] : schemes) all.insert(all.end(), points.begin(), points.end());
  if (all.empty()) return "";
  sort_by_falling_error(all);
  constexpr double harmless = 0.01;
  const double least = std::max(all[all.size() / 2].error, harmless);
  for (auto& [name, points] : schemes) {
    sort_by_falling_error(points);
    const double typical = points[points.size() / 2].error;
    for (error_point& point : points) {
      if (point.error <= telling_ratio * typical || point.error < least) break;
      point.label += text(", whose type has a median of ", percent(typical));
      worse.push_back(std::move(point));
    }
  }
  if (worse.empty()) return paragraph("No weight stands out by its error.");
  const std::string words =
      text("The relative RMS error is well above the median for its type in ",
           counted(worse.size(), "tensor"), ". Try ", control::keep, " on the worst first.");
  return heading("Weights that lose most") + paragraph(words) + ranking(std::move(worse));
}

/// The weights that were damaged, then those that were converted by falling error, then those that
/// were left by falling size.
template <class IsDamaged>
std::vector<const weight_report*> worst_first(const std::vector<weight_report>& weights,
                                              const IsDamaged& is_damaged) {
  std::vector<const weight_report*> ordered;
  ordered.reserve(weights.size());
  for (const weight_report& weight : weights) ordered.push_back(&weight);
  const auto rank_of = [&](const weight_report* weight) {
    const double error = relative_error(weight->loss.value_or(conversion_loss{}));
    return std::tuple(is_damaged(*weight), weight->left ? -1 : error, weight->bytes_before);
  };
  std::stable_sort(ordered.begin(), ordered.end(),
                   [&](auto* a, auto* b) { return rank_of(a) > rank_of(b); });
  return ordered;
}

/// Relative errors in the order of the graph, on a logarithmic scale. Where there are more points
/// than room, each bar stands for the worst of several neighbours.
inline std::string error_chart(const std::vector<error_point>& points) {
  constexpr double width = 1000, height = 160, left = 70, top = 10;
  constexpr std::size_t most_bars = 500;
  double highest = -2, lowest = -4; // as powers of ten
  for (const error_point& point : points) {
    if (point.error <= 0 || !std::isfinite(point.error)) continue;
    highest = std::min(std::max(highest, std::ceil(std::log10(point.error))), 2.0);
    lowest = std::max(std::min(lowest, std::floor(std::log10(point.error) - 0.2)), -6.0);
  }
  const auto y_of = [&](double power) {
    return top + height * std::clamp((highest - power) / (highest - lowest), 0.0, 1.0);
  };
  const auto at = [](const char* name, double value) {
    return text(" ", name, formatted("=\"%.1f\"", value));
  };

  std::string svg =
      "<svg class=chart viewBox='0 0 1080 195' role=img aria-label='Error along the graph'>";
  for (auto power = static_cast<int>(lowest); power <= static_cast<int>(highest); ++power) {
    const double y = y_of(power);
    svg += text("<line", at("x1", left), at("x2", left + width), at("y1", y), at("y2", y), "/>",
                "<text text-anchor=end", at("x", left - 6), at("y", y + 4), ">",
                percent(std::pow(10.0, power)), "</text>");
  }
  const std::size_t bars = std::min(points.size(), most_bars);
  const auto start_of = [&](std::size_t bar) {
    return points.begin() + static_cast<std::ptrdiff_t>(bar * points.size() / bars);
  };
  for (std::size_t bar = 0; bar < bars; ++bar) {
    const error_point& worst =
        *std::max_element(start_of(bar), start_of(bar + 1), [](auto& a, auto& b) {
          return std::pair(a.is_bad, a.error) < std::pair(b.is_bad, b.error);
        });
    const double step = width / static_cast<double>(bars);
    const double y = std::min(y_of(std::log10(worst.error)), top + height - 1);
    svg += text("<rect", worst.is_bad ? " class=bad" : "",
                at("x", left + step * static_cast<double>(bar)),
                at("width", std::min(0.8 * step, 40.0)), at("y", y), at("height", top + height - y),
                "><title>", escaped(worst.label), ": ", percent(worst.error), "</title></rect>");
  }
  return text(
      svg,
      "<text x=70 y=188>inputs</text><text x=1070 y=188 text-anchor=end>outputs</text></svg>\n");
}

} // namespace fewbits::rewriter::detail::html
