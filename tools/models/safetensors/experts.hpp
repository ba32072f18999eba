// Stacks a layer's experts or takes them apart, where a loader knows only the other form.
#pragma once

#include "../weights/matrix_values.hpp"
#include "library.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// The transpose of a matrix, which then has these rows and columns.
inline payload turned_payload(const typed_payload& values, std::size_t rows, std::size_t columns) {
  return row_major_payload({values, rows, columns, /*is_transposed=*/true});
}

/// Payloads of one size, end to end.
inline payload joined_payload(std::vector<payload> parts) {
  const std::uint64_t each = parts.front().size;
  payload whole{each * parts.size(), {}, parts.front().grain};
  const auto shared = std::make_shared<const std::vector<payload>>(std::move(parts));
  whole.read = [shared, each](std::uint64_t offset, std::size_t size, char* target) {
    for (std::size_t done = 0, count = 0; done < size; done += count) {
      const std::uint64_t within = (offset + done) % each;
      count = std::min<std::uint64_t>(size - done, each - within);
      (*shared)[(offset + done) / each].read(within, count, target + done);
    }
  };
  return whole;
}

class expert_arranger {
public:
  /// Values that have scales become `wide`.
  expert_arranger(const contents& model, dtype wide) : model_(model), wide_(wide) {}

  /// Gives each stack with a row for each input as a matrix for each expert and projection.
  void take_apart() {
    for (const tensor& stack : model_.tensors) {
      const bool is_down = ends_with(stack.name, ".experts.down_proj");
      const std::int64_t halves = is_down ? 1 : 2;
      if (!(is_down || ends_with(stack.name, ".experts.gate_up_proj")) || !stack.format ||
          stack.shape.size() != 3 || stack.bytes == 0 || stack.shape[2] % halves != 0) {
        continue;
      }
      const typed_payload all = values_of(stack, wide_);
      const std::uint64_t size = all.bytes.size / std::uint64_t(stack.shape[0]);
      const std::uint64_t half = size / std::uint64_t(halves);
      for (std::int64_t expert = 0; expert < stack.shape[0]; ++expert) {
        const payload turned =
            turned_payload({part_of(all.bytes, std::uint64_t(expert) * size, size), all.type},
                           std::size_t(stack.shape[2]), std::size_t(stack.shape[1]));
        const auto add_half = [&](const char* name, std::uint64_t first) {
          add(text(parent_of(stack.name), ".", expert, ".", name, ".weight"),
              {stack.shape[2] / halves, stack.shape[1]}, {part_of(turned, first, half), all.type},
              stack.bytes / std::uint64_t(stack.shape[0] * halves), stack);
        };
        add_half(is_down ? "down_proj" : "gate_proj", 0);
        if (!is_down) add_half("up_proj", half);
      }
      used_.insert(&stack);
    }
  }

  /// Gives each layer's experts as gate_up_proj and down_proj.
  void stack(bool has_row_per_input) {
    constexpr std::string_view first = "0.down_proj.weight";
    for (const tensor& next : model_.tensors) {
      if (!ends_with(next.name, text(".experts.", first))) continue;
      const std::string_view owner = without(next.name, first);
      stack(owner, "gate_up_proj", {"gate_proj", "up_proj"}, has_row_per_input);
      stack(owner, "down_proj", {"down_proj"}, has_row_per_input);
    }
  }

  /// Nothing if the model had that form already.
  std::optional<contents> finish() {
    if (made_.empty()) return std::nullopt;
    contents changed = model_;
    changed.tensors = std::move(made_);
    for (const tensor& next : model_.tensors) {
      if (used_.count(&next) == 0) changed.tensors.push_back(next);
    }
    sort_by_name(changed.tensors);
    return changed;
  }

private:
  void add(std::string name, integers shape, const typed_payload& values, std::uint64_t bytes,
           const tensor& like) {
    if (find_named(model_.tensors, name) != nullptr) {
      fail_damaged("defined-twice",
                   text(quote(like.name), " and ", quote(name), " are both there"));
    }
    tensor_source source{find_type(values.type), {}, like.source->shard};
    source.made = std::make_shared<const payload>(values.bytes);
    made_.push_back({std::move(name), name_of(values.type), std::move(shape), bytes,
                     weight_format{scheme::plain(values.type)},
                     std::make_shared<const tensor_source>(std::move(source))});
  }

  void stack(std::string_view owner, const char* name, const std::vector<const char*>& parts,
             bool has_row_per_input) {
    const auto find = [&](std::size_t expert, const char* part) {
      return find_named(model_.tensors, text(owner, expert, ".", part, ".weight"));
    };
    const tensor* const like = find(0, parts.front());
    std::vector<payload> experts;
    std::uint64_t bytes = 0;
    while (find(experts.size(), "down_proj") != nullptr) {
      std::vector<payload> matrices;
      for (const char* part : parts) {
        const tensor* const next = find(experts.size(), part);
        if (next == nullptr || like == nullptr || !next->format || next->shape != like->shape ||
            next->shape.size() != 2 || next->bytes == 0) {
          fail_damaged("damaged", text("the experts of ", quote(owner), " are not all alike"));
        }
        matrices.push_back(converted_payload(values_of(*next, wide_), wide_));
        bytes += next->bytes;
        used_.insert(next);
      }
      payload& joined = experts.emplace_back(joined_payload(std::move(matrices)));
      if (has_row_per_input) {
        joined = turned_payload({joined, wide_}, std::size_t(like->shape[1]),
                                std::size_t(like->shape[0]) * parts.size());
      }
    }
    integers shape{std::int64_t(experts.size()), like->shape[0] * std::int64_t(parts.size()),
                   like->shape[1]};
    if (has_row_per_input) std::swap(shape[1], shape[2]);
    add(text(owner, name), std::move(shape), {joined_payload(std::move(experts)), wide_}, bytes,
        *like);
  }

  const contents& model_;
  dtype wide_;
  std::vector<tensor> made_;
  std::set<const tensor*> used_;
};

/// The model with its experts as a loader wants them in a layout. Nothing if they are so already.
inline std::optional<contents> with_experts_for(const contents& model, experts_form form,
                                                layout which, dtype wide) {
  expert_arranger arranger(model, wide);
  const bool is_turned = form == experts_form::linear_or_turned;
  if (is_turned && which == layout::compressed_tensors) {
    arranger.take_apart();
  } else if (is_turned || form == experts_form::stacked) {
    arranger.stack(is_turned);
  }
  return arranger.finish();
}

} // namespace fewbits::safetensors::detail
