// Runs models in ONNX Runtime, to compare them or to tune their precision. Link fewbits::onnx_run.
//
//     namespace rw = fewbits::rewriter;
//     const rw::model original = rw::load("model.onnx");
//     const rw::tensor_list sample = rw::read_sample("inputs.npz", original);
//     const rw::compare_report report = rw::compare(original, rw::load("half.onnx"), {sample});
//     return report.passed() ? 0 : 1;
//
// ONNX Runtime is loaded when the first session is made, so a program links without it. On a CPU,
// 16-bit values are truly rounded after each operator, as a GPU would round them.
#pragma once

#include <fewbits/onnx.hpp>
#include <fewbits/onnx/calibrate.hpp> // calibrate, read_token_ids
#include <fewbits/onnx/compare.hpp>   // compare, criteria, add_outputs, add_inside
#include <fewbits/onnx/session.hpp>   // read_samples, random_sample, session, run
#include <fewbits/onnx/tune.hpp>      // tune
