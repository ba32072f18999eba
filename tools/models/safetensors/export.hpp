// Lists a checkpoint's weights for a header.
#pragma once

#include "../weights/export/named_weight.hpp"
#include "adapter.hpp"
#include "orientation.hpp"

#include <fewbits/export.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::safetensors::detail {

/// Not so are the biases of experts, masks, tables of angles and the like.
inline bool may_be_factor(const tensor& next) {
  const std::string_view last = last_of(next.name);
  if (last == "weight_g") return false; // the gain of a weight normalisation
  return contains(last, "weight") || (is_matrix(next.shape) && !is_mask(next.name) &&
                                      !contains_any(last, {"bias", "cached", "freq", "A_log"}));
}

inline named_weights weights_of(const contents& model) {
  throw_errors(model.faults);
  require_no_adapter(model, "the header would lack it");
  const orientation ways(model);
  named_weights found;
  for (const tensor& next : model.tensors) {
    require_decodable(next);
    std::string module(module_of(next.name));
    // A lone integer, such as a batch norm's counter, is no weight.
    if (!next.format && element_count(next.shape) > 1) found.others.push_back(next.name);
    if (!next.format || element_count(next.shape) == 0) {
      found.other_names.insert(found.other_names.end(), {next.name, module});
      continue;
    }
    named_weight weight{next.name,           ways.of(next), values_of(next),
                        next.source->scaled, next.bytes,    {std::move(module)}};
    if (weight.scaled && !weight.scaled->tensor_scales.empty()) weight.scaled = nullptr;
    weight.is_vector = next.shape.size() < 2;
    weight.is_factor = may_be_factor(next);
    found.floats.push_back(std::move(weight));
  }
  return found;
}

} // namespace fewbits::safetensors::detail

namespace fewbits::rewriter {

export_report export_header(const safetensors::checkpoint& subject,
                            const std::filesystem::path& path, const export_options& options) {
  const safetensors::detail::contents& model = subject.contents();
  return detail::write_header(safetensors::detail::weights_of(model), model.origin, path, options);
}

} // namespace fewbits::rewriter
