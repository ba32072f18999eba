// What the front ends may ask about files.
#include "../support/hidden.hpp"
#include "places.hpp"

#include <fewbits/models/outputs.hpp>

#include <stdexcept>

namespace fewbits::rewriter {

namespace detail {

template class hidden<model_origin>;

static const file_kind& facts_of(output_kind kind) {
  switch (kind) {
  case output_kind::onnx_model: return file_kinds::onnx;
  case output_kind::recipe: return file_kinds::recipe;
  case output_kind::page: return file_kinds::page;
  case output_kind::outputs: return file_kinds::outputs;
  }
  throw std::invalid_argument("fewbits: there is no such kind of output");
}

} // namespace detail

void require_writable(output_kind kind, const std::filesystem::path& path,
                      const std::vector<const model_files*>& inputs) {
  using namespace detail;
  for (const model_files* input : inputs) (*input)->require_spared_by(path);
  const file_kind& facts = facts_of(kind);
  place_for_file(facts, path, facts.is_model() && !inputs.empty() ? **inputs[0] : model_origin{});
}

} // namespace fewbits::rewriter
