// The types, bulk conversion, scaled tensors and products with them. Builds freestanding, with no
// exceptions or RTTI. gguf.hpp, math.hpp, text.hpp, eigen.hpp, fmt.hpp, cuda.hpp and onnx.hpp are
// separate.
#pragma once

#include "bulk.hpp"
#include "linalg.hpp"
#include "scaled.hpp"
#include "types.hpp"
