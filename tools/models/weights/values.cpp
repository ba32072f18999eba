// Reads floats in another type or order, and compares or surveys them. The kernels for that have
// internal linkage, so they are called from here alone, and are compiled once.
#include "matrix_values.hpp"
#include "range.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <vector>

namespace fewbits::rewriter::detail {

payload converted_payload(const typed_payload& typed, dtype to) {
  const payload& source = typed.bytes;
  const dtype from = typed.type;
  if (from == to) return source;
  const auto read = [source, from, to](std::uint64_t offset, std::size_t size, char* target) {
    const std::size_t count = size / size_of(to);
    const scratch<char> stored(count * size_of(from));
    source.read(offset / size_of(to) * size_of(from), count * size_of(from), stored.data());
    fewbits::convert(stored.data(), from, target, to, count);
  };
  return {source.size / size_of(from) * size_of(to), read};
}

void read_part(const matrix_values& from, std::size_t number, const rectangle& part, char* target,
               dtype to) {
  from.for_each_batch(number, part, {}, [&](const batch& next) {
    const rectangle& at = next.where;
    for (std::size_t row = 0; row < at.rows; ++row) {
      const std::size_t place = (at.first_row + row - part.first_row) * part.columns +
                                (at.first_column - part.first_column);
      fewbits::convert(next.values + row * at.columns * size_of(next.type), next.type,
                       target + place * size_of(to), to, at.columns);
    }
  });
}

payload row_major_payload(const matrix_values& from) {
  if (!from.is_transposed) return from.stored.bytes;
  const std::size_t width = size_of(from.stored.type);
  const auto read = [from, width](std::uint64_t offset, std::size_t size, char* target) {
    for_each_rectangle(offset / width, size / width, {from.rows, from.columns},
                       [&](std::size_t number, const rectangle& part) {
                         read_part(from, number, part, target, from.stored.type);
                         target += part.rows * part.columns * width;
                       });
  };
  const extent piece = from.piece_of({});
  return {from.stored.bytes.size, read, piece.rows * piece.columns * width};
}

bool are_equal(const matrix_values& a, const matrix_values& b, const work_options& work) {
  const std::size_t step = std::max<std::size_t>(payload::usual_grain / a.columns, 1);
  std::atomic<bool> differs = false;
  for_each_piece({{a.rows * a.columns, step * a.columns}}, "comparing", work, [&](piece part) {
    if (differs) return;
    const rectangle rows{part.offset / a.columns, part.size / a.columns, 0, a.columns};
    const std::size_t size = part.size * sizeof(float);
    const scratch<char> first(size), second(size);
    read_part(a, 0, rows, first.data(), dtype::float32);
    read_part(b, 0, rows, second.data(), dtype::float32);
    if (std::memcmp(first.data(), second.data(), size) != 0) differs = true;
  });
  return !differs;
}

std::vector<value_range> find_ranges(const std::vector<typed_payload>& tensors,
                                     const work_options& work) {
  std::vector<stream_extent> extents;
  extents.reserve(tensors.size());
  for (const typed_payload& tensor : tensors) extents.push_back(tensor.bytes.extent());
  std::vector<value_range> ranges(tensors.size());
  std::mutex mutex;
  for_each_piece(extents, "measuring", work, [&](const piece& part) {
    const typed_payload& tensor = tensors[part.stream];
    const std::size_t count = part.size / size_of(tensor.type);
    const scratch<char> stored(part.size);
    const scratch<double> values(count);
    tensor.bytes.read(part.offset, part.size, stored.data());
    fewbits::convert(stored.data(), tensor.type, values.data(), dtype::float64, count);
    value_range range;
    constexpr int bias = 1023;
    std::array<std::uint32_t, 2 * (bias + 1)> by_biased_exponent{};
    std::for_each_n(values.data(), count, [&](double value) {
      range.lowest = std::min(range.lowest, value);
      range.highest = std::max(range.highest, value);
      std::uint64_t bits = 0;
      std::memcpy(&bits, &value, sizeof bits);
      by_biased_exponent[bits << 1U >> 53U] += value != 0; // drops the sign and the mantissa
    });
    const std::scoped_lock lock(mutex);
    value_range& whole = ranges[part.stream];
    // Adding zero turns -0 into 0, which would otherwise depend on the order of the pieces.
    whole.lowest = std::min(whole.lowest, range.lowest) + 0.0;
    whole.highest = std::max(whole.highest, range.highest) + 0.0;
    // The last exponent is that of infinity and NaN.
    for (std::size_t biased = 0; biased + 1 < by_biased_exponent.size(); ++biased) {
      const std::uint32_t found = by_biased_exponent[biased];
      if (found != 0) whole.by_exponent[static_cast<int>(biased) - bias] += found;
    }
  });
  return ranges;
}

} // namespace fewbits::rewriter::detail
