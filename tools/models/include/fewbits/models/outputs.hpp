// Asking whether a file may be written, before the work that makes it.
#pragma once

#include <fewbits/models/hidden.hpp>

#include <filesystem>
#include <string>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

struct model_origin;

} // namespace detail

/// The files that a model was read from.
using model_files = detail::hidden<detail::model_origin>;

/// What a page, a recipe or saved outputs were made from. Those who cannot read all of it cannot
/// read them.
struct output_sources {
  std::vector<model_files> models{};
  std::vector<std::string> files{}; ///< Such as samples.
};

enum class output_kind { onnx_model, recipe, page, outputs };

/// Throws the `error` that saving such a file there would, or one if it would destroy the data of
/// any of the `inputs`. A model is taken to be made from the first of them, which it may replace.
void require_writable(output_kind kind, const std::filesystem::path& path,
                      const std::vector<const model_files*>& inputs = {});

} // namespace fewbits::rewriter
