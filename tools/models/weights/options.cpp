// Reads the words that users choose with, and checks the options of a conversion.
#include "schemes.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace fewbits::rewriter {

namespace detail {

constexpr std::array<std::pair<std::string_view, dtype>, 3> short_type_names{
    {{"fp16", dtype::float16}, {"bf16", dtype::bfloat16}, {"fp8", dtype::float8_e4m3fn}}};

/// The name that fewbits has for a type that people also call "half", "f16", "e4m3" or "fp8-e5m2".
static std::string usual_type_name(std::string word) {
  std::replace(word.begin(), word.end(), '-', '_');
  if (is_listed(word, "half f16")) return "float16";
  if (is_listed(word, "fp32 f32 float single")) return "float32";
  if (is_listed(word, "f8 float8")) return "fp8";
  const std::size_t layout = std::min(word.find("e4m3"), word.find("e5m2"));
  if (layout == std::string::npos ||
      (layout != 0 && !is_listed(word.substr(0, layout), "f8 f8_ fp8 fp8_ float8 float8_"))) {
    return word;
  }
  word.erase(0, layout);
  return "float8_" + (word == "e4m3" ? "e4m3fn" : word);
}

static void validate_for_integers(const convert_options& options) {
  const char* const name = target_of(options).name;
  if (options.integer_bits != 8 && options.integer_bits != 4) {
    fail("usage", text("there are no integers of ", options.integer_bits, " bits"),
         "Choose 8 or 4.");
  }
  if (options.compute || !options.convert_io.empty()) {
    fail("usage", text(control::compute, " and ", control::convert_io, " need 16 bits or more"),
         text("Convert to float16 with them first, and then to ", name, "."));
  }
  if (!options.keep_compute.empty()) {
    fail("usage", text(control::keep_compute, " is about the nodes that compute in 16 bits"),
         text("Use ", control::keep, " to leave a weight as it is."));
  }
  if (options.saturation) {
    fail("usage", text(name, " always saturates, and has no infinity"),
         text("Leave out ", control::saturation, "."));
  }
  if (options.integer_bits == 8 && !options.narrow.empty()) {
    fail("usage", text(control::narrow, " gives 4 bits to embeddings and heads"),
         "Leave it out, or choose int4.");
  }
  const std::uint64_t block = options.block_size;
  if (options.scale == scaling::block) {
    // ONNX Runtime refuses most other sizes, and up to 1.26 gives garbage for 512 with no error.
    if (block >= smallest_integer_block && block <= 256 && (block & (block - 1)) == 0) return;
    fail("usage", text("ONNX Runtime cannot multiply by integers in blocks of ", block),
         "Choose 16, 32, 64, 128 or 256.");
  }
  const bool has_channels = options.integer_bits == 8 && options.form == weight_form::dequantize;
  if (options.scale == scaling::automatic || (options.scale == scaling::channel && has_channels)) {
    return;
  }
  fail("usage", text(name, " needs a scale for each block"),
       text("Leave out ", control::scale, ". Only int8 with ", control::dequantize_form,
            " can have one for each channel."));
}

} // namespace detail

std::optional<dtype> type_named(std::string_view typed) {
  using namespace detail;
  const std::string word = usual_type_name(std::string(typed));
  if (word == name_of(dtype::float32)) return dtype::float32;
  for (const dtype type : target_types) {
    if (word == name_of(type)) return type;
  }
  for (const auto& [name, type] : short_type_names) {
    if (word == name) return type;
  }
  return std::nullopt;
}

std::string type_names() {
  using namespace detail;
  return text(with_commas(target_types, [](dtype type) { return name_of(type); }), ", ",
              words_in(short_type_names), ", float32, fp32");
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

std::optional<scheme> scheme_named(std::string_view word) {
  using namespace detail;
  for (const scheme& known : further_schemes) {
    if (word == known.name) return known;
  }
  const std::optional<dtype> type = type_named(word);
  if (!type) return std::nullopt;
  return is_float8_type(*type) ? scheme::scaled(*type) : scheme::plain(*type);
}

std::string scheme_names() {
  using namespace detail;
  return text(type_names(), ", ",
              with_commas(further_schemes, [](const scheme& known) { return known.name; }));
}

std::string describe(const weight_format& format) {
  using namespace detail;
  const char* const name = format.scheme.name;
  if (format.scale == scaling::none || format.scheme.block != 0) return name;
  if (format.block_size == 0) return text(name, " with a scale per ", scaling_name(format.scale));
  return text(name, " in ", scaling_name(format.scale), "s of ", format.block_size);
}

scheme target_of(const convert_options& options) {
  if (!detail::makes_integers(options)) return scheme::plain(options.to);
  return options.integer_bits == 4 ? scheme::int4() : scheme::int8();
}

void set_target(convert_options& options, const scheme& to) {
  using namespace detail;
  if (to.block != 0) {
    fail("usage", text(to.name, " is for checkpoints, as ONNX Runtime has no kernel for it"),
         "For an ONNX model, choose int4 or int8.");
  }
  options.integer_bits = to.is_integer ? to.bits : 0;
  if (!to.is_integer) options.to = to.element;
}

void validate(const convert_options& options) {
  using detail::text;
  const auto refuse = [](const std::string& message, const std::string& advice) {
    detail::fail("usage", message, advice);
  };
  if (detail::makes_integers(options)) return detail::validate_for_integers(options);
  if (options.rule.value_or(scale_rule::standard) != scale_rule::standard) {
    refuse("the scales of floats in an ONNX model follow the standard rule",
           text("Leave out ", control::scale_rule, ", or choose int8 or int4."));
  }
  const bool widens = options.to == dtype::float32;
  if (!widens &&
      std::find(target_types.begin(), target_types.end(), options.to) == target_types.end()) {
    refuse("models cannot be converted to that type",
           "Choose float32, float16, bfloat16 or a float8 type.");
  }
  if (widens && detail::scaling_of(options) != scaling::none) {
    refuse("float32 needs no scales", text("Leave out ", control::scale, "."));
  }
  if (options.form == weight_form::dequantize && !detail::is_float8_type(options.to)) {
    refuse("DequantizeLinear takes no floats wider than 8 bits",
           text("Use ", control::cast_form, ", or a float8 type."));
  }
  if ((options.compute || !options.convert_io.empty()) && detail::is_float8_type(options.to)) {
    refuse(text(control::compute, " and ", control::convert_io, " need 16 bits or more"),
           "Choose float16 or bfloat16.");
  }
  if (options.compute && options.scale != scaling::automatic && options.scale != scaling::none) {
    refuse("operators cannot compute on scaled weights",
           text("Leave out ", control::scale, ", or ", control::compute, "."));
  }
  if (!options.compute && !(options.narrow.empty() && options.keep_compute.empty())) {
    refuse(text(options.narrow.empty() ? control::keep_compute : control::narrow,
                " is about the nodes that compute in 16 bits"),
           text("Add ", control::compute, "."));
  }
  if (options.scale == scaling::tile) {
    refuse("ONNX has no scales in tiles", text("Try ", control::blocks_of_32, "."));
  }
  constexpr std::uint64_t largest_block = 1U << 30;
  if (options.scale == scaling::block &&
      (options.block_size < 2 || options.block_size > largest_block)) {
    refuse("a block must have from 2 to 2^30 elements", text("Try ", control::blocks_of_32, "."));
  }
}

} // namespace fewbits::rewriter
