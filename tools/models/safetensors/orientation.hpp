// Which way round a checkpoint's weights are read. With no graph, that goes by their names and
// shapes.
#pragma once

#include "../weights/export/arrangement.hpp"
#include "library.hpp"

#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::safetensors::detail {

class orientation {
public:
  explicit orientation(const contents& model) : model_(model), loader_(loader_of(model)) {
    for (const tensor& next : model.tensors) {
      if (has_conv1d_name(next) && (is_conv1d(next) || has_bias_for_second_axis(next))) {
        conv1d_lists_.insert(list_of(next));
      }
    }
  }

  [[nodiscard]] arrangement of(const tensor& next) const {
    if (model_.gguf) return arrangement::as_stored(next.shape);
    strided_axes axes = row_major_axes(next.shape);
    if (is_any_stack(next)) {
      if (is_turned_stack(next)) std::swap(axes[1], axes[2]);
      return arrangement::of(axes, 2);
    }
    if (!has_bias_for_second_axis(next) &&
        !(has_conv1d_name(next) && conv1d_lists_.count(list_of(next)) != 0)) {
      return arrangement::as_stored(next.shape);
    }
    std::swap(axes[0], axes[1]);
    return arrangement::of(axes, 1);
  }

private:
  /// Models other than GPT-2 give these names to linear layers.
  static bool has_conv1d_name(const tensor& next) {
    return is_weight_matrix(next) &&
           is_listed(last_of(module_of(next.name)), "c_attn q_attn c_proj c_fc");
  }

  /// The list of layers that it is in, such as "decoder.h.".
  static std::string list_of(const tensor& next) {
    std::string list;
    for (const std::string_view part : components_of(parent_of(parent_of(module_of(next.name))))) {
      if (is_number(part)) break;
      list += text(part, ".");
    }
    return list;
  }

  /// As a Conv1D or a transposed convolution has, unless it is square.
  [[nodiscard]] bool has_bias_for_second_axis(const tensor& next) const {
    const integers& shape = next.shape;
    if (shape.size() < 2 || shape[0] == shape[1]) return false;
    // Under weight normalisation, the kernel has one of the other two names.
    for (const char* ending : {".weight", ".weight_v", ".parametrizations.weight.original1"}) {
      if (!ends_with(next.name, ending)) continue;
      const tensor* const bias =
          find_named(model_.tensors, text(without(next.name, ending), ".bias"));
      return bias != nullptr && bias->shape == integers{shape[1]};
    }
    return false;
  }

  /// With a row for each input, a gated layer is [experts, hidden, 2 * inner] and then
  /// [experts, inner, hidden]. No other order gives those shapes.
  [[nodiscard]] bool is_turned_stack(const tensor& next) const {
    for (const auto& [first, second] :
         {std::pair("gate_up_proj", "down_proj"), std::pair("fc1.weight", "fc2.weight")}) {
      const std::string_view owner = without(without(next.name, first), second);
      const tensor* const up = find_named(model_.tensors, text(owner, first));
      const tensor* const down = find_named(model_.tensors, text(owner, second));
      if (up == nullptr || down == nullptr || down->shape.size() != 3) continue;
      return up->shape == integers{down->shape[0], down->shape[2], 2 * down->shape[1]};
    }
    // Elements in blocks have those along their inputs.
    if (next.source->scaled && is_block_format(next.source->scaled->held().transposed()))
      return true;
    return loader_.experts == experts_form::linear_or_turned || loader_.model_type == "gpt_oss";
  }

  const contents& model_;
  loader_facts loader_;
  std::set<std::string> conv1d_lists_;
};

} // namespace fewbits::safetensors::detail
