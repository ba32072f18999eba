// Streaming a tensor in pieces gives what scaled/ gives for the whole of it.
#include "../support/samples.hpp"

#include "../../tools/models/weights/scan.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <memory>
#include <string>
#include <vector>

namespace {

using namespace fewbits;
using namespace fewbits::rewriter::detail;
namespace rw = fewbits::rewriter;

std::string read_in_pieces(const payload& source, std::size_t piece_bytes) {
  std::string bytes(source.size, '\0');
  for (std::size_t at = 0; at < bytes.size(); at += piece_bytes) {
    source.read(at, std::min(piece_bytes, bytes.size() - at), &bytes[at]);
  }
  return bytes;
}

template <class T>
void check_overflow_limit() {
  const float limit = overflow_limit(dtype_of<T>);
  const float sides[] = {limit, std::nextafter(limit, HUGE_VALF)};
  CAPTURE(name_of(dtype_of<T>));
  CHECK(cast<T>(sides[0]) == std::numeric_limits<T>::max());
  CHECK(!std::isfinite(float{cast<T>(sides[1])}));
}

} // namespace

TEST_CASE("the stretches of any range give each element its own scale") {
  const grouping groups =
      GENERATE(grouping::per_tensor(9), grouping::per_channel(3, 4, 1),
               grouping::per_channel(3, 4, 2), grouping::per_block(3, 5, 1, 2),
               grouping::per_block(3, 7, 2, 3), grouping::per_block(2, 2, 3, 8));
  const auto scales_by_counting = [](const grouping& g, std::size_t first_scale) {
    std::vector<std::size_t> scales;
    for (std::size_t slab = 0, band = 0; slab < g.outer; ++slab) {
      for (std::size_t row = 0; row < g.extent; ++row) {
        for (std::size_t column = 0; column < g.inner; ++column) {
          scales.push_back(first_scale + (g.block == 0 ? row : band * g.inner + column));
        }
        band += g.block != 0 && ((row + 1) % g.block == 0 || row + 1 == g.extent);
      }
    }
    return scales;
  };
  const std::vector<std::size_t> all = scales_by_counting(groups, 0);
  for (std::size_t first = 0; first < all.size(); ++first) {
    for (std::size_t count = 1; first + count <= all.size(); ++count) {
      std::vector<std::size_t> found;
      int stretches = 0;
      for_each_stretch(groups, first, count,
                       [&](std::size_t at, const grouping& stretch, std::size_t scale) {
                         REQUIRE(at == found.size());
                         for (const std::size_t next : scales_by_counting(stretch, scale)) {
                           found.push_back(next);
                         }
                         ++stretches;
                       });
      REQUIRE(found == std::vector<std::size_t>(all.data() + first, all.data() + first + count));
      REQUIRE(stretches <= 6); // however many blocks there are
    }
  }
}

TEST_CASE("a tensor that is read in pieces has the values and scales of the whole") {
  const integers dims{3, 50, 7};
  const scheme held = GENERATE(scheme::scaled(dtype::float8_e5m2),
                               scheme::scaled(dtype::float8_e4m3), scheme::int8());
  const rw::scaling scale = GENERATE(rw::scaling::tensor, rw::scaling::channel, rw::scaling::block);
  const std::size_t axis = GENERATE(0U, 1U, 2U);
  const rw::weight_format format{held, scale, axis, scale == rw::scaling::block ? 4U : 0U};
  const grouping groups = grouping_of(format, dims);
  const std::vector<float> values = test::uneven_weights(groups.element_count());
  std::string elements(values.size(), '\0');
  std::vector<float> scales(groups.scale_count());
  REQUIRE(quantize(values.data(), dtype::float32, elements.data(), scales.data(), held, groups));

  const auto bytes_of = [](const std::vector<float>& floats) {
    return std::string(reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float));
  };
  const auto recipe = std::make_shared<narrowing>(
      typed_payload{payload_in_memory(bytes_of(values)), dtype::float32}, dims, format,
      saturation::finite);
  CHECK(scan({recipe}, {}).at(0).count == values.size());
  CHECK(read_in_pieces(narrowing::values(recipe), 97) == elements);
  CHECK(read_in_pieces(narrowing::scales(recipe), 5 * sizeof(float)) == bytes_of(scales));
}

TEST_CASE("the overflow limit is the last float that rounds to a finite value") {
  check_overflow_limit<float16>();
  check_overflow_limit<bfloat16>();
  check_overflow_limit<float8_e4m3fn>();
  check_overflow_limit<float8_e4m3fnuz>();
  check_overflow_limit<float8_e5m2>();
  check_overflow_limit<float8_e5m2fnuz>();
}
