// The driver, which works in pieces, gives what scaled/ gives for a whole tensor.
#include "../support/random_views.hpp"
#include "../support/samples.hpp"

#include "../../tools/models/onnx/storage/format.hpp"
#include "../../tools/models/weights/staging.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <memory>
#include <stdexcept>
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
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// The three planes of a stack.
struct planes {
  std::string elements, scales, zero_points;

  explicit planes(const matrix_stack& stack)
      : elements(stack.count * stack.view.element_bytes(), '\0'),
        scales(stack.count * stack.view.scale_bytes(), '\0'),
        zero_points(stack.count * stack.view.zero_point_bytes(), '\0') {}

  writable_matrix_view under(const writable_matrix_view& view) {
    return view.over<void>(elements.data(), scales.data(), zero_points.data());
  }
};

sink into(std::string& bytes) {
  return [&bytes](std::uint64_t offset, std::string_view part) {
    if (offset + part.size() > bytes.size()) throw std::out_of_range("a write beyond the plane");
    part.copy(&bytes[offset], part.size());
  };
}

/// Large enough for several pieces, in rows that are short or longer than a piece.
encoding_job random_job(test::dice& roll, std::vector<float>& values) {
  const extent size = roll.pick<extent>({{1, 1}, {3, 40}, {33, 65}, {520, 288}, {2, 140'001}});
  const bool is_small = size.rows * size.columns < 10'000;
  const std::size_t count = is_small ? 1 + roll.below(3) : 1;
  scheme held;
  do held = test::random_scheme(roll);
  while (!can_encode(held) || (held.has_zero_points() && held.block_rows != 1) ||
         (held.has_tensor_scale && count != 1));
  const std::size_t each = size.rows * size.columns;
  static const std::vector<float> samples = test::uneven_weights(600 * 600);
  values.assign(samples.data() + 100, samples.data() + 100 + count * each);

  const bool is_transposed = roll.below(3) == 0 && size.columns < 1000;
  std::vector<float> stored = values;
  for (std::size_t i = 0; is_transposed && i != values.size(); ++i) {
    stored[i / each * each + i % size.columns * size.rows + i % each / size.columns] = values[i];
  }
  encoding_job job{{{payload_in_memory(bytes_of(stored)), dtype::float32},
                    size.rows,
                    size.columns,
                    is_transposed,
                    count},
                   stack_of(held, size.rows, size.columns, count)};
  if (roll.below(2) == 0) count_from_lowest(job.target.view);
  job.how.rule = is_small ? usual_rule(held) : scale_rule::standard;
  job.how.overflow = saturation::finite;
  return job;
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

TEST_CASE("pushed or pulled, in any pieces, a stack has the values of each matrix encoded whole") {
  test::dice roll(1);
  for (int trial = 0; trial != 120; ++trial) {
    std::vector<float> values;
    encoding_job job = random_job(roll, values);
    const matrix_stack stack = job.target;
    const std::size_t each = values.size() / stack.count;
    INFO("trial " << trial << ": " << to_string(stack.held()) << ", " << stack.count << " of "
                  << stack.view.rows() << " by " << stack.view.columns());
    planes whole(stack), pushed(stack);
    std::vector<float> expected(values.size());
    stored_matrices result{stack};
    for (std::size_t number = 0; number != stack.count; ++number) {
      writable_matrix_view view = whole.under(stack.at(number));
      REQUIRE(encode(&values[number * each], dtype::float32, view, job.how));
      decode(view, &expected[number * each], dtype::float32);
      result.view.tensor_scale = view.tensor_scale;
    }
    const auto check = [&](const payload& elements, const payload& scales, const payload& zeros) {
      result.elements = payload_in_memory(read_in_pieces(elements, 4 * 9973));
      result.scales = scales;
      result.zero_points = zeros;
      const payload found =
          decoded_payload(std::make_shared<stored_matrices>(result), dtype::float32);
      REQUIRE((read_in_pieces(found, 4 * 7919) == bytes_of(expected)));
    };

    if (!stack.held().has_tensor_scale) {
      const staged_matrix pulled = stage({staging_job{job}}, {}).at(0);
      check(pulled.elements, pulled.scales, pulled.zero_points);
    }
    job.elements = into(pushed.elements);
    job.scales = into(pushed.scales);
    job.zero_points = into(pushed.zero_points);
    conversion_loss loss;
    job.on_done = [&loss](const conversion_loss& found, float) { loss = found; };
    driver encoders("writing", 0, {2});
    encoders.add({job}, 0);
    encoders.finish();
    check(payload_in_memory(pushed.elements), payload_in_memory(pushed.scales),
          payload_in_memory(pushed.zero_points));
    const conversion_loss true_loss = measure_loss(values.data(), expected.data(), values.size());
    CHECK(loss.count == values.size());
    CHECK(loss.max_error == true_loss.max_error);
    CHECK(std::fabs(loss.squared_error - true_loss.squared_error) <= 1e-9 * loss.squared_error);
  }
}

TEST_CASE("a tensor of any rank has the elements and scales that its grouping gives") {
  const integers dims{3, 50, 8};
  const scheme open = GENERATE(scheme::scaled(dtype::float8_e5m2), scheme::int8());
  const scheme held = GENERATE_COPY(open.per_tensor(), open.per_channel(), open.per_block(4));
  const std::size_t axis = GENERATE(0U, 1U, 2U), count = element_count(dims);
  const auto length = std::size_t(dims[axis]), inner = std::size_t(stride_of(dims, int(axis)));
  const grouping groups = held == open.per_tensor() ? grouping::per_tensor(count)
                                                    : grouping{count / length / inner, length,
                                                               inner, held.block == 4 ? 4U : 0U};
  const std::vector<float> values = test::uneven_weights(count);
  std::string elements(count, '\0');
  std::vector<float> scales(groups.scale_count());
  REQUIRE(quantize(values.data(), dtype::float32, elements.data(), scales.data(), open, groups));

  encoding_job job =
      job_for({payload_in_memory(bytes_of(values)), dtype::float32}, dims, format_of(held, axis));
  job.how.rule = scale_rule::standard;
  const staged_matrix found = stage({staging_job{job}}, {}).at(0);
  CHECK(read_in_pieces(found.elements, 97) == elements);
  CHECK(read_in_pieces(found.scales, 5 * sizeof(float)) == bytes_of(scales));
}

TEST_CASE("the overflow limit is the last float that rounds to a finite value") {
  check_overflow_limit<float16>();
  check_overflow_limit<bfloat16>();
  check_overflow_limit<float8_e4m3fn>();
  check_overflow_limit<float8_e4m3fnuz>();
  check_overflow_limit<float8_e5m2>();
  check_overflow_limit<float8_e5m2fnuz>();
}
