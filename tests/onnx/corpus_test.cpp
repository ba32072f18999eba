// Replays the fuzzer's corpus. A file's name starts with what must become of it.
#include "fuzz/exercise.hpp"

#include <catch2/catch_test_macros.hpp>

#include <fstream>
#include <iterator>
#include <string>

namespace fewbits::test {

TEST_CASE("each file of the corpus is converted or refused, as its name says") {
  const scratch_folder folder;
  int count = 0;
  for (const auto& entry : fs::directory_iterator(FEWBITS_CORPUS)) {
    const std::string name = entry.path().filename().string();
    CAPTURE(name);
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    CHECK(exercise(bytes, folder) == (name.rfind("converted-", 0) == 0));
    ++count;
  }
  CHECK(count > 0);
}

} // namespace fewbits::test
