// Numbers as people read them.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <string>

namespace fewbits::rewriter::detail {

/// A number with printf's rules, such as "%.3g".
inline std::string formatted(const char* format, double number) {
  std::array<char, 64> buffer{};
  static_cast<void>(std::snprintf(buffer.data(), buffer.size(), format, number));
  return buffer.data();
}

/// A size such as "90.4 MB".
inline std::string size_text(std::uint64_t bytes) {
  if (bytes < 1000) return std::to_string(bytes) + " B";
  auto size = static_cast<double>(bytes) / 1000;
  for (const char* unit : {" kB", " MB", " GB"}) {
    if (size < 999.5) return formatted("%.3g", size) + unit;
    size /= 1000;
  }
  return formatted("%.1f TB", size);
}

/// A count and its noun, such as "1 tensor" or "2 tensors".
inline std::string counted(std::uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

} // namespace fewbits::rewriter::detail
