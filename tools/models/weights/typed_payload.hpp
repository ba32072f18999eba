// A payload of floating-point numbers.
#pragma once

#include "../files/payload.hpp"

#include <fewbits/bulk.hpp>

#include <cstddef>
#include <cstdint>

namespace fewbits::rewriter::detail {

struct typed_payload {
  payload bytes;
  dtype type;
};

/// The values of a payload in another floating-point type.
inline payload converted_payload(const typed_payload& typed, dtype to) {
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

} // namespace fewbits::rewriter::detail
