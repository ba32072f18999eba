// The formats that come with the library, named as in ml_dtypes.
#pragma once

#include "basic_float.hpp"

namespace fewbits {

// The six main types.
using float16 = basic_float<float_format<5, 10, 15>>;
using bfloat16 = basic_float<float_format<8, 7, 127>>;
using float8_e4m3fn = basic_float<float_format<4, 3, 7, encoding::fn>>;
using float8_e5m2 = basic_float<float_format<5, 2, 15>>;
using float8_e4m3fnuz = basic_float<float_format<4, 3, 8, encoding::fnuz>>;
using float8_e5m2fnuz = basic_float<float_format<5, 2, 16, encoding::fnuz>>;

using float8_e4m3 = basic_float<float_format<4, 3, 7>>;
using float8_e3m4 = basic_float<float_format<3, 4, 3>>;
using float8_e4m3b11fnuz = basic_float<float_format<4, 3, 11, encoding::fnuz>>;

// The scale and the narrow elements of the microscaling (MX) formats.
using float8_e8m0fnu = basic_float<float_format<8, 0, 127, encoding::exponent_only>>;
using float6_e2m3fn = basic_float<float_format<2, 3, 1, encoding::finite>>;
using float6_e3m2fn = basic_float<float_format<3, 2, 3, encoding::finite>>;
using float4_e2m1fn = basic_float<float_format<2, 1, 1, encoding::finite>>;

} // namespace fewbits
