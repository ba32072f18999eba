// A formatter for the fmt library, from its version 9, which prints as std::format does.
//
//     fmt::format("{} {:.4f}", x, x);   // "0.1 0.1016", for the float8_e4m3fn nearest to 0.1
#pragma once

#include "text.hpp"

#include <fmt/format.h>

template <class Format, class Char>
struct fmt::formatter<fewbits::basic_float<Format>, Char>
    : fewbits::detail::shortest_formatter<fmt::formatter<double, Char>> {};
