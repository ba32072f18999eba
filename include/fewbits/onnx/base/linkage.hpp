// The functions that interface/ declares are inline, unless they are in fewbits::onnx_compiled.
//
// That library has two sources, one for onnx.hpp and one for run.hpp. So a header of run/ or tune/
// must not include one of the other folders' that has a FEWBITS_API definition.
#pragma once

#ifdef FEWBITS_ONNX_COMPILED
#define FEWBITS_API
#else
#define FEWBITS_API inline
#endif
