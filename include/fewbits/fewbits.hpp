// The types, bulk conversion and scaled tensors. Builds freestanding, with no exceptions or RTTI.
// <fewbits/math.hpp>, <fewbits/text.hpp> and <fewbits/onnx.hpp> are separate.
#pragma once

#include "bulk.hpp"
#include "scaled.hpp"
#include "types.hpp"
