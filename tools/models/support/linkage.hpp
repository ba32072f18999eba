// The larger public functions are declared apart from their definitions. Those are inline, unless
// they come from the library fewbits::onnx_compiled.
//
// That library has two sources, one for onnx.hpp and one for onnx/run.hpp, and a header with a
// FEWBITS_API definition must be in only one of them.
#pragma once

#ifdef FEWBITS_ONNX_COMPILED
#define FEWBITS_API
#else
#define FEWBITS_API inline
#endif
