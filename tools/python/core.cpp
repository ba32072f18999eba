// fewbits._core: the functions of weights/arrays/, for Python.
//
// NumPy cannot hand over the types of ml_dtypes, so an array comes as integers of the same size,
// with its type's position in `types` beside it.
#include "../models/support/globs.hpp"
#include "../models/weights/arrays/cast.hpp"
#include "../models/weights/arrays/names.hpp"
#include "../models/weights/arrays/product.hpp"
#include "../models/weights/arrays/range.hpp"
#include <fewbits/version.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>

namespace {

namespace nb = nanobind;
namespace rw = fewbits::rewriter::detail;
namespace arrays = rw::arrays;
using fewbits::dtype;

template <class... Demands>
using array = nb::ndarray<nb::device::cpu, Demands...>;
using bytes = array<const std::uint8_t, nb::c_contig>;
using word = std::string_view;
using without_gil = nb::call_guard<nb::gil_scoped_release>;

void require(bool holds, const char* problem) {
  if (!holds) throw nb::value_error(problem);
}

template <class Array>
dtype type_of(const Array& values, std::size_t position) {
  const auto type = static_cast<dtype>(std::min(position, arrays::type_count - 1));
  require(position < arrays::type_count && values.itemsize() == size_of(type),
          "the array's elements do not have the size of their type");
  return type;
}

template <class Byte, class Array>
arrays::strided_values<Byte> values_in(const Array& values, std::size_t position) {
  arrays::strided_values<Byte> found;
  found.first = static_cast<Byte*>(values.data());
  found.type = type_of(values, position);
  std::copy_n(values.stride_ptr(), values.ndim(), found.strides.begin());
  return found;
}

fewbits::saturation saturation_for(std::optional<word> name, dtype to) {
  if (!name) return arrays::usual_saturation(to);
  return arrays::look_up(rw::saturation_names, *name, "a saturation");
}

void cast(const array<nb::ro>& source, std::size_t from, const array<>& target, std::size_t to,
          std::optional<word> saturation, word rounding, unsigned threads) {
  arrays::array_shape shape;
  shape.rank = source.ndim();
  require(shape.rank <= arrays::highest_rank && shape.rank == target.ndim() &&
              std::equal(source.shape_ptr(), source.shape_ptr() + shape.rank, target.shape_ptr()),
          "the arrays differ in shape");
  std::copy_n(source.shape_ptr(), shape.rank, shape.extents.begin());
  const auto direction = arrays::look_up(arrays::rounding_names, rounding, "a rounding");
  if (!direction) throw nb::value_error("stochastic rounding needs a seed");
  arrays::cast(values_in<const char>(source, from), values_in<char>(target, to), shape,
               saturation_for(saturation, type_of(target, to)), *direction, threads);
}

void cast_stochastic(const array<nb::ro, nb::c_contig>& source, std::size_t from,
                     const array<nb::c_contig>& target, std::size_t to,
                     std::optional<word> saturation, std::uint64_t seed, unsigned threads) {
  require(source.size() == target.size(), "the arrays differ in size");
  arrays::cast_stochastic(static_cast<const char*>(source.data()), type_of(source, from),
                          static_cast<char*>(target.data()), type_of(target, to), source.size(),
                          saturation_for(saturation, type_of(target, to)), seed, threads);
}

/// A format and a shape. Python owns the elements and the scales, and lends them to each call.
class layout {
public:
  layout(word scheme, std::optional<word> scale, std::size_t rows, std::size_t columns)
      : matrix_{arrays::format_for(scheme, scale), rows, columns} {
    require_fit(matrix_);
  }

  [[nodiscard]] std::string scale() const {
    const auto& format = matrix_.format;
    const bool is_block = format.scale == fewbits::rewriter::scaling::block;
    return rw::text(rw::scaling_name(format.scale),
                    is_block ? rw::text(":", format.block_size) : "");
  }

  /// The name of the elements' type, and how many a row has.
  [[nodiscard]] nb::tuple elements() const {
    const fewbits::scheme& held = matrix_.held();
    if (held.bits == 4) return nb::make_tuple("uint8", matrix_.row_bytes());
    return nb::make_tuple(held.is_integer ? "int8" : name_of(held.element), matrix_.columns);
  }

  /// The name of the scales' type, and how many there are down and across.
  [[nodiscard]] nb::tuple scales() const {
    using fewbits::scale_format;
    const scale_format format = matrix_.held().scales;
    const dtype type = format == scale_format::mx      ? dtype::float8_e8m0fnu
                       : format == scale_format::nvfp4 ? dtype::float8_e4m3fn
                                                       : dtype::float32;
    return nb::make_tuple(name_of(type), rw::scales_down(matrix_.tiles()),
                          format == scale_format::none ? 0 : rw::scales_across(matrix_.tiles()));
  }

  [[nodiscard]] float quantize(const bytes& elements, const bytes& scales,
                               const array<nb::ro, nb::c_contig>& source, std::size_t from,
                               word rule, std::optional<word> saturation, unsigned threads) const {
    require(source.size() == matrix_.rows * matrix_.columns, "the array has another size");
    const fewbits::quantize_options options{
        arrays::look_up(rw::scale_rule_names, rule, "a scale rule"),
        saturation_for(saturation, matrix_.held().element)};
    const auto* const values = static_cast<const char*>(source.data());
    const dtype type = type_of(source, from);
    if (!saturation) arrays::require_in_range(values, type, source.size(), matrix_.held(), threads);
    return arrays::quantize(values, type, over(elements, scales, 1), options, threads);
  }

  void dequantize(const bytes& elements, const bytes& scales, float tensor_scale,
                  const array<nb::c_contig>& target, std::size_t to, unsigned threads) const {
    require(target.size() == matrix_.rows * matrix_.columns, "the array has another size");
    arrays::dequantize(over(elements, scales, tensor_scale), static_cast<char*>(target.data()),
                       type_of(target, to), threads);
  }

  void multiply(const bytes& elements, const bytes& scales, float tensor_scale,
                const array<const float, nb::ndim<2>, nb::c_contig>& x,
                const array<float, nb::c_contig>& y, word products, unsigned threads) const {
    require(x.shape(1) == matrix_.columns && y.size() == x.shape(0) * matrix_.rows,
            "the vectors do not suit the matrix");
    const auto kind = arrays::look_up(arrays::product_names, products, "a kind of products");
    arrays::multiply(over(elements, scales, tensor_scale), {x.data(), y.data(), x.shape(0), kind},
                     threads);
  }

private:
  /// Only `quantize` writes through the result, and only to arrays that were made for it.
  [[nodiscard]] arrays::quantized_matrix over(const bytes& elements, const bytes& scales,
                                              float tensor_scale) const {
    require(elements.size() == matrix_.rows * matrix_.row_bytes() &&
                scales.size() == matrix_.held().scale_bytes(matrix_.tiles().scale_count()),
            "the elements or the scales do not have the size that the scheme and the shape need");
    const auto first_of = [](const bytes& lent) {
      return reinterpret_cast<char*>(const_cast<std::uint8_t*>(lent.data()));
    };
    return {matrix_.format,     matrix_.rows,     matrix_.columns,
            first_of(elements), first_of(scales), tensor_scale};
  }

  arrays::quantized_matrix matrix_;
};

} // namespace

NB_MODULE(_core, module) {
  rw::name_control = [](rw::control which) {
    return which == rw::control::blocks_of_32 ? "block:32" : rw::name_in_library(which);
  };
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const fewbits::rewriter::error& misuse) {
      PyErr_SetString(PyExc_ValueError, misuse.what());
    }
  });

  module.attr("version") = FEWBITS_VERSION;
  nb::list types;
  for (const auto& type : fewbits::detail::dtypes) types.append(type.name);
  module.attr("types") = types;
  module.def("type_for", [](word name) { return name_of(arrays::type_for(name)); });
  module.def("glob_for", [](word name) { return rw::glob_for(name); });
  module.def("cast", cast, without_gil());
  module.def("cast_stochastic", cast_stochastic, without_gil());
  nb::class_<layout>(module, "Layout")
      .def(nb::init<word, std::optional<word>, std::size_t, std::size_t>())
      .def_prop_ro("scale", &layout::scale)
      .def_prop_ro("elements", &layout::elements)
      .def_prop_ro("scales", &layout::scales)
      .def("quantize", &layout::quantize, without_gil())
      .def("dequantize", &layout::dequantize, without_gil())
      .def("multiply", &layout::multiply, without_gil());
}
