// fewbits, built as a user would build it: plain -O2.
#include "product.hpp"

#include <fewbits/fewbits.hpp>

#include <cstdint>
#include <memory>
#include <vector>

namespace bench {
namespace {

using namespace fewbits;

using lines = std::shared_ptr<std::vector<cache_line>>;

template <class View>
auto exact_product(const View& view, const lines& memory, std::size_t batch) {
  return [=, keep = memory](const float* x, float* y) { linalg::matmul(view, x, y, batch); };
}

template <class View>
auto rounded_product(const View& view, const lines& memory, std::size_t batch, mode how) {
  constexpr linalg::products rounded = linalg::products::int8;
  const std::size_t room = linalg::workspace_bytes<rounded>(view, batch);
  return [=, keep = memory, workspace = std::vector<char>(room)](const float* x, float* y) mutable {
    linalg::product_options options;
    if (how == mode::rounded) options.workspace = workspace.data();
    linalg::matmul<rounded>(view, x, y, batch, options);
  };
}

product in_blocks(const problem& p, mode how, const scheme& held) {
  const lines memory = std::make_shared<std::vector<cache_line>>(encoded_blocks(held.name, p));
  const matrix_view view(held, p.rows, p.columns, memory->data());
  if (how == mode::exact) return {exact_product(view, memory, p.batch), view.element_bytes()};
  return {rounded_product(view, memory, p.batch, how), view.element_bytes()};
}

/// `view_of(elements, scales, tensor_scale)` gives the view.
template <class Element, class Scale, class ViewOf>
product prepare(const problem& p, mode how, const scheme& held, std::size_t block, ViewOf view_of) {
  const grouping groups = block != 0 ? grouping::per_block(p.rows, p.columns, 1, block)
                                     : grouping::per_channel(1, p.rows, p.columns);
  const std::size_t element_bytes = held.element_bytes(groups.element_count());
  const std::size_t bytes = element_bytes + held.scale_bytes(groups.scale_count());
  const auto memory = std::make_shared<std::vector<cache_line>>(bytes / 64 + 2);
  void* const elements = memory->data();
  void* const scales = memory->data() + element_bytes / 64 + 1;
  quantize_options scaling;
  scaling.tensor_scale = nvfp4_tensor_scale(max_magnitude(p.weights, groups.element_count()));
  if (!quantize(p.weights, dtype::float32, elements, scales, held, groups, scaling)) return {};

  const auto view = view_of(static_cast<const Element*>(elements),
                            static_cast<const Scale*>(scales), scaling.tensor_scale);
  if (how == mode::exact) return {exact_product(view, memory, p.batch), bytes};
  if constexpr (std::is_integral_v<Element>)
    return {rounded_product(view, memory, p.batch, how), bytes};
  return {};
}

template <class T>
product plain(const problem& p, mode how) {
  return prepare<T, void>(p, how, scheme::plain(dtype_of<T>), 0, [&](auto e, auto, float) {
    return linalg::matrix(e, p.rows, p.columns);
  });
}

template <class T>
product scaled(const problem& p, mode how, const scheme& held, std::size_t block) {
  return prepare<T, float>(p, how, held, block, [&](auto e, auto s, float) {
    return linalg::scaled_matrix(e, s, p.rows, p.columns, block);
  });
}

} // namespace

std::vector<cache_line> encoded_blocks(std::string_view name, const problem& p) {
  const auto held = scheme::parse(name);
  if (!held || !held->has_blocks()) return {};
  std::vector<cache_line> memory(held->element_bytes(p.rows * p.columns) / 64 + 1);
  writable_matrix_view view(*held, p.rows, p.columns, memory.data());
  if (!encode(p.weights, dtype::float32, view)) memory.clear();
  return memory;
}

product fewbits_product(std::string_view name, const problem& p, mode how) {
  using std::uint8_t;
  if (const auto held = scheme::parse(name); held && held->has_blocks())
    return in_blocks(p, how, *held);
  if (name == "float32") return plain<float>(p, how);
  if (name == "float16") return plain<float16>(p, how);
  if (name == "bfloat16") return plain<bfloat16>(p, how);
  if (name == "float8") {
    return scaled<float8_e4m3fn>(p, how, scheme::scaled(dtype::float8_e4m3fn), 0);
  }
  if (name == "int8") return scaled<std::int8_t>(p, how, scheme::int8(), 32);
  if (name == "int4") {
    return prepare<uint8_t, float>(p, how, scheme::int4(), 32, [&](auto e, auto s, float) {
      return linalg::int4_matrix(e, s, p.rows, p.columns, 32);
    });
  }
  if (name == "MXFP8") {
    return prepare<float8_e4m3fn, float8_e8m0fnu>(
        p, how, scheme::mxfp8(), mx_block_size,
        [&](auto e, auto s, float) { return linalg::mx_matrix(e, s, p.rows, p.columns); });
  }
  if (name == "MXFP4") {
    return prepare<uint8_t, float8_e8m0fnu>(
        p, how, scheme::mxfp4(), mx_block_size,
        [&](auto e, auto s, float) { return linalg::mxfp4_matrix(e, s, p.rows, p.columns); });
  }
  return prepare<uint8_t, float8_e4m3fn>(
      p, how, scheme::nvfp4(), nvfp4_block_size,
      [&](auto e, auto s, float t) { return linalg::nvfp4_matrix(e, s, p.rows, p.columns, t); });
}

} // namespace bench
