#include "schemes.hpp"

#include <fewbits/scaled/scheme_text.hpp>

#include <cctype>
#include <string_view>
#include <utility>

namespace fewbits::rewriter {

using namespace detail;

std::string scheme_names() {
  return text(with_commas(target_types, [](dtype type) { return name_of(type); }),
              ", fp16, bf16, fp8, float32, fp32, int8, int4, mxfp8, mxfp4, nvfp4");
}

std::string gguf_type_names() {
  return with_commas(block_types, [](block_type type) { return name_of(type); });
}

std::string mix_named(std::string_view word) {
  std::string name(word);
  for (char& letter : name) {
    letter = letter == '-' ? '_' : char(std::tolower(static_cast<unsigned char>(letter)));
  }
  return is_listed(name, mix_names) ? name : "";
}

std::optional<std::pair<scaling, std::uint64_t>> scaling_named(std::string_view word) {
  for (const scaling plain : {scaling::none, scaling::tensor, scaling::channel, scaling::tile}) {
    if (word == scaling_name(plain)) return {{plain, 0}};
  }
  constexpr std::string_view block = "block:";
  if (word.substr(0, block.size()) != block) return std::nullopt;
  const std::optional<std::uint64_t> size = wording::parse_count(word.substr(block.size()));
  return size ? std::optional(std::pair(scaling::block, *size)) : std::nullopt;
}

scaling scaling_of(const scheme& held) {
  if (!is_grouped(held)) return scaling::none;
  if (held.block == 0) return scaling::automatic;
  if (held == held.per_tensor()) return scaling::tensor;
  if (held.block_rows != 1) return scaling::tile;
  return held.block == scheme::whole ? scaling::channel : scaling::block;
}

std::string describe(const scheme& held) {
  const scaling scale = scaling_of(held);
  std::string words = held.name;
  if (scale == scaling::tensor || scale == scaling::channel) {
    words += text(" with per-", scaling_name(scale), " scales");
  } else if (scale == scaling::tile && held.block_rows != held.block) {
    words = to_string(held).c_str();
  } else if (scale == scaling::tile) {
    words += text(" with ", held.block, "x", held.block, " block scales");
  } else if (held.block != 0 && !is_block_format(held) && !held.has_blocks()) {
    words += text(" with group size ", held.block);
  }
  return held.has_zero_points() ? words + " and zero points" : words;
}

namespace detail {

scheme with_scaling(const scheme& to, scaling scale, std::uint64_t block_size) {
  if (to.has_blocks()) {
    fail("usage", text(to.name, " is one of GGUF's block types, which this file cannot hold"),
         "Choose another type or, for a language model's folder, name a .gguf file.");
  }
  scheme made = to;
  switch (scale) {
  case scaling::automatic: break;
  case scaling::none: made = scheme::plain(to.element); break;
  case scaling::tensor: made = to.per_tensor(); break;
  case scaling::channel: made = to.per_channel(); break;
  case scaling::block: made = to.per_block(block_size); break;
  case scaling::tile: made = to.per_tile(usual_tile_size, usual_tile_size); break;
  }
  const std::string leave_out = text("Leave out ", control::scale, ".");
  if (to.block != 0 && made != to) {
    fail("usage",
         is_block_format(to) ? text(to.name, " always has a scale for each ", to.block, " values")
                             : text(to_string(to).c_str(), " says itself what shares a scale"),
         leave_out);
  }
  if (to.is_integer && scale == scaling::none) {
    fail("usage", text(to.name, " needs a scale for each channel or block"), leave_out);
  }
  if (scale == scaling::block && (block_size == 0 || block_size == scheme::whole)) {
    fail("usage", text("a block cannot have ", block_size, " values"),
         text("Try ", control::blocks_of_32, "."));
  }
  if (!can_encode(with_usual_groups(made))) {
    fail("usage", text("fewbits can read ", to_string(made).c_str(), ", but cannot write it"),
         "Zero points are for integers, and scales of one byte for MX and NVFP4 as they are.");
  }
  return made;
}

scheme matrix_scheme(const scheme& to, scaling scale, std::uint64_t block_size) {
  const scheme held = with_usual_groups(with_scaling(to, scale, block_size));
  if (held.element == dtype::float64) {
    fail("usage", "float64 shrinks nothing", "Choose float32, or fewer bits.");
  }
  if (held.has_scales() && held.bits > 8) {
    fail("usage", text(to.name, " takes no scales here"), text("Leave out ", control::scale, "."));
  }
  if (held.is_integer && held.block_rows != 1) {
    fail("usage", text(to.name, " needs a scale for each channel or block"),
         text("Leave out ", control::scale, ", or try ", control::blocks_of_32, "."));
  }
  if (scaling_of(held) == scaling::block && (held.block % 8 != 0 || held.block > longest_row)) {
    fail("usage", "a block must be a multiple of 8 values, up to 2^20",
         text("Try ", control::blocks_of_32, "."));
  }
  return held;
}

scheme with_any_scaling(const scheme& to, scaling scale, std::uint64_t block_size) {
  if (!to.has_blocks()) return with_scaling(to, scale, block_size);
  if (scale == scaling::automatic || (scale == scaling::block && block_size == to.block)) return to;
  fail("usage", text(to.name, " always has blocks of ", to.block, " values"),
       text("Leave out ", control::scale, "."));
}

void require_rule_applies(const scheme& to, std::optional<scale_rule> asked) {
  if (asked && to.has_blocks()) {
    fail("usage", text(to.name, " always searches for its scales"),
         text("Leave out ", control::scale_rule, "."));
  }
  if (asked && !to.has_scales()) {
    fail("usage", text(to.name, " gets no scales, so there is no rule to choose"),
         text("Leave out ", control::scale_rule, "."));
  }
  if (asked == scale_rule::least_error && to.block_rows != 1) {
    fail("usage", "least_error searches within a row, and these scales serve many rows",
         text("Leave out ", control::scale_rule, ", or use ", control::scale, " channel."));
  }
}

weight_format format_of(const scheme& held, std::size_t axis) {
  const scaling scale = scaling_of(held);
  const bool has_size = scale == scaling::block || scale == scaling::tile;
  return {held, scale, axis, has_size ? held.block : 0};
}

std::optional<reason> misfit(const scheme& held, std::size_t rows, std::size_t columns) {
  if (rows == 0 || columns == 0) return reason{"shape", "it is empty"};
  if (columns > longest_row) return reason{"shape", "its rows are longer than 2^20"};
  const auto divides = [](std::size_t size, std::size_t length) {
    return size == scheme::whole || length % size == 0;
  };
  if (!divides(held.block_rows, rows) || !divides(held.block, columns)) {
    return reason{"shape",
                  text("it does not divide into ", held.block_rows == 1 ? "groups" : "2-D blocks",
                       " of ", held.block)};
  }
  if (held.bits == 4 && columns % 2 != 0) return reason{"shape", "its rows are odd"};
  return std::nullopt;
}

} // namespace detail
} // namespace fewbits::rewriter
