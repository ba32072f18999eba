// Lone tensors: as typed arrays and back, and in another type. The thin rewriter defines them.
#pragma once

#include <fewbits/models/error.hpp>
#include <fewbits/onnx_tensor.hpp>
