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

#include <fewbits/bulk.hpp>
#include <fewbits/onnx/interface/arrays.hpp>  // make_tensor, to_vector
#include <fewbits/onnx/interface/check.hpp>   // check
#include <fewbits/onnx/interface/convert.hpp> // convert, convert_weights, convert_tensor
#include <fewbits/onnx/interface/editor.hpp>  // editor
#include <fewbits/onnx/interface/files.hpp>   // load, save
#include <fewbits/onnx/interface/inspect.hpp> // inspect, scan_weights
#include <fewbits/report/interface.hpp>       // report_page, add_conversion and the like
#include <fewbits/scaled.hpp>

#ifndef FEWBITS_ONNX_COMPILED
#include <fewbits/onnx/definitions.hpp>
#endif
