// What only a C++ caller can ask of running and tuning: arrays in memory, a validation function,
// and a say in when to stop.
#include "helpers.hpp"

#include <fewbits/onnx/run.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::test {
namespace {

/// Three layers that share nothing but their input.
rw::model three_heads() {
  rw::model heads{parse("g (float[2, 64] x) => (float[2, 48] y, float[2, 48] z, float[2, 48] q)"
                        "{ y = MatMul(x, u)  z = MatMul(x, v)  q = MatMul(x, w) }")};
  for (const char* name : {"u", "v", "w"}) {
    *heads.skeleton.mutable_graph()->add_initializer() = weight(name, 64, 48);
  }
  return heads;
}

std::vector<std::string> nodes_left(const rw::convert_report& report) {
  std::vector<std::string> names;
  for (const rw::node_report& node : report.nodes) {
    if (node.left) names.push_back(node.name);
  }
  return names;
}

} // namespace

TEST_CASE("a validation function decides in place of the tolerance") {
  const std::size_t exact = GENERATE(0U, 1U);
  rw::model heads = three_heads();
  rw::tune_options options;
  options.allowed = {0, 0};
  options.validate = [exact](const rw::tensor_list& expected, const rw::tensor_list& outputs) {
    return expected.at(exact).raw_data() == outputs.at(exact).raw_data();
  };
  const rw::tune_report report = rw::tune(heads, {rw::random_sample(heads)}, options);
  CHECK(nodes_left(report.conversion) == std::vector<std::string>{exact == 0 ? "y" : "z"});
  CHECK(report.outputs.at(exact).max_error == 0);
  CHECK(report.outputs.at(1 - exact).max_error > 0);

  rw::model again = three_heads();
  rw::convert(again, report.replay);
  const scratch_folder folder;
  rw::save(heads, folder.path / "tuned.onnx");
  rw::save(again, folder.path / "again.onnx");
  CHECK(folder.read("again.onnx").SerializeAsString() ==
        folder.read("tuned.onnx").SerializeAsString());
}

TEST_CASE("arrays in memory are fitted as files are, and judged by the same criteria") {
  const rw::model original = three_heads();
  onnx::TensorProto label = rw::make_tensor<std::int64_t>({}, {7});
  label.set_name("label");
  const rw::sample_set fitted =
      rw::fit_samples({{rw::make_tensor({2, 64}, std::vector<double>(128, 0.1)), label}}, original);
  REQUIRE(fitted.samples.at(0).size() == 1);
  CHECK(fitted.samples[0][0].name() == "x");
  CHECK(fitted.warnings.at(0).code == "unused-array");

  rw::model tuned = original;
  rw::tune_options options;
  options.allowed = {0, 0};
  options.required.min_cosine = 0.999;
  CHECK(nodes_left(rw::tune(tuned, fitted.samples, options).conversion).empty());
  rw::compare_options how{{0, 0}};
  CHECK_FALSE(rw::compare(original, tuned, fitted.samples, how).passed());
  how.required = options.required;
  CHECK(rw::compare(original, tuned, fitted.samples, how).passed());
  CHECK(rw::run(tuned, fitted.samples).keys.at(0) == std::vector<std::string>{"y", "z", "q"});
}

TEST_CASE("add_differences takes values from a typed field, if they fill the shape") {
  const onnx::TensorProto raw = rw::make_tensor<float>({2}, {1, 2});
  onnx::TensorProto typed = raw;
  typed.clear_raw_data();
  typed.add_float_data(1);
  std::vector<rw::difference> found;
  CHECK_THROWS_AS(rw::add_differences(found, {raw}, {typed}, {}), rw::error);
  typed.add_float_data(2.5);
  rw::add_differences(found, {raw}, {typed}, {});
  CHECK(found.at(0).max_error == 0.5);
}

TEST_CASE("a session draws fresh noise unless it is given a seed") {
  const rw::model noisy{parse("g () => (float[8] y) { y = RandomNormal<shape = [8]>() }")};
  rw::session_options options;
  options.noise_seed = GENERATE(std::optional<std::uint64_t>(), std::optional<std::uint64_t>(5));
  const rw::session loaded(noisy, options);
  const bool repeats = loaded.run({}).at(0).raw_data() == loaded.run({}).at(0).raw_data();
  CHECK(repeats == options.noise_seed.has_value());
}

TEST_CASE("a validation that nothing passes is an error, and leaves the model as it was") {
  rw::model heads = three_heads();
  rw::tune_options options;
  options.validate = [](const auto&, const auto&) { return false; };
  CHECK_THROWS_WITH(rw::tune(heads, {rw::random_sample(heads)}, options),
                    Catch::Matchers::ContainsSubstring("no node can work in float16"));
  CHECK(heads.skeleton.SerializeAsString() == three_heads().skeleton.SerializeAsString());
}

TEST_CASE("when the converted model fails, the multiplications are the last to be taken back") {
  rw::model layers = three_heads();
  const auto graph = parse("g (float[2, 64] x) => (float[2, 64] y) {"
                           "  a = MatMul(x, u)  b = MatMul(x, v)  c = MatMul(x, w)"
                           "  d = Mul(a, b)  e = Mul(d, c)  f = Tanh(e)  h = Tanh(f)"
                           "  y = Gemm<transB = 1>(h, u) }");
  *layers.skeleton.mutable_graph()->mutable_node() = graph.graph().node();
  *layers.skeleton.mutable_graph()->mutable_output() = graph.graph().output();
  rw::tune_options options;
  int passing = 0;
  options.validate = [&passing](const auto&, const auto&) { return ++passing != 0; };
  rw::model copy = layers;
  REQUIRE(nodes_left(rw::tune(copy, {rw::random_sample(copy)}, options).conversion).empty());
  // The same simulations pass, and then the first three converted models do not.
  options.validate = [calls = 0, passing](const auto&, const auto&) mutable {
    ++calls;
    return calls < passing || calls >= passing + 3;
  };
  const rw::tune_report report = rw::tune(layers, {rw::random_sample(layers)}, options);
  // Steps that went on doubling would have taken back all eight.
  CHECK(nodes_left(report.conversion) == std::vector<std::string>{"d", "e", "f", "h", "y"});
}

TEST_CASE("the caller can end the search, and gets what has passed by then") {
  rw::model heads = three_heads();
  rw::tune_options options;
  // Two of the three layers could pass, but the search is ended after the first.
  options.validate = [](const rw::tensor_list& expected, const rw::tensor_list& outputs) {
    return expected.back().raw_data() == outputs.back().raw_data();
  };
  options.keep_searching = [](const rw::tune_progress& now) { return now.narrow_nodes == 0; };
  const rw::tune_report report = rw::tune(heads, {rw::random_sample(heads)}, options);
  CHECK(report.stopped_early);
  CHECK(nodes_left(report.conversion).size() == 2);
}

} // namespace fewbits::test
