// The ONNX rewriter: reads, checks, edits, converts and writes models of any size. Link
// fewbits::onnx.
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

#include <fewbits/onnx/check/check.hpp>     // check
#include <fewbits/onnx/convert.hpp>         // convert, convert_weights, convert_tensor
#include <fewbits/onnx/edit/edit.hpp>       // editor, make_tensor, to_vector
#include <fewbits/onnx/io/load.hpp>         // load
#include <fewbits/onnx/io/save.hpp>         // save
#include <fewbits/onnx/passes/inspect.hpp>  // inspect, scan_weights
#include <fewbits/onnx/report/sections.hpp> // report_page, add_conversion and the like
