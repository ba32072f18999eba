// The weights of GPTQ and AWQ, which have a row for each input and so lie by columns.
//
//                GPTQ                     AWQ
//     qweight    [inputs / 8, outputs]    [inputs, outputs / 8]     32-bit words, here of int4
//     qzeros     [groups, outputs / 8]    the same
//     scales     [groups, outputs]        the same
//     g_idx      [inputs], each one's group
//
// AWQ's words hold the even outputs and then the odd ones.
#pragma once

#include "../files/kinds.hpp"
#include "matrices.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

enum class zero_storage {
  as_they_are,
  each_less_one,   ///< GPTQ's first format.
  words_less_ones, ///< The same, as GPTQModel writes it: a zero point of 0 borrows from the next.
};

struct gptq_settings {
  bool is_awq = false;
  zero_storage zeros = zero_storage::as_they_are;
  unsigned bits = 0;          ///< 0 if it varies, like the next.
  std::size_t group_size = 0; ///< It may be `scheme::whole`.
  bool is_reordered = false;  ///< The weights need their g_idx.
  bool has_conv1d = false;    ///< The model's weights have a row for each input too.
};

struct gptq_parts {
  const stored_tensor *elements, *scales, *zero_points, *groups;
};

using item_order = std::shared_ptr<const std::vector<std::uint32_t>>;

inline item_order awq_order(std::size_t outputs) {
  std::vector<std::uint32_t> order(outputs);
  for (std::uint32_t at = 0; at < outputs; ++at) order[at] = at / 8 * 8 + at % 2 * 4 + at % 8 / 2;
  return std::make_shared<const std::vector<std::uint32_t>>(std::move(order));
}

/// Each input's group, or null if those come in order.
inline item_order group_order(const stored_tensor& given, std::size_t inputs, std::size_t size,
                              std::size_t groups, const weight_parts& parts) {
  if (!is_listed(given.type->code, "I32 I64") || given.shape != integers{std::int64_t(inputs)}) {
    fail_mismatch(given, parts);
  }
  const std::string bytes = payload_in_file(given.span).read_all();
  const std::size_t width = given.type->bits / 8;
  std::vector<std::uint32_t> order(inputs);
  bool is_plain = true;
  for (std::size_t at = 0; at < inputs; ++at) {
    const std::uint64_t group = little_endian(std::string_view(bytes).substr(at * width, width));
    if (group >= groups) {
      fail_damaged("damaged", text(quote(given.name), " names a group beyond its ", groups));
    }
    order[at] = std::uint32_t(group);
    is_plain = is_plain && group == at / size;
  }
  return is_plain ? nullptr : std::make_shared<const std::vector<std::uint32_t>>(std::move(order));
}

/// Adds one to each integer of each word, with its carries.
inline payload with_ones_added(const payload& stored, int bits) {
  const std::uint32_t ones = bits == 4 ? 0x1111'1111 : 0x0101'0101;
  return {stored.size, [stored, ones](std::uint64_t offset, std::size_t size, char* target) {
            std::vector<std::uint32_t> words(block_count(offset % 4 + size, 4));
            auto* const bytes = reinterpret_cast<char*>(words.data());
            stored.read(offset - offset % 4, 4 * words.size(), bytes);
            for (std::uint32_t& word : words) word += ones;
            std::copy_n(bytes + offset % 4, size, target);
          }};
}

/// Throws `error` if the parts do not make a weight that can be read.
inline tensor gptq_tensor(std::string name, const gptq_parts& own, const gptq_settings& settings) {
  const weight_parts parts{own.elements, own.scales};
  const auto is_words = [](const stored_tensor& part) {
    return part.type->code == "I32" && part.shape.size() == 2 && part.span.size != 0;
  };
  const auto& [elements, scales, zero_points, group_of] = own;
  if (zero_points == nullptr || (settings.is_reordered && group_of == nullptr)) {
    fail("scale-missing", text("its ", zero_points == nullptr ? "qzeros" : "g_idx", " are missing"),
         "If this is one shard of a model, name the folder instead.");
  }
  const dtype scale_type = scales->type->number.value_or(dtype::float64);
  if (!is_words(*elements) || scales->shape.size() != 2 || scales->span.size == 0 ||
      !is_listed(scales->type->code, "F16 BF16 F32")) {
    fail_mismatch(*scales, parts);
  }
  const auto groups = std::size_t(scales->shape[0]), outputs = std::size_t(scales->shape[1]);
  const std::size_t bits =
      is_words(*zero_points) ? 8 * zero_points->span.size / groups / outputs : 0;
  if (bits == 0 ||
      zero_points->shape != integers{scales->shape[0], std::int64_t(outputs * bits / 32)} ||
      outputs * bits % 32 != 0 || (settings.bits != 0 && bits != settings.bits)) {
    fail_mismatch(*zero_points, parts);
  }
  if (bits != 4 && (bits != 8 || settings.is_awq))
    fail_unsupported(text("integers of ", bits, " bits"));
  const std::size_t run = 32 / bits,
                    inputs = std::size_t(elements->shape[0]) * (settings.is_awq ? 1 : run);
  std::size_t size = settings.group_size != 0 ? settings.group_size : block_count(inputs, groups);
  if (std::size_t(elements->shape[1]) * (settings.is_awq ? run : 1) != outputs ||
      (inputs - 1) / size + 1 != groups || (settings.group_size == 0 && inputs % groups != 0)) {
    fail_mismatch(*scales, parts);
  }
  if (std::max(inputs, outputs) > longest_row) {
    fail("limit", "a row with scales may have at most 2^20 values", "Check the shape.");
  }
  if (groups == 1) size = scheme::whole;

  const scheme integer = bits == 4 ? scheme::int4() : scheme::int8();
  const scheme held = integer.per_block(size).with_scales(scale_type).with_zero_points();
  const item_order order = settings.is_awq ? awq_order(outputs)
                           : group_of != nullptr
                               ? group_order(*group_of, inputs, size, groups, parts)
                               : nullptr;
  const bool has_own_groups = order && !settings.is_awq;
  stored_matrices found{stack_of(has_own_groups ? held.per_block(1) : held, outputs, inputs),
                        payload_in_file(elements->span), payload_in_file(scales->span),
                        payload_in_file(zero_points->span), order};
  writable_matrix_view& view = found.view;
  view.scales = view.zero_points = {nullptr, 1, outputs};
  view.elements = settings.is_awq ? view.scales : plane<void>{nullptr, run, run * outputs, 1, run};
  count_from_lowest(view);
  if (settings.is_awq) view.elements.row_order = view.zero_points.row_order = order->data();
  if (has_own_groups) view.scales.column_order = view.zero_points.column_order = order->data();
  if (settings.zeros == zero_storage::each_less_one) --view.zero_points.bias;

  tensor_source source{elements->type, elements->span, elements->shard, nullptr, scales->type, 2};
  source.scales = scales->span;
  source.zero_points = zero_points->span;
  if (settings.zeros == zero_storage::words_less_ones) {
    found.zero_points = with_ones_added(found.zero_points, int(bits));
    source.mended_zero_points = std::make_shared<read_once>();
  }
  integers shape{std::int64_t(outputs), std::int64_t(inputs)};
  if (settings.has_conv1d) {
    view = view.transposed();
    std::swap(shape[0], shape[1]);
  }
  source.scaled = std::make_shared<const stored_matrices>(std::move(found));
  const bool is_along_rows = (size != scheme::whole) != settings.has_conv1d;
  return {std::move(name),
          held.name,
          std::move(shape),
          0,
          format_of(held, is_along_rows ? 1 : 0),
          std::make_shared<const tensor_source>(std::move(source))};
}

} // namespace fewbits::safetensors::detail
