// Text for every `basic_float`. Every value but a NaN's payload survives a trip through it.
//
//     char text[16];
//     auto end = to_chars(text, text + 16, 0.1_e4m3fn).ptr;     // "0.1", though it is 0.1015625
//
// Needs a standard library with std::to_chars and std::from_chars for double.
#pragma once

#include "text/format.hpp"  // std::formatter
#include "text/parse.hpp"   // from_chars
#include "text/print.hpp"   // to_chars
#include "text/streams.hpp" // operator>>
#include "types.hpp"
