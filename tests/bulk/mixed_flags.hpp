#pragma once

#include <fewbits/fewbits.hpp>

fewbits::isa isa_seen_by_wide_file();
void round_trip_in_wide_file(float* values, std::size_t count);

/// Takes up to 100 values through the typed, run-time and scaled calls, by way of float8_e4m3fn.
static inline void round_trip(float* values, std::size_t count) {
  fewbits::float8_e4m3fn narrow[100];
  fewbits::convert(values, narrow, count);
  fewbits::convert(narrow, fewbits::dtype::float8_e4m3fn, values, fewbits::dtype::float32, count);
  fewbits::convert_scaled(values, narrow, count, fewbits::max_magnitude(values, count));
  fewbits::convert(narrow, values, count);
}
