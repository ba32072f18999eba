// Loads and saves models.
#include "../../support/hidden.hpp"
#include "load.hpp"
#include "save.hpp"

#include <cstdint>

namespace fewbits::rewriter {

template class detail::hidden<detail::payload_store>;

std::uint64_t model::file_bytes() const {
  std::uint64_t total = 0;
  for (const auto& file : origin->files) total += file->size();
  return total;
}

} // namespace fewbits::rewriter
