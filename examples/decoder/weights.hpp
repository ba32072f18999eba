// A checkpoint's matrix, held in any scheme and multiplied as it is.
#pragma once

#include <fewbits/fewbits.hpp>
#include <fewbits/safetensors.hpp>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

class weights {
public:
  weights(const fewbits::safetensors::checkpoint& model, const std::string& name,
          const fewbits::scheme& held, std::size_t rows, std::size_t columns)
      : held_(held), rows_(rows), columns_(columns) {
    using namespace fewbits;
    const std::size_t block = held == scheme::int4() ? int4_block : held.block;
    const std::vector<std::int64_t> shape{std::int64_t(rows), std::int64_t(columns)};
    if (model.at(name).shape != shape) throw std::runtime_error(name + " does not suit the config");
    if (block != 0 && columns % block != 0) throw std::runtime_error(name + " is not whole blocks");

    const std::vector<float> values = model.read<float>(name);
    const grouping groups = block != 0 ? grouping::per_block(rows, columns, 1, block)
                                       : grouping::per_channel(1, rows, columns);
    elements_.resize(held.element_bytes(values.size()));
    scales_.resize(held.scale_bytes(groups.scale_count()));
    tensor_scale_ = nvfp4_tensor_scale(max_magnitude(values.data(), values.size()));
    if (!quantize(values.data(), dtype::float32, elements_.data(), scales_.data(), held, groups,
                  {scale_rule::least_error, saturation::finite, tensor_scale_})) {
      throw std::logic_error("the grouping does not suit the scheme");
    }
  }

  [[nodiscard]] std::size_t bytes() const { return elements_.size() + scales_.size(); }

  /// Integers and 4-bit floats are fastest if x may be rounded to 8 bits.
  [[nodiscard]] std::vector<float> operator*(const std::vector<float>& x) const {
    std::vector<float> y(rows_);
    with_view([&](const auto& view) {
      fewbits::linalg::matvec<fewbits::linalg::products::int8>(view, x.data(), y.data());
    });
    return y;
  }

private:
  static constexpr std::size_t int4_block = 32;

  template <class T>
  static const T* as(const std::vector<std::uint8_t>& bytes) {
    return reinterpret_cast<const T*>(bytes.data());
  }

  /// The scheme is known only now, and each has a view of its own type.
  template <class Use>
  void with_view(const Use& use) const {
    using namespace fewbits;
    using namespace linalg;
    const auto* const floats = as<float>(scales_);
    const auto* const powers = as<float8_e8m0fnu>(scales_);
    const auto* const bytes = elements_.data();
    if (held_ == scheme::plain(dtype::float32)) {
      use(matrix(as<float>(elements_), rows_, columns_));
    } else if (held_ == scheme::plain(dtype::float16)) {
      use(matrix(as<float16>(elements_), rows_, columns_));
    } else if (held_ == scheme::plain(dtype::bfloat16)) {
      use(matrix(as<bfloat16>(elements_), rows_, columns_));
    } else if (held_ == scheme::scaled(dtype::float8_e4m3fn)) {
      use(scaled_matrix(as<float8_e4m3fn>(elements_), floats, rows_, columns_));
    } else if (held_ == scheme::int8()) {
      use(scaled_matrix(as<std::int8_t>(elements_), floats, rows_, columns_));
    } else if (held_ == scheme::int4()) {
      use(int4_matrix(bytes, floats, rows_, columns_, int4_block));
    } else if (held_ == scheme::mxfp8()) {
      use(mx_matrix(as<float8_e4m3fn>(elements_), powers, rows_, columns_));
    } else if (held_ == scheme::mxfp4()) {
      use(mxfp4_matrix(bytes, powers, rows_, columns_));
    } else {
      use(nvfp4_matrix(bytes, as<float8_e4m3fn>(scales_), rows_, columns_, tensor_scale_));
    }
  }

  fewbits::scheme held_;
  std::size_t rows_, columns_;
  std::vector<std::uint8_t> elements_, scales_;
  float tensor_scale_;
};
