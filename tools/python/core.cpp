// fewbits._core: <fewbits/arrays.hpp>, for Python.
//
// NumPy cannot hand over the types of ml_dtypes, so an array comes as integers of the same size,
// with its type's position in `types` beside it.
#include "checkpoints.hpp"

#include <fewbits/arrays.hpp>
#include <fewbits/models/controls.hpp>
#include <fewbits/models/globs.hpp>
#include <fewbits/version.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

namespace {

namespace nb = nanobind;
namespace rw = fewbits::rewriter;
namespace arrays = fewbits::arrays;
using arrays::layout;
using arrays::saturation_for;
using fewbits::dtype;
using fewbits::python::view;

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

void cast(const array<nb::ro>& source, std::size_t from, const array<>& target, std::size_t to,
          std::optional<word> saturation, word rounding, unsigned threads) {
  arrays::array_shape shape;
  shape.rank = source.ndim();
  require(shape.rank <= arrays::highest_rank && shape.rank == target.ndim() &&
              std::equal(source.shape_ptr(), source.shape_ptr() + shape.rank, target.shape_ptr()),
          "the arrays differ in shape");
  std::copy_n(source.shape_ptr(), shape.rank, shape.extents.begin());
  const auto direction = arrays::rounding_for(rounding);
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

/// The elements, the scales, the zero points and the tensor scale.
using parts = std::tuple<bytes, bytes, bytes, float>;

/// Python owns the arrays, and lends them to each call. Only `quantize` writes through the result,
/// and only to arrays that were made for it.
arrays::stored_matrix borrow(const layout& matrix, const parts& lent) {
  const auto first_of = [](const bytes& given, const arrays::stored_array& needed) {
    require(given.size() == needed.bytes,
            "the elements or the scales do not have the size that the scheme and the shape need");
    return reinterpret_cast<char*>(const_cast<std::uint8_t*>(given.data()));
  };
  const auto& [elements, scales, zero_points, tensor_scale] = lent;
  return {first_of(elements, matrix.elements()), first_of(scales, matrix.scales()),
          first_of(zero_points, matrix.zero_points()), tensor_scale};
}

/// The name of an array's type, and how many items it has down and across.
template <arrays::stored_array (layout::*Part)() const>
nb::tuple described(const layout& matrix) {
  const arrays::stored_array stored = (matrix.*Part)();
  return nb::make_tuple(stored.type, stored.rows, stored.columns);
}

float quantize(const layout& matrix, const parts& target, const array<nb::ro, nb::c_contig>& source,
               std::size_t from, std::optional<word> rule, std::optional<word> saturation,
               unsigned threads, const array<const float, nb::ndim<2>, nb::c_contig>& inputs) {
  require(source.size() == matrix.rows() * matrix.columns(), "the array has another size");
  require(inputs.shape(1) == matrix.columns(), "the inputs do not suit the matrix");
  return matrix.quantize(static_cast<const char*>(source.data()), type_of(source, from),
                         borrow(matrix, target), rule, saturation, threads,
                         {inputs.data(), inputs.shape(0)});
}

void dequantize(const view& source, const array<nb::c_contig>& target, std::size_t to,
                unsigned threads) {
  require(target.size() == source.matrix.rows() * source.matrix.columns(),
          "the array has another size");
  arrays::dequantize(source.matrix, static_cast<char*>(target.data()), type_of(target, to),
                     threads);
}

void multiply(const view& w, const array<const float, nb::ndim<2>, nb::c_contig>& x,
              const array<float, nb::c_contig>& y, word products, unsigned threads) {
  require(x.shape(1) == w.matrix.columns() && y.size() == x.shape(0) * w.matrix.rows(),
          "the vectors do not suit the matrix");
  arrays::multiply(w.matrix, x.data(), y.data(), x.shape(0), products, threads);
}

} // namespace

NB_MODULE(_core, module) {
  rw::set_control_names(
      [](rw::control which) { return which == rw::control::blocks_of_32 ? "block:32" : nullptr; });
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const rw::error& misuse) {
      PyErr_SetString(PyExc_ValueError, misuse.what());
    }
  });

  module.attr("version") = FEWBITS_VERSION;
  nb::list types;
  for (std::size_t at = 0; at < arrays::type_count; ++at)
    types.append(name_of(static_cast<dtype>(at)));
  module.attr("types") = types;
  module.def("type_for", [](word name) { return name_of(arrays::type_for(name)); });
  module.def("glob_for", [](word name) { return rw::glob_for(name); });
  module.def("cast", cast, without_gil());
  module.def("cast_stochastic", cast_stochastic, without_gil());
  nb::class_<layout>(module, "Layout")
      .def(nb::init<word, std::optional<word>, std::size_t, std::size_t>())
      .def_prop_ro("name", &layout::name)
      .def_prop_ro("scale", &layout::scale)
      .def_prop_ro("has_tensor_scale", [](const layout& m) { return m.held().has_tensor_scale; })
      .def_prop_ro("elements", described<&layout::elements>)
      .def_prop_ro("scales", described<&layout::scales>)
      .def_prop_ro("zero_points", described<&layout::zero_points>)
      .def("quantize", quantize, without_gil())
      .def(
          "view",
          [](const layout& m, const parts& lent) { return view{m.view_of(borrow(m, lent))}; },
          nb::keep_alive<0, 2>());
  nb::class_<view>(module, "View")
      .def_prop_ro("layout", [](const view& w) { return layout(w.matrix); })
      .def_prop_ro("tensor_scale",
                   [](const view& w) { return w.matrix.tensor_scale / w.matrix.tensor_divisor; })
      .def("arrays", fewbits::python::arrays_of)
      .def("dequantize", dequantize, without_gil())
      .def("multiply", multiply, without_gil());
  fewbits::python::add_checkpoints(module);
}
