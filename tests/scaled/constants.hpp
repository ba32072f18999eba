#pragma once

#include <fewbits/scaled.hpp>

#include <limits>

namespace test {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr fewbits::scale_rule rules[] = {fewbits::scale_rule::standard,
                                         fewbits::scale_rule::no_clipping,
                                         fewbits::scale_rule::least_error};

} // namespace test
