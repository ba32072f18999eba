// GGUF's blocks as views. tests/package holds their values to the gguf package.
#include "../support/random_blocks.hpp"
#include "../support/samples.hpp"

#include <fewbits/scaled.hpp>

#include <algorithm>
#include <cmath>

using namespace test;

namespace {

std::vector<float> values_in(const matrix_view& view) {
  std::vector<float> values(view.rows() * view.columns());
  decode(view, values.data(), dtype::float32);
  return values;
}

std::vector<std::uint8_t> encoded_blocks(block_type type, const std::vector<float>& values,
                                         std::size_t rows, const encode_options& options = {}) {
  writable_matrix_view view(scheme::gguf(type), rows, values.size() / rows, nullptr);
  std::vector<std::uint8_t> bytes(view.element_bytes());
  view.elements.data = bytes.data();
  REQUIRE(encode(values.data(), dtype::float32, view, options));
  return bytes;
}

} // namespace

TEST_CASE("any part of a matrix of blocks decodes, either way round") {
  for (const block_type type : block_types) {
    INFO(name_of(type));
    CHECK(scheme::parse(to_string(scheme::gguf(type))) == scheme::gguf(type));
    const random_blocks m(type, 3, 2560);
    for_each_kernel([&] {
      for (const auto& [left, width] : {std::pair(0U, 2560U), {37U, 2400U}, {300U, 1U}}) {
        const matrix_view part = m.view.part(1, 2, left, width);
        const std::vector<float> plain = values_in(part), turned = values_in(part.transposed());
        for (std::size_t i = 0; i != plain.size(); ++i) {
          const std::size_t row = i / width, column = i % width;
          const double expected = m.values[(1 + row) * 2560 + left + column];
          if (plain[i] != expected || turned[column * 2 + row] != expected) FAIL("value " << i);
          if (i % 97 == 0) CHECK(linalg::read_element(part.transposed(), column, row) == expected);
        }
      }
    });
  }
}

TEST_CASE("blocks are encoded alike on every kernel and in any parts") {
  std::vector<float> values = bell_curve(5 * 768, 1);
  std::fill_n(values.begin() + 256, 300, 0.0F);
  std::fill_n(values.begin() + 1024, 256, -3.0F);
  values[2000] = 500;
  for (std::size_t i = 2304; i != 2560; ++i) values[i] *= 1e-30F;
  for (const block_type type : block_types) {
    INFO(name_of(type));
    const std::vector<std::uint8_t> expected = encoded_blocks(type, values, 5);
    for_each_kernel([&] { REQUIRE(difference(encoded_blocks(type, values, 5), expected) == ""); });
    std::vector<std::uint8_t> bytes(expected.size());
    const writable_matrix_view whole(scheme::gguf(type), 5, 768, bytes.data());
    for (std::size_t first = 0; first != values.size(); first += 256) {
      writable_matrix_view part = whole.part(first / 768, 1, first % 768, 256);
      REQUIRE(encode(&values[first], dtype::float32, part));
    }
    CHECK(difference(bytes, expected) == "");
    const std::vector<float> restored = values_in(whole);
    CHECK(std::all_of(&restored[256], &restored[512], [](float x) { return x == 0; }));
    CHECK(std::fabs(restored[1100] + 3) < 0.02);
    CHECK(std::fabs(restored[2000] - 500) < 20);
    CHECK(std::fabs(restored[2400]) < 1e-5);
  }
}

TEST_CASE("an infinity makes its block NaN, unless a policy says to saturate") {
  std::vector<float> values = bell_curve(512, 2);
  values[300] = INFINITY;
  for (const block_type type :
       {block_type::q4_0, block_type::q5_1, block_type::q4_k, block_type::iq4_xs}) {
    const auto restored = [&](const encode_options& options) {
      return values_in(
          {scheme::gguf(type), 1, 512, encoded_blocks(type, values, 1, options).data()});
    };
    CHECK((std::isnan(restored({})[301]) && !std::isnan(restored({})[255])));
    const float largest = restored({std::nullopt, saturation::finite})[300];
    CHECK((std::isfinite(largest) && largest > 1));
  }
}

TEST_CASE("a scheme with the values of a block type is repacked to it, and encodes as it does") {
  const std::vector<float> values = bell_curve(3 * 128, 3);
  const std::pair<const char*, block_type> pairs[] = {
      {"int4,block:32,scales:float16", block_type::q4_0},
      {"int4,block:64,scales:float16", block_type::q4_0},
      {"int8,channel,scales:float16", block_type::q8_0},
      {"mxfp4", block_type::mxfp4},
      {"nvfp4", block_type::nvfp4}};
  for (const auto& [name, type] : pairs) {
    INFO(name);
    std::vector<std::uint8_t> elements(values.size()), scales(values.size()),
        bytes(2 * values.size());
    writable_matrix_view planes(scheme::parse(name).value_or(scheme()), 3, 128, elements.data(),
                                scales.data());
    REQUIRE(encode(values.data(), dtype::float32, planes));
    writable_matrix_view blocks(scheme::gguf(type), 3, 128, bytes.data());
    REQUIRE(repack(planes, blocks));
    CHECK(
        measure_loss(values_in(planes).data(), values_in(blocks).data(), values.size()).max_error <
        1e-6);
    if (planes.held.block != 32) continue;
    bytes.resize(blocks.element_bytes());
    CHECK(difference(bytes, encoded_blocks(type, values, 3)) == "");
  }
  CHECK_FALSE(can_repack(scheme::int4().per_block(32), scheme::gguf(block_type::q4_0)));
  CHECK_FALSE(can_repack(scheme::mxfp4(), scheme::gguf(block_type::nvfp4)));
}
