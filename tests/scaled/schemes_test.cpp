// Integers, tiles, the scale rules, and the forms that take a scheme at run time.
#include "../support/kernels.hpp"
#include "../support/samples.hpp"
#include "constants.hpp"

#include <fewbits/scaled.hpp>

#include <algorithm>
#include <cmath>

using namespace test;

namespace {

using bytes = std::vector<std::uint8_t>;
constexpr scheme fp8 = scheme::scaled(dtype::float8_e4m3fn);
constexpr scheme schemes[] = {fp8,
                              scheme::scaled(dtype::float8_e5m2fnuz),
                              scheme::scaled(dtype::float4_e2m1fn),
                              scheme::int8(),
                              scheme::int4(),
                              scheme::mxfp8(),
                              scheme::mx(dtype::float6_e3m2fn),
                              scheme::mxfp4(),
                              scheme::nvfp4()};

struct quantized {
  bytes elements, scales;
  std::vector<float> restored;

  template <class Groups>
  quantized(const scheme& held, const Groups& groups)
      : elements(held.element_bytes(groups.element_count()), 0xa5),
        scales(held.scale_bytes(groups.scale_count()), 0xa5), restored(groups.element_count()) {}

  template <class T>
  T* elements_as() {
    return reinterpret_cast<T*>(elements.data());
  }
  template <class T = float>
  T* scales_as() {
    return reinterpret_cast<T*>(scales.data());
  }

  std::string difference_from(const quantized& other) const {
    return difference(elements, other.elements) + difference(scales, other.scales) +
           difference(restored, other.restored);
  }
};

constexpr float tensor_scale = 0.01F;

template <class T, class Groups>
quantized round_trip(const std::vector<T>& values, const scheme& held, const Groups& groups,
                     scale_rule rule = scale_rule::standard, float of_tensor = tensor_scale) {
  quantized q(held, groups);
  REQUIRE(quantize(values.data(), dtype_of<T>, q.elements.data(), q.scales.data(), held, groups,
                   {rule, saturation::finite, of_tensor}));
  REQUIRE(dequantize(q.elements.data(), q.scales.data(), held, q.restored.data(), dtype::float32,
                     groups, of_tensor));
  return q;
}

grouping blocks_for(const scheme& held, std::size_t rows, std::size_t columns) {
  return grouping::per_block(rows, columns, 1, held.block != 0 ? held.block : 32);
}

double squared_error(const std::vector<float>& a, const std::vector<float>& b, std::size_t first,
                     std::size_t count) {
  double sum = 0;
  for (std::size_t i = first; i != first + count; ++i) sum += std::pow(double{a[i]} - b[i], 2);
  return sum;
}

/// Scale number `index`, and what it would be one step lower.
std::pair<double, double> scale_and_next_lower(quantized& q, const scheme& held,
                                               std::size_t index) {
  if (held.scales == scale_format::float32) {
    return {q.scales_as()[index], q.scales_as()[index] * (1 - 0x1p-21)};
  }
  const std::uint8_t code = q.scales[index];
  if (held.scales == scale_format::mx) {
    return {std::ldexp(1, code - 127), std::ldexp(1, code - 128)};
  }
  const oracle& e4m3 = oracle::of<float8_e4m3fn>();
  return {float(e4m3.value(code)) * tensor_scale, float(e4m3.value(code - 1U)) * tensor_scale};
}

} // namespace

TEST_CASE("integers round to nearest even, stop at their ends, and pack as in ONNX", "[schemes]") {
  std::vector<float> values{infinity, -infinity, std::nanf("")};
  for (int quarter = -600; quarter != 600; ++quarter) values.push_back(float(quarter) / 2);
  const grouping all = grouping::per_tensor(values.size());
  const float scale = 2;
  const auto nearest = [](float x, double lowest, double highest) {
    return std::isnan(x) ? 0 : int(std::nearbyint(std::clamp(x / 2.0, lowest, highest)));
  };
  for_each_kernel([&] {
    std::vector<std::int8_t> wide(values.size());
    bytes packed(packed_size(values.size()), 0xff);
    std::vector<float> from_wide(values.size()), from_packed(values.size());
    quantize_with_scales(values.data(), wide.data(), &scale, all);
    REQUIRE(quantize_with_scales(values.data(), dtype::float32, packed.data(), &scale,
                                 scheme::int4(), all));
    dequantize(wide.data(), from_wide.data(), &scale, all);
    dequantize_int4(packed.data(), from_packed.data(), &scale, all);
    for (std::size_t i = 0; i != values.size(); ++i) {
      const int eight = nearest(values[i], -127, 127), four = nearest(values[i], -8, 7);
      if (wide[i] != eight || from_wide[i] != float(2 * eight)) FAIL("int8 of " << values[i]);
      if ((packed[i / 2] >> (i % 2 * 4) & 15) != (four & 15) || from_packed[i] != float(2 * four)) {
        FAIL("int4 of " << values[i]);
      }
    }
    CHECK(packed.back() >> 4 == 0);
  });
}

TEST_CASE("a group that integers cannot hold comes back as NaN, and no other", "[schemes]") {
  std::vector<float> values = bell_curve(128);
  values[40] = std::nanf("");
  values[127] = -infinity;
  for (const scheme& held : {scheme::int8(), scheme::int4()}) {
    for (const scale_rule rule : rules) {
      const quantized q = round_trip(values, held, blocks_for(held, 2, 64), rule);
      for (std::size_t i = 0; i != 128; ++i) {
        REQUIRE(std::isnan(q.restored[i]) == (i / 32 % 2 == 1));
      }
    }
  }
}

TEST_CASE("each tile is quantised as if it were a tensor", "[schemes]") {
  for (const tiling tiles : {tiling{70, 75, 32, 32}, tiling{9, 33, 4, 5}, tiling{6, 7, 4, 128}}) {
    const std::vector<float> values = uneven_weights(tiles.element_count());
    for (const scheme& held : {fp8, scheme::int4()}) {
      for (const scale_rule rule : rules) {
        quantized whole = round_trip(values, held, tiles, rule);
        const std::size_t across = block_count(tiles.columns, tiles.tile_columns);
        for (std::size_t t = 0; t != tiles.scale_count(); ++t) {
          std::vector<float> tile, restored;
          for (std::size_t i = 0; i != values.size(); ++i) {
            const std::size_t row = i / tiles.columns, column = i % tiles.columns;
            if (row / tiles.tile_rows * across + column / tiles.tile_columns != t) continue;
            tile.push_back(values[i]);
            restored.push_back(whole.restored[i]);
          }
          quantized alone = round_trip(tile, held, grouping::per_tensor(tile.size()), rule);
          REQUIRE(*alone.scales_as() == whole.scales_as()[t]);
          REQUIRE(difference(restored, alone.restored) == "");
        }
      }
    }
  }
}

TEST_CASE("a grouping and its transpose choose the same scales", "[schemes]") {
  constexpr std::size_t rows = 64, columns = 37;
  const std::vector<float> values = uneven_weights(rows * columns);
  const auto transposed = [](const std::vector<float>& x) {
    std::vector<float> result(x.size());
    for (std::size_t i = 0; i != x.size(); ++i) result[i % columns * rows + i / columns] = x[i];
    return result;
  };
  for (const std::size_t block : {std::size_t{0}, std::size_t{24}}) {
    const grouping down = block != 0 ? grouping::per_block(1, rows, columns, block)
                                     : grouping::per_channel(rows, columns, 1);
    const grouping along = block != 0 ? grouping::per_block(columns, rows, 1, block)
                                      : grouping::per_channel(1, columns, rows);
    for (const scale_rule rule : rules) {
      CHECK(difference(transposed(round_trip(values, scheme::int4(), down, rule).restored),
                       round_trip(transposed(values), scheme::int4(), along, rule).restored) == "");
    }
  }
}

TEST_CASE("no_clipping gives the least scale under which nothing saturates", "[schemes]") {
  const std::vector<float> values = bell_curve(6400);
  for (const scheme& held : schemes) {
    INFO(held.name);
    const grouping groups = blocks_for(held, 100, 64);
    const double highest = !held.is_integer ? max_of(held.element) : held.bits == 4 ? 7 : 127;
    const double lowest = held == scheme::int4() ? -8 : -highest;
    quantized q = round_trip(values, held, groups, scale_rule::no_clipping);
    for (std::size_t b = 0; b != groups.scale_count(); ++b) {
      const float* first = &values[b * groups.block];
      const auto [low, high] = std::minmax_element(first, first + groups.block);
      const auto [scale, lower] = scale_and_next_lower(q, held, b);
      REQUIRE((float(*high / scale) <= highest && float(*low / scale) >= lowest));
      REQUIRE((*high / lower > highest || *low / lower < lowest));
    }
  }
}

TEST_CASE("least_error beats the standard scale, and loses in no block", "[schemes]") {
  const std::vector<float> values = uneven_weights(1 << 14);
  for (const scheme& held : schemes) {
    INFO(held.name);
    const grouping groups = blocks_for(held, 1, values.size());
    const std::vector<float> standard = round_trip(values, held, groups).restored;
    const std::vector<float> best =
        round_trip(values, held, groups, scale_rule::least_error).restored;
    for (std::size_t i = 0; i != values.size(); i += groups.block) {
      REQUIRE(squared_error(values, best, i, groups.block) <=
              1.001 * squared_error(values, standard, i, groups.block));
    }
    CHECK(squared_error(values, best, 0, values.size()) <
          0.97 * squared_error(values, standard, 0, values.size()));
  }
}

TEST_CASE("least_error does as well as trying every scale of a block format", "[schemes]") {
  const std::vector<float> values = bell_curve(4096);
  for (const scheme& held : {scheme::mxfp8(), scheme::mxfp4(), scheme::nvfp4()}) {
    const grouping groups = blocks_for(held, 1, values.size());
    quantized q(held, groups);
    std::vector<double> least(groups.scale_count(), HUGE_VAL);
    for (int code = 0; code != 255; ++code) {
      q.scales.assign(q.scales.size(), static_cast<std::uint8_t>(code));
      REQUIRE(quantize_with_scales(values.data(), dtype::float32, q.elements.data(),
                                   q.scales.data(), held, groups, {{}, {}, tensor_scale}));
      REQUIRE(dequantize(q.elements.data(), q.scales.data(), held, q.restored.data(),
                         dtype::float32, groups, tensor_scale));
      for (std::size_t b = 0; b != least.size(); ++b) {
        least[b] =
            std::fmin(least[b], squared_error(values, q.restored, b * held.block, held.block));
      }
    }
    double total = 0;
    for (const double error : least) total += error;
    const quantized ours = round_trip(values, held, groups, scale_rule::least_error);
    CHECK(squared_error(values, ours.restored, 0, values.size()) < 1.001 * total);
  }
}

TEST_CASE("every kernel writes the same bytes, whatever the values", "[schemes]") {
  const std::vector<float> inputs[] = {uneven_weights(5 * 999), random_codes<float>(5 * 999)};
  for (const std::vector<float>& values : inputs) {
    for (const scheme& held : schemes) {
      for (const scale_rule rule : rules) {
        INFO(held.name << " under rule " << int(rule));
        const grouping groups = blocks_for(held, 5, 999);
        REQUIRE(use_isa(isa::scalar));
        const quantized scalar = round_trip(values, held, groups, rule);
        for_each_kernel([&] {
          const quantized q = round_trip(values, held, groups, rule);
          CHECK(difference(q.elements, scalar.elements) + difference(q.scales, scalar.scales) ==
                "");
        });
      }
    }
  }
}

TEST_CASE("no rule takes a finite value to infinity", "[schemes]") {
  for (const float extreme : {3.4028235e38F, -3.3e38F, 1.6e38F, 1e-45F}) {
    std::vector<float> values = bell_curve(32);
    for (float& x : values) x = x / 8 * extreme;
    values[3] = extreme;
    for (const scheme& held : schemes) {
      for (const scale_rule rule : rules) {
        const quantized q = round_trip(values, held, blocks_for(held, 1, 32), rule,
                                       nvfp4_tensor_scale(std::fabs(extreme)));
        for (const float x : q.restored) {
          if (!std::isfinite(x)) FAIL(held.name << " under rule " << int(rule) << ", " << extreme);
        }
      }
    }
  }
}

TEST_CASE("the run-time forms give the bytes of the typed ones", "[schemes]") {
  constexpr std::size_t count = 4501;
  std::vector<bfloat16> values = cast_each<bfloat16>(uneven_weights(count));
  values[100] = bfloat16(infinity);
  const bfloat16* const x = values.data();
  for (const scale_rule rule : rules) {
    const auto agree = [&](const scheme& held, auto typed) {
      INFO(held.name << " under rule " << int(rule));
      const grouping groups = blocks_for(held, 1, count);
      quantized q(held, groups);
      typed(q, groups);
      CHECK(round_trip(values, held, groups, rule).difference_from(q) == "");
      CHECK(round_trip(cast_each<double>(values), held, groups, rule).difference_from(q) == "");
    };
    agree(fp8, [&](quantized& q, const grouping& groups) {
      quantize(x, q.elements_as<float8_e4m3fn>(), q.scales_as(), groups, rule);
      dequantize(q.elements_as<float8_e4m3fn>(), q.restored.data(), q.scales_as(), groups);
    });
    agree(scheme::int8(), [&](quantized& q, const grouping& groups) {
      quantize(x, q.elements_as<std::int8_t>(), q.scales_as(), groups, rule);
      dequantize(q.elements_as<std::int8_t>(), q.restored.data(), q.scales_as(), groups);
    });
    agree(scheme::int4(), [&](quantized& q, const grouping& groups) {
      quantize_int4(x, q.elements.data(), q.scales_as(), groups, rule);
      dequantize_int4(q.elements.data(), q.restored.data(), q.scales_as(), groups);
    });
    agree(scheme::mxfp8(), [&](quantized& q, const grouping&) {
      auto* const scales = q.scales_as<float8_e8m0fnu>();
      quantize_mx(x, q.elements_as<float8_e4m3fn>(), scales, count, rule);
      dequantize_mx(q.elements_as<float8_e4m3fn>(), q.restored.data(), scales, count);
    });
    agree(scheme::mxfp4(), [&](quantized& q, const grouping&) {
      quantize_mxfp4(x, q.elements.data(), q.scales_as<float8_e8m0fnu>(), count, rule);
      dequantize_mxfp4(q.elements.data(), q.restored.data(), q.scales_as<float8_e8m0fnu>(), count);
    });
    agree(scheme::nvfp4(), [&](quantized& q, const grouping&) {
      auto* const scales = q.scales_as<float8_e4m3fn>();
      quantize_nvfp4(x, q.elements.data(), scales, count, tensor_scale, rule);
      dequantize_nvfp4(q.elements.data(), q.restored.data(), scales, count, tensor_scale);
    });
  }
}

TEST_CASE("the run-time steps add up to quantize", "[schemes]") {
  const grouping columns = grouping::per_channel(50, 61, 1);
  const std::vector<float16> values = cast_each<float16>(uneven_weights(columns.element_count()));
  const quantized whole = round_trip(values, fp8, columns);

  quantized q(fp8, columns);
  std::vector<float> scales(61);
  update_max_magnitudes(values.data(), dtype::float16, scales.data(), columns);
  CHECK(*std::max_element(scales.begin(), scales.end()) ==
        max_magnitude(values.data(), dtype::float16, values.size()));
  for (float& scale : scales) scale = scale_for(fp8, scale);
  REQUIRE(quantize_with_scales(values.data(), dtype::float16, q.elements.data(), scales.data(), fp8,
                               columns));
  CHECK(difference(q.elements, whole.elements) == "");

  std::vector<bfloat16> restored(values.size());
  REQUIRE(
      dequantize(q.elements.data(), scales.data(), fp8, restored.data(), dtype::bfloat16, columns));
  CHECK(difference(restored, cast_each<bfloat16>(whole.restored)) == "");
}

TEST_CASE("a plain scheme converts, and a senseless request is refused", "[schemes]") {
  const std::vector<float> values = bell_curve(64);
  const quantized half =
      round_trip(values, scheme::plain(dtype::float16), grouping::per_tensor(64));
  CHECK(half.scales.empty());
  CHECK(half.restored == cast_each<float>(cast_each<float16>(values)));

  const auto refuses = [&](const scheme& held, const auto& groups) {
    return !quantize(values.data(), dtype::float32, nullptr, nullptr, held, groups) &&
           !dequantize(nullptr, nullptr, held, nullptr, dtype::float32, groups);
  };
  CHECK(refuses(scheme::nvfp4(), grouping::per_block(1, 64, 1, 32)));
  CHECK(refuses(scheme::mxfp8(), grouping::per_block(1, 32, 2, 32)));
  CHECK(refuses(scheme::mxfp4(), tiling{2, 32, 2, 32}));
  CHECK(refuses(scheme::scaled(dtype::float64), grouping::per_tensor(64)));
}
