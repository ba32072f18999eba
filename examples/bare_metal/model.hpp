// The classifier and some images for it, in flash. export.py writes their definitions.
#pragma once

#include <fewbits/types.hpp>

#include <cstddef>

struct layer {
  std::size_t inputs, outputs;
  const fewbits::float8_e4m3fn* weights; ///< A row for each input.
  const float* scales;                   ///< One for each output.
  const float* biases;
};

extern const layer layers[3];
extern const unsigned char images[60][64];
