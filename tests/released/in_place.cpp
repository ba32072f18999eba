// A weight buffer shrunk where it lies, and widened again.
#include <fewbits/fewbits.hpp>

#include <cstddef>
#include <iostream>
#include <vector>

int main() {
  using fewbits::bfloat16;
  std::vector<float> buffer(1000, 3.14159F);
  const std::size_t count = buffer.size();

  // The floats are gone after this, and the second half of the buffer is free.
  const bfloat16* small = fewbits::convert_in_place<bfloat16>(buffer.data(), count);
  std::cout << float(small[count - 1]) << '\n'; // 3.14062

  const std::size_t capacity = count * sizeof(float);
  const float* wide = fewbits::widen_in_place<float, bfloat16>(buffer.data(), capacity, count);
  std::cout << wide[count - 1] << '\n'; // 3.14062
}
