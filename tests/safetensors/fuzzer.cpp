// Feeds libFuzzer's inputs to the reader. To start from the random test's files:
//
//     cmake --preset default -B build/fuzz -DCMAKE_CXX_COMPILER=clang++
//     cmake --build build/fuzz --target fuzz_safetensors
//     mkdir build/seeds && FEWBITS_SEEDS=build/seeds build/tests/safetensors/test_safetensors
//     build/fuzz/tests/safetensors/fuzz_safetensors -max_total_time=600 build/seeds
#include "../../tools/models/files/temporary.hpp"
#include "exercise.hpp"

#include <cstddef>
#include <cstdint>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto folder = fewbits::rewriter::detail::temporary_folder();
  exercise({reinterpret_cast<const char*>(data), size}, folder.path());
  return 0;
}
