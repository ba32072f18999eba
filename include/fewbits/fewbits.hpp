// The types, bulk conversion, scaled tensors and products with them. Builds freestanding, with no
// exceptions or RTTI. <fewbits/math.hpp>, <fewbits/text.hpp> and <fewbits/onnx.hpp> are separate.
#pragma once

#include "bulk.hpp"
#include "linalg.hpp"
#include "scaled.hpp"
#include "types.hpp"
