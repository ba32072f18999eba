// Arrays whose type is known only at run time, for the encoder and the decoder: see arrays.hpp.
// They go through float a chunk at a time, which gives the same bits as the typed kernels.
#pragma once

#include "../bulk/dynamic.hpp"
#include "arrays.hpp"
#include "magnitudes.hpp"
#include "scheme.hpp"

#include <cstddef>
#include <cstdint>

namespace fewbits::detail {

/// Values of any dtype. Void is void, or const void.
template <class Void>
struct any_values {
  Void* data;
  dtype type;

  any_values operator+(std::size_t count) const noexcept {
    using byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
    return {static_cast<byte*>(data) + count * size_of(type), type};
  }
};

/// The elements of any scheme. Byte is std::uint8_t, or that with const.
template <class Byte>
struct any_elements {
  Byte* bytes;
  const scheme* held;
  saturation overflow = saturation::finite;
  std::size_t first = 0;

  any_elements operator+(std::size_t count) const noexcept {
    return {bytes, held, overflow, first + count};
  }

  Byte* unpacked() const noexcept { return bytes + held->element_bytes(first); }

  template <class Element>
  nibbles<Element, Byte> packed() const noexcept {
    return {bytes, first};
  }
};

template <class Void>
FEWBITS_INLINE address_range addresses_of(any_values<Void> array, std::size_t count) noexcept {
  return addresses_of(static_cast<const char*>(array.data), count * size_of(array.type));
}

template <class Byte>
FEWBITS_INLINE address_range addresses_of(any_elements<Byte> array, std::size_t count) noexcept {
  if (array.held->bits == 4) return addresses_of(array.template packed<int4_code>(), count);
  return addresses_of(array.unpacked(), array.held->element_bytes(count));
}

/// A double beyond float's range becomes the largest float.
template <class Void>
FEWBITS_INLINE std::uint32_t bits_at(any_values<Void> source, std::size_t index) noexcept {
  switch (source.type) {
  case dtype::float32: return load<std::uint32_t>(source.data, index);
  case dtype::float16: return bits_at(static_cast<const float16*>(source.data), index);
  case dtype::bfloat16: return bits_at(static_cast<const bfloat16*>(source.data), index);
  default:
    const layout& from = layout_of(source.type);
    const auto code = load_code<std::uint64_t>(source.data, index, from);
    return static_cast<std::uint32_t>(transcode(code, from, binary32(), {saturation::keep_inf}));
  }
}

/// Calls visit(first, length, floats) for each chunk.
template <class Void, class Visit>
static void for_each_widened(any_values<Void> source, std::size_t count, Visit visit) noexcept {
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    const void* values = (source + first).data;
    alignas(64) float widened[chunk_size];
    if (source.type != dtype::float32) {
      fewbits::convert(values, source.type, widened, dtype::float32, length, saturation::keep_inf);
      values = widened;
    }
    visit(first, length, static_cast<const float*>(values));
  });
}

template <non_finite NonFinite, class Void, class Runs>
static void scan_magnitudes(any_values<Void> source, std::size_t count, float* largest,
                            Runs runs) noexcept {
  for_each_widened(source, count, [&](std::size_t first, std::size_t length, const float* values) {
    scan_magnitudes<NonFinite>(values, length, largest + runs.run_of(first), runs);
  });
}

static constexpr grid grid_of(const scheme& held) noexcept {
  return held.is_integer ? integer_grid(held.bits) : grid_of(layout_of(held.element));
}

template <class Byte>
static grid grid_in(any_elements<Byte> target) noexcept {
  return grid_of(*target.held);
}

template <class Byte>
static void clear(any_elements<Byte> target, std::size_t count) noexcept {
  if (target.held->bits == 4) return clear(target.template packed<int4_code>(), count);
  clear(target.unpacked(), target.held->element_bytes(count));
}

/// The target says how it saturates, so S plays no part.
template <scaling_op Op, saturation S, class Void, class Byte, class Runs>
static void apply_scales(any_values<Void> source, any_elements<Byte> target, std::size_t count,
                         const float* scales, Runs runs) noexcept {
  const scheme& to = *target.held;
  for_each_widened(source, count, [&](std::size_t first, std::size_t length, const float* values) {
    const any_elements<Byte> part = target + first;
    const auto scale_into = [&](auto result) {
      apply_scales<Op, saturation::none>(values, result, length, scales + runs.run_of(first), runs);
    };
    if constexpr (Op == scaling_op::divide) {
      if (to.is_integer && to.bits == 4) return scale_into(part.template packed<int4_code>());
      if (to.is_integer) return scale_into(reinterpret_cast<std::int8_t*>(part.unpacked()));
    }
    if (to.element == dtype::float8_e4m3fn && target.overflow == saturation::keep_inf) {
      // The commonest floats have a kernel of their own.
      auto* const result = reinterpret_cast<float8_e4m3fn*>(part.unpacked());
      return apply_scales<Op, saturation::keep_inf>(values, result, length,
                                                    scales + runs.run_of(first), runs);
    }
    alignas(64) float scaled[chunk_size];
    float4_e2m1fn loose[chunk_size];
    scale_into(scaled);
    void* const narrow = to.bits == 4 ? static_cast<void*>(loose) : part.unpacked();
    fewbits::convert(scaled, dtype::float32, narrow, to.element, length, target.overflow);
    if (to.bits == 4) put(part.template packed<float4_e2m1fn>(), loose, length);
  });
}

template <scaling_op Op, saturation S, class Byte, class Void, class Runs>
static void apply_scales(any_elements<Byte> source, any_values<Void> target, std::size_t count,
                         const float* scales, Runs runs) noexcept {
  const scheme& from = *source.held;
  for_each_chunk(count, [&](std::size_t first, std::size_t length) {
    const any_elements<Byte> part = source + first;
    void* const result = (target + first).data;
    alignas(64) float restored[chunk_size];
    float* const products = target.type == dtype::float32 ? static_cast<float*>(result) : restored;
    const auto scale = [&](auto elements) {
      apply_scales<Op, S>(elements, products, length, scales + runs.run_of(first), runs);
    };
    if (from.is_integer && from.bits == 4) {
      scale(part.template packed<int4_code>());
    } else if (from.is_integer) {
      scale(reinterpret_cast<const std::int8_t*>(part.unpacked()));
    } else if (from.bits == 4) {
      scale(part.template packed<float4_e2m1fn>());
    } else if (from.element == dtype::float8_e4m3fn) {
      scale(reinterpret_cast<const float8_e4m3fn*>(part.unpacked()));
    } else {
      for_each_widened(any_values<const void>{part.unpacked(), from.element}, length,
                       [&](std::size_t, std::size_t, const float* values) { scale(values); });
    }
    if (products != result) fewbits::convert(restored, dtype::float32, result, target.type, length);
  });
}

} // namespace fewbits::detail
