// Schemes as text, and views in any layout: decode, encode and repack.
#include "../support/random_views.hpp"
#include "../support/samples.hpp"
#include "constants.hpp"

#include <algorithm>
#include <sstream>
#include <string>

using namespace test;

namespace {

/// A matrix in three plain arrays.
struct encoded {
  std::vector<std::uint8_t> elements, scales, zero_points;
  writable_matrix_view view;

  encoded(const scheme& held, std::size_t rows, std::size_t columns)
      : view(held, rows, columns, nullptr) {
    elements.resize(view.element_bytes());
    scales.resize(view.scale_bytes());
    zero_points.resize(view.zero_point_bytes());
    view = view.over<void>(elements.data(), scales.data(), zero_points.data());
  }

  encoded(const std::vector<float>& values, const scheme& held, std::size_t columns,
          const encode_options& options = {})
      : encoded(held, values.size() / columns, columns) {
    REQUIRE(encode(values.data(), dtype::float32, view, options));
  }
};

double error_of(const std::vector<float>& values, const scheme& held, scale_rule rule) {
  const std::vector<float> after = decoded(encoded(values, held, 128, {rule}).view);
  const conversion_loss loss = measure_loss(values.data(), after.data(), values.size());
  return std::sqrt(loss.squared_error / loss.squared_magnitude);
}

} // namespace

TEST_CASE("a scheme and its text give each other back") {
  static_assert(to_string(scheme::int4().per_block(32).with_scales(dtype::bfloat16)) ==
                "int4,block:32,scales:bfloat16");
  static_assert(scheme::parse("nvfp4") == scheme::nvfp4());
  dice roll(1);
  for (int trial = 0; trial != 2000; ++trial) {
    const scheme held = random_scheme(roll);
    const std::string text = to_string(held);
    INFO(text);
    REQUIRE(scheme::parse(text) == held);
    REQUIRE((to_string(held) == text && to_string(held) != text.substr(1)));
  }
  for (const char* text : {"int8", "float16", "float8_e5m2", "float8_e4m3", "float8_e4m3fn,none",
                           "mxfp8_e5m2", "mxfp6_e3m2", "float8_e4m3fn,tile", "int8,tile:allx1",
                           "int4,channel,zero_point", "float16,scales:float32", "int8,tensor"}) {
    std::ostringstream printed;
    printed << to_string(scheme::parse(text).value_or(scheme()));
    CHECK(printed.str() == text);
  }
}

TEST_CASE("a type's own name comes before a short one") {
  CHECK(scheme::parse("float8_e4m3") == scheme::scaled(dtype::float8_e4m3));
  for (const char* text : {"fp8", "E4M3", "fp8-e4m3", "F8_E4M3", "Float8E4M3FN"}) {
    CHECK(scheme::parse(text) == scheme::scaled(dtype::float8_e4m3fn));
  }
  CHECK(scheme::parse("Half") == scheme::plain(dtype::float16));
}

TEST_CASE("text that names no scheme is refused") {
  for (const char* text : {"",
                           ",",
                           "int",
                           "int44",
                           "int4,",
                           "int4,block",
                           "int4,block:",
                           "int4,block:0",
                           "int4,none",
                           "int4,block:3x",
                           "int4,tile:4",
                           "int4,block:99999999999999999999999",
                           "fp8,zero_point",
                           "int4,scales:int8",
                           "int4,scales:float8_e5m2",
                           "fp8e",
                           "fp16,tensor_scale",
                           " int4",
                           "int4,block:32,block:64",
                           "int4,channel,tensor",
                           "fp8,none,tile",
                           "int4,scales:fp16,scales:bf16"}) {
    INFO(text);
    CHECK(!scheme::parse(text));
  }
}

TEST_CASE("schemes are equal only if their bytes mean the same") {
  const scheme held = scheme::int4().per_block(32);
  CHECK(held == scheme::int4().per_tile(1, 32));
  for (const scheme& other : {scheme::int4(), held.per_block(64), held.transposed(),
                              held.with_zero_points(), held.with_scales(dtype::float16)}) {
    CHECK(held != other);
  }
}

TEST_CASE("any part of any view decodes to its values") {
  dice roll(2);
  for (int trial = 0; trial != 400; ++trial) {
    const scheme held = random_scheme(roll);
    const std::size_t rows = roll.pick<std::size_t>({1, 2, 7, 35}),
                      columns =
                          roll.pick<std::size_t>({1, 9, 64, 96, 301, rows < 7 ? 4500U : 128U});
    INFO("trial " << trial << ": " << to_string(held) << ", " << rows << " by " << columns);
    const random_view m(roll, held, rows, columns);
    const std::size_t row = roll.below(rows), column = roll.below(columns);
    std::vector<float> all(m.values.begin(), m.values.end()), corner, turned;
    for (std::size_t i = 0; i != all.size(); ++i) {
      if (i / columns >= row && i % columns >= column) corner.push_back(all[i]);
      turned.push_back(all[i % rows * columns + i / rows]);
    }
    for_each_kernel([&] {
      REQUIRE(decoded(m.view) == all);
      REQUIRE(decoded(m.view.part(row, rows - row, column, columns - column)) == corner);
      REQUIRE(decoded(m.view.transposed()) == turned);
    });
  }
}

TEST_CASE("encode writes the bytes of quantize") {
  constexpr std::size_t rows = 6;
  for (const std::size_t columns : {16U, 96U, 200U, 4128U}) {
    std::vector<float> values = bell_curve(rows * columns, 3);
    values[5] = std::numeric_limits<float>::infinity();
    for (const scheme& held :
         {scheme::int4().per_block(32), scheme::int8().per_channel(), scheme::int4().per_tensor(),
          scheme::int8().per_tile(4, 24), scheme(dtype::float8_e5m2).per_tile(scheme::whole, 1),
          scheme::mxfp4(), scheme::mxfp8(), scheme::nvfp4()}) {
      for (const scale_rule rule : rules) {
        INFO(to_string(held) << ", rows of " << columns << ", rule " << int(rule));
        const encoded found(values, held, columns, {rule});
        encoded expected(held, rows, columns);
        const float tensor_scale = nvfp4_tensor_scale(max_magnitude(values.data(), values.size()));
        const auto by = [&](const scheme& open, const auto& groups) {
          return quantize(values.data(), dtype::float32, expected.elements.data(),
                          expected.scales.data(), open, groups,
                          {rule, saturation::keep_inf, tensor_scale});
        };
        REQUIRE((held.is_microscaled()
                     ? by(held, grouping::per_block(rows, columns, 1, held.block))
                     : by(held.per_block(0), tiling{rows, columns, std::min(held.block_rows, rows),
                                                    std::min(held.block, columns)})));
        CHECK(difference(found.scales, expected.scales) == "");
        CHECK(difference(found.elements, expected.elements) == "");
        CHECK(found.view.tensor_scale == (held.has_tensor_scale ? tensor_scale : 1));
      }
    }
  }
}

TEST_CASE("a layout changes neither what encode gives nor what repack keeps") {
  dice roll(4);
  int encoded_count = 0;
  for (int trial = 0; trial != 400; ++trial) {
    const scheme held = random_scheme(roll);
    const std::size_t rows = roll.pick<std::size_t>({1, 5, 18}),
                      columns = roll.pick<std::size_t>({7, 64, 160, rows < 7 ? 2101U : 96U});
    INFO("trial " << trial << ": " << to_string(held) << ", " << rows << " by " << columns);
    random_view first(roll, held, rows, columns), second(roll, held, rows, columns);
    REQUIRE(repack(first.view, second.view));
    REQUIRE(decoded(second.view) == decoded(first.view));
    if (held.has_scales()) {
      encoded by_row(held.per_block(held.block % 16 == 0 ? 16 : 1).with_scales(dtype::float32),
                     rows, columns);
      REQUIRE(repack(first.view, by_row.view));
      REQUIRE(decoded(by_row.view) == decoded(first.view));
    }

    const std::vector<float> values = bell_curve(rows * columns, unsigned(trial));
    REQUIRE(encode(values.data(), dtype::float32, first.view) == can_encode(held));
    if (!can_encode(held)) continue;
    ++encoded_count;
    REQUIRE(decoded(first.view) == decoded(encoded(values, held, columns).view));
  }
  CHECK(encoded_count > 200);
}

TEST_CASE("repack narrows more double scales than a buffer holds") {
  dice roll(5);
  const scheme held = scheme::int8().per_block(1).with_scales(dtype::float64);
  const random_view from(roll, held, 1, 5000);
  encoded to(held.with_scales(dtype::float32), 1, 5000);
  REQUIRE(repack(from.view, to.view));
  CHECK(decoded(to.view) == decoded(from.view));
}

TEST_CASE("repack refuses what would change a value") {
  encoded from(scheme::int4().per_block(32), 2, 64);
  for (const scheme& held :
       {scheme::int8().per_block(32), scheme::int4().per_block(64), scheme::int4().per_block(24),
        from.view.held.with_zero_points(), from.view.held.with_scales(dtype::float16)}) {
    encoded to(held, 2, 64);
    CHECK(!repack(from.view, to.view));
  }
}

TEST_CASE("elements are the nearest under the scale as it is stored") {
  const std::vector<float> values = bell_curve(64 * 32, 5);
  for (const scheme& base : {scheme::int8(), scheme::int4(), scheme::int4().with_zero_points(),
                             scheme::int8().with_zero_points()}) {
    const encoded m(values, base.per_block(32).with_scales(dtype::bfloat16), 64,
                    {scale_rule::no_clipping});
    const std::vector<float> after = decoded(m.view);
    for (std::size_t i = 0; i != values.size(); ++i) {
      bfloat16 scale;
      std::memcpy(static_cast<void*>(&scale), &m.scales[i / 32 * 2], 2);
      REQUIRE(std::fabs(after[i] - values[i]) <= 0.50001F * float(scale));
    }
  }
}

TEST_CASE("zero points lose less, and far less on values of one sign") {
  const scheme plain = scheme::int4().per_block(32), shifted = plain.with_zero_points();
  std::vector<float> values = bell_curve(128 * 128, 6);
  const double searched = error_of(values, shifted, scale_rule::least_error);
  CHECK(searched < 0.97 * error_of(values, shifted, scale_rule::standard));
  CHECK(searched < 0.96 * error_of(values, plain, scale_rule::least_error));
  for (const float sign : {1.0F, -1.0F}) {
    for (float& x : values) x = sign * std::fabs(x);
    for (const scale_rule rule : rules) {
      CHECK(error_of(values, shifted, rule) < 0.6 * error_of(values, plain, rule));
    }
  }
}

TEST_CASE("with zero points 0 stays exact, extremes stay finite and NaN spoils only its group") {
  constexpr float most = std::numeric_limits<float>::max();
  const std::vector<float> values{0, 0,      0,       0, 0, 3, -1,       0.3F,
                                  7, 7,      7,       7, 0, 1, most / 2, -most / 2,
                                  0, 1e-44F, -1e-44F, 0, 1, 2, 3,        std::nanf("")};
  for (const scale_rule rule : rules) {
    const std::vector<float> after =
        decoded(encoded(values, scheme::int4().per_block(4).with_zero_points(), 24, {rule}).view);
    for (std::size_t i = 0; i != values.size(); ++i) {
      CHECK((i < 20 ? std::isfinite(after[i]) : std::isnan(after[i])));
      if (values[i] == 0) CHECK(after[i] == 0);
    }
    CHECK(std::fabs(after[8] - 7) < 1e-5F);
  }
}
