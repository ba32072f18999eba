// Scaled tensors: the scan for a scale, quantisation per tensor, channel, block or tile, and the
// MX and NVFP4 formats.
//
//     const auto rows = fewbits::grouping::per_channel(1, height, width);
//     fewbits::quantize(weights, small, scales, rows);      // small[i] = weights[i] / its scale
//     fewbits::dequantize(small, restored, scales, rows);
//
// Scaling is float arithmetic, in the default floating-point environment, and gives the same
// result on every instruction set. Elements are float, any `basic_float` or integers. Buffers must
// not overlap, which is checked without NDEBUG. Nothing here allocates.
#pragma once

#include "scaled/decode.hpp"       // decode
#include "scaled/dynamic.hpp"      // the same calls, with types chosen at run time
#include "scaled/encode.hpp"       // encode, encode_with_scales
#include "scaled/grouping.hpp"     // grouping, tiling
#include "scaled/loss.hpp"         // measure_loss
#include "scaled/magnitudes.hpp"   // max_magnitude, update_max_magnitudes, scale_for
#include "scaled/microscaling.hpp" // quantize_mx, quantize_mxfp4, quantize_nvfp4 and their reverses
#include "scaled/quantize.hpp"     // quantize, quantize_with_scales, quantize_int4, dequantize
#include "scaled/repack.hpp"       // repack
#include "scaled/scaling.hpp"      // convert_scaled, restore_scaled
#include "scaled/scheme.hpp"       // scheme, scale_rule
#include "scaled/scheme_text.hpp"  // to_string, scheme::parse
#include "scaled/view.hpp"         // matrix_view
#include "types.hpp"
