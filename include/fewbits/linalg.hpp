// Products with narrow weights, which are decoded in registers and never stored wide.
//
//     fewbits::quantize_mxfp4(weights, packed, scales, rows * columns);
//     const fewbits::linalg::mxfp4_matrix w(packed, scales, rows, columns);
//     fewbits::linalg::matvec(w, x, y);                     // y = W x
//
// Sums are taken in float. Their order depends on the kernel, so results differ in their last bits
// between CPUs. A NaN among the weights, scales or x reaches the result. Nothing here allocates or
// starts a thread, and y must not overlap an input. Without NDEBUG, a call that breaks a rule stops
// the program.
#pragma once

#include "linalg/any_scheme.hpp"   // the same products on a matrix_view
#include "linalg/dot.hpp"          // dot
#include "linalg/integers.hpp"     // matvec and requantize with no float
#include "linalg/multiply.hpp"     // matvec, matmul, the same with the transpose, workspace_bytes
#include "linalg/read_element.hpp" // read_element
#include "linalg/read_row.hpp"     // read_row
#include "linalg/views.hpp"        // matrix, scaled_matrix, int4_matrix, mx_matrix and the rest
#include "scaled.hpp"
