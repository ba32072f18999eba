// Built for AVX-512 and linked first, so that the linker meets this file's copy of anything that
// the two files share. See mixed_flags_test.cpp.
#include "mixed_flags.hpp"

fewbits::isa isa_seen_by_wide_file() { return fewbits::active_isa(); }

void round_trip_in_wide_file(float* values, std::size_t count) { round_trip(values, count); }
