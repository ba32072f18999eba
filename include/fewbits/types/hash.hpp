// std::hash, where there is a standard library to extend.
#pragma once

#include "basic_float.hpp"

#if __STDC_HOSTED__
#include <cstddef>
#include <typeindex> // The smallest header that declares std::hash.

template <class Format>
struct std::hash<fewbits::basic_float<Format>> {
  constexpr std::size_t operator()(fewbits::basic_float<Format> x) const noexcept {
    // The two zeros are equal, so they must hash alike.
    return x == fewbits::basic_float<Format>{} ? 0 : x.bits();
  }
};
#endif
