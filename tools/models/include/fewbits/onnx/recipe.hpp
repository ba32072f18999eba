// A recipe: a small JSON file with which `convert` makes a tuned model again, and runs nothing.
//
//     rw::save_recipe(rw::tune(model, samples, options), "model.recipe.json");
//     rw::convert(original, rw::read_recipe("model.recipe.json"));
//
// fewbits::onnx has these two where nlohmann/json is found, so no front header includes them.
#pragma once

#include <fewbits/onnx/tune.hpp>

#include <filesystem>

namespace fewbits::rewriter {

/// Writes `report.replay`, whole or not at all. The file is ASCII, whatever bytes the names have.
/// Throws `error` if it cannot, or if the path holds a file that is no recipe.
void save_recipe(const tune_report& report, const std::filesystem::path& path,
                 const output_sources& sources = {});

/// The options with which `convert` follows a recipe. Throws `error` for a file that is no recipe,
/// has a key twice or one that its version lacks, or is of a later version.
convert_options read_recipe(const std::filesystem::path& path);

} // namespace fewbits::rewriter
