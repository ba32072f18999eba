// One program, two source files with different -m flags. If this file ran the other's code, it
// would die of an illegal instruction on a CPU without AVX-512.
#include "../support/kernels.hpp"
#include "mixed_flags.hpp"

using namespace test;

TEST_CASE("each source file runs its own kernels, under one shared choice", "[bulk]") {
  const bool wide_file_can_run = use_isa(isa::avx512);
  for_each_kernel([&] {
    std::vector<float> values(100, 1.01F);
    values[0] = 4;
    std::vector<float> copy = values, expected(100, 0.25F);
    expected[0] = 1;

    round_trip(values.data(), values.size());
    CHECK(values == expected);
    if (wide_file_can_run) {
      round_trip_in_wide_file(copy.data(), copy.size());
      CHECK(copy == expected);
      CHECK(isa_seen_by_wide_file() == active_isa());
    }
  });
}
