// The part of fewbits._core that is <fewbits/safetensors.hpp>: a mapped model, and views of it.
#pragma once

#include <fewbits/arrays.hpp>
#include <fewbits/safetensors.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fewbits::python {

namespace nb = nanobind;

/// It does not keep the bytes. Python sees to that.
struct view {
  matrix_view matrix;
};

using lent_bytes = nb::ndarray<nb::numpy, const std::uint8_t, nb::ndim<1>>;

inline std::string name_in(const nb::bytes& name) { return {name.c_str(), name.size()}; }

/// Raises a fault in a model as the package's own error.
template <class Work>
auto about_a_model(const Work& work) {
  try {
    return work();
  } catch (const rewriter::error& failure) {
    const auto text = [](const std::string& words) {
      return nb::bytes(words.data(), words.size()).attr("decode")("utf-8", "replace");
    };
    const nb::module_ reports = nb::module_::import_("fewbits._reports");
    nb::list findings;
    for (const rewriter::finding& found : failure.findings()) {
      nb::object one = reports.attr("Record")();
      one["severity"] = "error";
      one["code"] = found.code;
      one["file"] = text(found.file);
      one["message"] = text(found.message);
      one["advice"] = text(found.advice);
      findings.append(one);
    }
    const nb::object error = reports.attr("Error")(findings);
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }
}

/// The elements, scales and zero points as `Quantized` has them: lent if they lie so, else copied.
inline nb::tuple arrays_of(const nb::handle self) {
  const matrix_view& from = nb::cast<const view&>(self).matrix;
  const arrays::layout layout(from);
  const std::size_t first = layout.elements().bytes, second = layout.scales().bytes,
                    third = layout.zero_points().bytes;
  const auto lend = [&](const void* elements, const void* scales, const void* zeros,
                        nb::handle owner) {
    return nb::make_tuple(lent_bytes(elements, {first}, owner),
                          lent_bytes(second != 0 ? scales : elements, {second}, owner),
                          lent_bytes(third != 0 ? zeros : elements, {third}, owner));
  };
  if (layout.is_layout_of(from))
    return lend(from.elements.data, from.scales.data, from.zero_points.data, self);
  // The scales come first, since they need most alignment.
  nb::bytearray copy("", 0);
  copy.resize(second + first + third);
  char* const bytes = static_cast<char*>(copy.data());
  std::fill_n(bytes, copy.size(), '\0');
  layout.copy(from, {bytes + second, bytes, bytes + second + first});
  return lend(bytes + second, bytes, bytes + second + first, copy);
}

inline void add_checkpoints(nb::module_& module) {
  using safetensors::checkpoint;
  nb::class_<checkpoint>(module, "Checkpoint")
      .def(nb::new_([](const nb::bytes& path) {
        return about_a_model([&] { return checkpoint(name_in(path)); });
      }))
      .def("config", [](const checkpoint& model) { return model.config(); })
      .def("tensors",
           [](const checkpoint& model) {
             nb::list all;
             for (const safetensors::tensor& next : model.tensors()) {
               all.append(nb::make_tuple(nb::bytes(next.name.data(), next.name.size()), next.type,
                                         next.shape, next.bytes, next.format.has_value()));
             }
             return all;
           })
      .def("bytes",
           [](nb::handle self, const nb::bytes& name) {
             const std::string_view all = about_a_model(
                 [&] { return nb::cast<const checkpoint&>(self).bytes(name_in(name)); });
             return lent_bytes(all.data(), {all.size()}, self);
           })
      .def(
          "view",
          [](const checkpoint& model, const nb::bytes& name, std::optional<std::size_t> index) {
            return about_a_model([&] {
              return view{index ? model.view(name_in(name), *index) : model.view(name_in(name))};
            });
          },
          nb::arg(), nb::arg().none(), nb::keep_alive<0, 1>());
}

} // namespace fewbits::python
