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

#include <fewbits/bulk.hpp>
#include <fewbits/models/page.hpp>  // report_page, add_conversion and the like
#include <fewbits/onnx/check.hpp>   // check
#include <fewbits/onnx/convert.hpp> // convert, convert_weights
#include <fewbits/onnx/editor.hpp>  // editor
#include <fewbits/onnx/files.hpp>   // load, save
#include <fewbits/onnx/inspect.hpp> // inspect, scan_weights
#include <fewbits/onnx/tensors.hpp> // make_tensor, to_vector, convert_tensor
#include <fewbits/scaled.hpp>
