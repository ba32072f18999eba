// The ONNX rewriter: reads, checks, edits, converts and writes models of any size. Link
// fewbits::onnx, or fewbits::onnx_compiled to compile it only once.
//
//     namespace rw = fewbits::rewriter;
//     rw::model model = rw::load("model.onnx");     // the graph alone; weights stay in their files
//     rw::convert_options options;
//     options.to = fewbits::dtype::float8_e4m3fn;
//     const rw::convert_report report = rw::convert(model, options);
//     rw::save(model, "model.fp8.onnx");            // streams the weights through the converters
//
// A fault in a model, a file or a request is thrown as `rewriter::error`. Nothing here prints.
// Different models may be worked on by different threads at once.
#pragma once

#include "../../tools/models/onnx/interface/arrays.hpp"  // make_tensor, to_vector
#include "../../tools/models/onnx/interface/check.hpp"   // check
#include "../../tools/models/onnx/interface/convert.hpp" // convert, convert_weights, convert_tensor
#include "../../tools/models/onnx/interface/editor.hpp"  // editor
#include "../../tools/models/onnx/interface/files.hpp"   // load, save
#include "../../tools/models/onnx/interface/inspect.hpp" // inspect, scan_weights
#include "../../tools/models/report/interface.hpp"       // report_page, add_conversion and the like
#include <fewbits/bulk.hpp>
#include <fewbits/scaled.hpp>

#ifndef FEWBITS_ONNX_COMPILED
#include "../../tools/models/onnx/definitions.hpp"
#endif
