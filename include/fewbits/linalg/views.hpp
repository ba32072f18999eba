// Views of a row-major matrix, as the functions of scaled/ wrote it. They own nothing.
//
// `stride` is the distance between rows in elements, or 0 for `columns`. `scale_stride` is the same
// for the scales. Rows of an MX or NVFP4 matrix are whole blocks.
#pragma once

#include "../scaled/arrays.hpp"
#include "../scaled/runs.hpp"
#include "../scaled/view.hpp"
#include "../types/preconditions.hpp"

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace fewbits {
namespace detail {

/// What the kernels know of a matrix. Scale is void if there are none.
template <class Element, class Scale, bool Packed = false>
struct stored_matrix {
  using element = Element;
  using scale = Scale;
  static constexpr bool is_packed = Packed;
  static constexpr bool is_scaled = !std::is_void_v<Scale>;

  std::conditional_t<Packed, nibbles<Element, const std::uint8_t>, const Element*> elements;
  const Scale* scales;
  std::size_t rows, columns, stride;
  std::size_t block; ///< 0 for a scale per row.
  std::size_t scale_stride = 0;
  float tensor_scale = 1;

  constexpr std::size_t scales_per_row() const noexcept {
    return block == 0 ? 1 : run_count(columns, block);
  }

  /// A row's scales, from one on.
  constexpr const Scale* scales_of(std::size_t row, std::size_t first) const noexcept {
    return scales + row * scale_stride + first;
  }

  constexpr stored_matrix slice(std::size_t first_row, std::size_t row_count) const noexcept {
    stored_matrix part = *this;
    part.elements = elements + first_row * stride;
    if constexpr (is_scaled) part.scales += first_row * scale_stride;
    part.rows = row_count;
    return part;
  }
};

/// What every view has. View is the class that derives from this.
template <class View, class Element, class Scale, bool Packed = false>
class typed_view {
  static_assert(is_integer<Element> || (is_float<Element> && sizeof(Element) <= sizeof(float)),
                "fewbits: a matrix holds a basic_float or float, or std::int8_t");

public:
  [[nodiscard]] FEWBITS_HOST_DEVICE constexpr std::size_t rows() const noexcept {
    return stored_.rows;
  }
  [[nodiscard]] FEWBITS_HOST_DEVICE constexpr std::size_t columns() const noexcept {
    return stored_.columns;
  }

  /// Some of the rows, such as one thread's share. Each gives the same bits as in the whole.
  [[nodiscard]] constexpr View slice(std::size_t first_row, std::size_t row_count) const noexcept {
    FEWBITS_REQUIRE(first_row <= rows() && row_count <= rows() - first_row,
                    "the slice reaches beyond the matrix's last row");
    View part = static_cast<const View&>(*this);
    static_cast<typed_view&>(part).stored_ = stored_.slice(first_row, row_count);
    return part;
  }

  /// The same matrix, with its scheme as a value.
  constexpr operator matrix_view() const noexcept {
    static_assert(stored::is_scaled || !is_integer<Element>,
                  "fewbits: a matrix_view of integers has scales; use a scaled_matrix");
    const stored& m = stored_;
    scheme held = is_integer<Element> ? scheme::int8() : scheme::plain(type_of_elements());
    if constexpr (Packed) held = is_integer<Element> ? scheme::int4() : scheme::mxfp4();
    if constexpr (std::is_same_v<Scale, float8_e4m3fn>) held = scheme::nvfp4();
    if constexpr (std::is_same_v<Scale, float8_e8m0fnu> && !Packed) held = scheme::mx(held.element);
    if constexpr (stored::is_scaled) held = held.per_block(m.block == 0 ? scheme::whole : m.block);
    matrix_view view(held, m.rows, m.columns, nullptr, m.scales);
    if constexpr (Packed) {
      view.elements.data = m.elements.bytes;
      view.elements.first = m.elements.first;
    } else {
      view.elements.data = m.elements;
    }
    view.elements.row_step = m.stride;
    if constexpr (stored::is_scaled) view.scales.row_step = m.scale_stride;
    view.tensor_scale = m.tensor_scale;
    return view;
  }

protected:
  using stored = stored_matrix<Element, Scale, Packed>;

  constexpr explicit typed_view(const stored& m) noexcept : stored_(m) {
    if constexpr (stored::is_scaled && !std::is_same_v<Scale, float>) {
      FEWBITS_REQUIRE(m.columns % m.block == 0,
                      "rows must be whole blocks, of 32 for MX and 16 for NVFP4; pad them");
    }
    if (m.stride == 0) stored_.stride = m.columns;
    if (std::is_same_v<Scale, float> && m.block >= m.columns) stored_.block = 0;
    if (m.scale_stride == 0) stored_.scale_stride = stored_.scales_per_row();
  }

private:
  static constexpr dtype type_of_elements() noexcept {
    return dtype_of<std::conditional_t<is_integer<Element>, float, Element>>;
  }

  FEWBITS_HOST_DEVICE friend constexpr const stored& stored_in(const typed_view& view) noexcept {
    return view.stored_;
  }

  stored stored_;
};

} // namespace detail

namespace linalg {

/// Values with no scales. Those of std::int8_t multiply only integers.
template <class T>
struct matrix : detail::typed_view<matrix<T>, T, void> {
  constexpr matrix(const T* values, std::size_t height, std::size_t width,
                   std::size_t stride = 0) noexcept
      : matrix::typed_view({values, nullptr, height, width, stride, 0}) {}
};

/// What `quantize` wrote with a scale per row or, unless `block` is 0, with
/// `grouping::per_block(rows, columns, 1, block)`.
template <class T>
struct scaled_matrix : detail::typed_view<scaled_matrix<T>, T, float> {
  constexpr scaled_matrix(const T* values, const float* scales, std::size_t height,
                          std::size_t width, std::size_t block = 0, std::size_t stride = 0,
                          std::size_t scale_stride = 0) noexcept
      : scaled_matrix::typed_view({values, scales, height, width, stride, block, scale_stride}) {}
};

/// What `quantize_int4` wrote, with the same groupings.
struct int4_matrix : detail::typed_view<int4_matrix, detail::int4_code, float, true> {
  constexpr int4_matrix(const std::uint8_t* packed, const float* scales, std::size_t height,
                        std::size_t width, std::size_t block, std::size_t stride = 0,
                        std::size_t scale_stride = 0) noexcept
      : typed_view({{packed}, scales, height, width, stride, block, scale_stride}) {}
};

/// What `quantize_mx` wrote.
template <class T>
struct mx_matrix : detail::typed_view<mx_matrix<T>, T, float8_e8m0fnu> {
  constexpr mx_matrix(const T* elements, const float8_e8m0fnu* scales, std::size_t height,
                      std::size_t width, std::size_t stride = 0,
                      std::size_t scale_stride = 0) noexcept
      : mx_matrix::typed_view(
            {elements, scales, height, width, stride, mx_block_size, scale_stride}) {}
};

/// What `quantize_mxfp4` wrote.
struct mxfp4_matrix : detail::typed_view<mxfp4_matrix, float4_e2m1fn, float8_e8m0fnu, true> {
  constexpr mxfp4_matrix(const std::uint8_t* packed, const float8_e8m0fnu* scales,
                         std::size_t height, std::size_t width, std::size_t stride = 0,
                         std::size_t scale_stride = 0) noexcept
      : typed_view({{packed}, scales, height, width, stride, mx_block_size, scale_stride}) {}
};

/// What `quantize_nvfp4` wrote and returned.
struct nvfp4_matrix : detail::typed_view<nvfp4_matrix, float4_e2m1fn, float8_e4m3fn, true> {
  constexpr nvfp4_matrix(const std::uint8_t* packed, const float8_e4m3fn* scales,
                         std::size_t height, std::size_t width, float tensor_scale,
                         std::size_t stride = 0, std::size_t scale_stride = 0) noexcept
      : typed_view({{packed},
                    scales,
                    height,
                    width,
                    stride,
                    nvfp4_block_size,
                    scale_stride,
                    tensor_scale}) {}
};

} // namespace linalg
} // namespace fewbits
