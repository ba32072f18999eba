// Feeds libFuzzer's inputs to the reader. docs/architecture.md says how to run it.
#include "../../tools/models/files/temporary.hpp"
#include "exercise.hpp"

#include <cstddef>
#include <cstdint>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto folder = fewbits::rewriter::detail::temporary_folder();
  exercise({reinterpret_cast<const char*>(data), size}, folder.path());
  return 0;
}
