// The ceiling: loops that read and write the same bytes as a conversion, with no arithmetic.
#include "cases.hpp"

#include <cstdint>

namespace bench {
namespace {

template <class From, class To>
void move(const From* __restrict source, To* __restrict target, std::size_t count) {
  for (std::size_t i = 0; i != count; ++i) target[i] = static_cast<To>(source[i]);
}

} // namespace

void add_move_only() {
  using std::uint16_t, std::uint32_t, std::uint8_t;
  for (const type half : {type::f16, type::bf16}) {
    add(type::f32, half, "move-only", move<uint32_t, uint16_t>);
    add(half, type::f32, "move-only", move<uint16_t, uint32_t>);
    add(half, type::e4m3fn, "move-only", move<uint16_t, uint8_t>);
  }
  for (const type byte : {type::e4m3fn, type::e5m2}) {
    add(type::f32, byte, "move-only", move<uint32_t, uint8_t>);
    add(byte, type::f32, "move-only", move<uint8_t, uint32_t>);
  }
}

} // namespace bench
