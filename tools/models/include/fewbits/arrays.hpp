// Arrays in memory, whose types and schemes are named at run time: casting, quantising and
// multiplying them, on several threads. Link fewbits::arrays.
//
// A word that is not known is thrown as `rewriter::error`. `threads` is as in `work_options`.
#pragma once

#include <fewbits/bulk/dtype.hpp>
#include <fewbits/models/error.hpp>
#include <fewbits/scaled/view.hpp>
#include <fewbits/types/cast.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

namespace fewbits::arrays {

/// The values of `dtype` count up from 0 to just below this.
constexpr std::size_t type_count = std::size(fewbits::detail::dtypes);

dtype type_for(std::string_view word);

/// Nothing for "stochastic".
std::optional<rounding> rounding_for(std::string_view word);

/// With no word, an infinity stays wherever the type has one.
saturation saturation_for(std::optional<std::string_view> word, dtype to);

constexpr std::size_t highest_rank = 64;

struct array_shape {
  std::size_t rank = 0;
  std::array<std::size_t, highest_rank> extents;

  [[nodiscard]] std::size_t element_count() const {
    std::size_t count = 1;
    for (std::size_t axis = 0; axis < rank; ++axis) count *= extents[axis];
    return count;
  }
};

template <class Byte>
struct strided_values {
  Byte* first;
  dtype type;
  std::array<std::ptrdiff_t, highest_rank> strides; ///< In elements.

  [[nodiscard]] Byte* at(std::size_t axis, std::size_t index) const {
    return first + strides[axis] * static_cast<std::ptrdiff_t>(index * size_of(type));
  }
};

/// The arrays must not overlap.
void cast(const strided_values<const char>& source, const strided_values<char>& target,
          const array_shape& shape, saturation overflow, rounding direction, unsigned threads);

/// Gives the bits of `convert_stochastic`, for adjacent elements.
void cast_stochastic(const char* source, dtype from, char* target, dtype to, std::size_t count,
                     saturation overflow, std::uint64_t seed, unsigned threads);

/// Writes a view's values, row-major.
void dequantize(const matrix_view& all, char* target, dtype to, unsigned threads);

/// y = x Wᵀ, for `batch` rows of each. `products` is "exact" or "int8".
void multiply(const matrix_view& all, const float* x, float* y, std::size_t batch,
              std::string_view products, unsigned threads);

/// One of the arrays that hold a quantised matrix.
struct stored_array {
  const char* type; ///< As NumPy and ml_dtypes name it.
  std::size_t rows, columns, bytes;
};

/// The bytes of a quantised matrix, which the caller owns.
struct stored_matrix {
  char* elements;
  char* scales;
  char* zero_points;
  float tensor_scale = 1;
};

/// Rows of floats that a matrix is multiplied by.
struct sample_inputs {
  const float* values = nullptr;
  std::size_t count = 0;
};

/// A scheme and a shape.
class layout {
public:
  /// With no `scale`, a scheme gets its usual groups. Throws `error` if the shape is empty.
  layout(std::string_view name, std::optional<std::string_view> scale, std::size_t rows,
         std::size_t columns);

  explicit layout(const matrix_view& like);

  [[nodiscard]] std::size_t rows() const { return shape_.rows(); }
  [[nodiscard]] std::size_t columns() const { return shape_.columns(); }
  [[nodiscard]] const scheme& held() const { return shape_.held; }
  /// The two words that give it.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string scale() const;
  [[nodiscard]] stored_array elements() const;
  [[nodiscard]] stored_array scales() const;
  [[nodiscard]] stored_array zero_points() const;

  /// Fills `target` from row-major values, and returns its tensor scale. With no `saturation`, it
  /// throws `error` unless the scheme holds every value, apart from rounding. With `inputs`, it
  /// rounds so that the products with those change least.
  [[nodiscard]] float quantize(const char* source, dtype from, const stored_matrix& target,
                               std::optional<std::string_view> rule,
                               std::optional<std::string_view> saturation, unsigned threads,
                               sample_inputs inputs = {}) const;

  /// For a view of this scheme and shape: whether its planes lie as these arrays do.
  [[nodiscard]] bool is_layout_of(const matrix_view& other) const;

  /// Fills `target` from such a view, if they do not.
  void copy(const matrix_view& source, const stored_matrix& target) const;

  [[nodiscard]] writable_matrix_view view_of(const stored_matrix& bytes) const;

private:
  [[nodiscard]] stored_array integers_or_floats(std::size_t height, std::size_t width) const;

  writable_matrix_view shape_; // with no data
};

} // namespace fewbits::arrays
