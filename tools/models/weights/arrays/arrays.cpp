// Defines what <fewbits/arrays.hpp> declares.
#include "cast.hpp"
#include "names.hpp"
#include "product.hpp"
#include "range.hpp"

#include <fewbits/arrays.hpp>

namespace fewbits::arrays {

namespace {

namespace rw = rewriter::detail;
namespace own = rw::arrays;

own::quantized_matrix matrix_of(const rewriter::weight_format& format, const layout& shape,
                                const stored_matrix& bytes = {}) {
  return {format, shape.rows(), shape.columns(), bytes.elements, bytes.scales, bytes.tensor_scale};
}

} // namespace

dtype type_for(std::string_view word) { return own::type_for(word); }

std::optional<rounding> rounding_for(std::string_view word) {
  return own::look_up(own::rounding_names, word, "a rounding");
}

saturation saturation_for(std::optional<std::string_view> word, dtype to) {
  if (!word) return own::usual_saturation(to);
  return own::look_up(rewriter::saturation_names, *word, "a saturation");
}

void cast(const strided_values<const char>& source, const strided_values<char>& target,
          const array_shape& shape, saturation overflow, rounding direction, unsigned threads) {
  own::cast(source, target, shape, overflow, direction, threads);
}

void cast_stochastic(const char* source, dtype from, char* target, dtype to, std::size_t count,
                     saturation overflow, std::uint64_t seed, unsigned threads) {
  own::cast_stochastic(source, from, target, to, count, overflow, seed, threads);
}

layout::layout(std::string_view scheme, std::optional<std::string_view> scale, std::size_t rows,
               std::size_t columns)
    : format_(own::format_for(scheme, scale)), rows_(rows), columns_(columns) {
  own::require_fit(matrix_of(format_, *this));
}

std::string layout::scale() const {
  const bool is_block = format_.scale == rewriter::scaling::block;
  return rw::text(scaling_name(format_.scale), is_block ? rw::text(":", format_.block_size) : "");
}

stored_array layout::elements() const {
  const scheme& held = format_.scheme;
  const std::size_t row_bytes = held.element_bytes(columns_);
  if (held.bits == 4) return {"uint8", rows_, row_bytes, rows_ * row_bytes};
  return {held.is_integer ? "int8" : name_of(held.element), rows_, columns_, rows_ * row_bytes};
}

stored_array layout::scales() const {
  const scale_format format = format_.scheme.scales;
  const dtype type = format == scale_format::mx      ? dtype::float8_e8m0fnu
                     : format == scale_format::nvfp4 ? dtype::float8_e4m3fn
                                                     : dtype::float32;
  const tiling tiles = rw::tiles_of(format_, rows_, columns_);
  return {name_of(type), rw::scales_down(tiles),
          format == scale_format::none ? 0 : rw::scales_across(tiles),
          format_.scheme.scale_bytes(tiles.scale_count())};
}

float layout::quantize(const char* source, dtype from, const stored_matrix& target,
                       std::string_view rule, std::optional<std::string_view> saturation,
                       unsigned threads) const {
  const quantize_options options{own::look_up(rewriter::scale_rule_names, rule, "a scale rule"),
                                 saturation_for(saturation, format_.scheme.element)};
  if (!saturation) own::require_in_range(source, from, rows_ * columns_, format_.scheme, threads);
  return own::quantize(source, from, matrix_of(format_, *this, target), options, threads);
}

void layout::dequantize(const stored_matrix& source, char* target, dtype to,
                        unsigned threads) const {
  own::dequantize(matrix_of(format_, *this, source), target, to, threads);
}

void layout::multiply(const stored_matrix& w, const float* x, float* y, std::size_t batch,
                      std::string_view products, unsigned threads) const {
  const auto kind = own::look_up(own::product_names, products, "a kind of products");
  own::multiply(matrix_of(format_, *this, w), {x, y, batch, kind}, threads);
}

} // namespace fewbits::arrays
