// Checkpoints: reads, checks and converts safetensors models of any size. Link
// fewbits::safetensors, which needs nlohmann/json and POSIX.
//
//     namespace st = fewbits::safetensors;
//     const st::checkpoint model("SmolLM2-135M");        // a file, an index of shards or a folder
//     const std::vector<float> norm = model.read<float>("model.norm.weight");
//     st::convert_options options;
//     options.to = fewbits::scheme::nvfp4();
//     const st::convert_report report = st::convert(model, "SmolLM2-135M-NVFP4", options);
//
// A fault in a model, a file or a request is thrown as `safetensors::error`, which is the
// rewriter's. Nothing here prints. Any number of threads may read one checkpoint at once.
#pragma once

#include "../../tools/models/safetensors/checkpoint.hpp" // checkpoint, tensor
#include "../../tools/models/safetensors/convert.hpp"    // convert
#include "../../tools/models/safetensors/inspect.hpp"    // check, scan_weights
#include "../../tools/models/safetensors/options.hpp"    // convert_options, convert_report, layout
