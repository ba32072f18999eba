// Maps a file. It is apart because the macros of <sys/mman.h> clash with names in onnx's headers.
#include "file.hpp"

#include <sys/mman.h>

namespace fewbits::rewriter::detail {

const char* input_file::mapped() const {
  const std::scoped_lock lock(mapping_mutex_);
  if (mapping_) return mapping_.get();
  std::optional<descriptor> opened_now;
  const descriptor& file = held_ ? *held_ : opened_now.emplace(path_, O_RDONLY, shown_);
  require_same(file);
  const auto length = static_cast<std::size_t>(size());
  void* const start = ::mmap(nullptr, length, PROT_READ, MAP_SHARED, file.number(), 0);
  if (start == MAP_FAILED) fail_system("map", shown_, errno);
  mapping_.reset(static_cast<char*>(start), [length](char* bytes) { ::munmap(bytes, length); });
  return mapping_.get();
}

} // namespace fewbits::rewriter::detail
