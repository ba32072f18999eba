// The C++ interface, for callers who hold protobuf objects or drive the steps themselves.
#include "helpers.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <fewbits/export.hpp>

#include <onnx/checker.h>

#include <cstdint>
#include <string>
#include <vector>

namespace fewbits::test {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("convert_tensor reads a typed field and applies the policy") {
  onnx::TensorProto tensor;
  tensor.set_name("w");
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_dims(4);
  for (const float value : {1.F, -2.5F, 432.F, 1e5F}) tensor.add_float_data(value);
  onnx::TensorProto saturated = tensor;

  rw::convert_tensor(tensor, dtype::float8_e4m3fn);
  CHECK(tensor.data_type() == onnx::TensorProto::FLOAT8E4M3FN);
  CHECK(tensor.raw_data() == "\x38\xc2\x7e\x7f");
  CHECK(tensor.float_data().empty());
  CHECK(tensor.name() == "w");

  rw::convert_tensor(saturated, dtype::float8_e4m3fn, saturation::finite, rounding::toward_zero);
  CHECK(saturated.raw_data() == "\x38\xc2\x7d\x7e");
}

TEST_CASE("convert_tensor widens bit patterns in int32_data") {
  onnx::TensorProto tensor;
  tensor.set_data_type(onnx::TensorProto::FLOAT16);
  tensor.add_int32_data(0xbc00);
  rw::convert_tensor(tensor, dtype::float32);
  CHECK(tensor.raw_data() == std::string("\0\0\x80\xbf", 4));
}

TEST_CASE("convert_tensor changes nothing when it refuses") {
  onnx::TensorProto tensor = weight("w", 2, 2);
  SECTION("integers") { tensor.set_data_type(onnx::TensorProto::INT32); }
  SECTION("too little data") { tensor.add_dims(2); }
  SECTION("external data") { tensor.set_data_location(onnx::TensorProto::EXTERNAL); }
  const std::string before = tensor.SerializeAsString();
  CHECK_THROWS_WITH(rw::convert_tensor(tensor, dtype::float16), ContainsSubstring("'w'"));
  CHECK(tensor.SerializeAsString() == before);
}

TEST_CASE("convert_initializers changes nothing when a later tensor is damaged") {
  onnx::ModelProto proto = dense_layer();
  (*proto.mutable_graph()->add_initializer() = weight("short", 64, 48)).add_dims(2);
  const std::string before = proto.SerializeAsString();
  CHECK_THROWS_WITH(rw::convert_initializers(proto, dtype::float16), ContainsSubstring("'short'"));
  CHECK(proto.SerializeAsString() == before);
}

TEST_CASE("convert_initializers takes a least size, and names to keep") {
  onnx::ModelProto proto = dense_layer();
  *proto.mutable_graph()->add_initializer() = weight("tiny", 2, 2);
  const auto fates = rw::convert_initializers(proto, dtype::bfloat16, {4, {"w"}});
  REQUIRE(fates.size() == 2);
  CHECK(fates[0].left == "kept");
  CHECK(fates[1].left.empty());
  CHECK(proto.graph().initializer(0).data_type() == onnx::TensorProto::FLOAT);
  CHECK(proto.graph().initializer(1).data_type() == onnx::TensorProto::BFLOAT16);
}

TEST_CASE("convert_weights gives the model that load, convert and save give") {
  rw::convert_options options;
  options.to =
      GENERATE(as<fewbits::scheme>(), dtype::float16, dtype::float8_e5m2, fewbits::scheme::int4());
  const scratch_folder folder;
  onnx::ModelProto proto = dense_layer();
  rw::model loaded = rw::load(folder.write("in.onnx", proto.SerializeAsString()));
  rw::convert(loaded, options);
  rw::save(loaded, folder.path / "out.onnx");

  const rw::convert_report report = rw::convert_weights(proto, options);
  REQUIRE(report.weights.size() == 1);
  CHECK_FALSE(report.weights[0].left);
  CHECK(proto.SerializeAsString() == folder.read("out.onnx").SerializeAsString());
  CHECK_NOTHROW(onnx::checker::check_model(proto, true));
}

TEST_CASE("convert_weights leaves the model as it was when it throws") {
  onnx::ModelProto proto = dense_layer();
  proto.add_training_info(); // which stops the opset from rising
  const std::string before = proto.SerializeAsString();
  rw::convert_options options;
  options.to = dtype::float8_e4m3fn;
  CHECK_THROWS_AS(rw::convert_weights(proto, options), rw::error);
  CHECK(proto.SerializeAsString() == before);
}

TEST_CASE("convert_weights reports external data that is not loaded") {
  onnx::ModelProto proto = dense_layer();
  onnx::TensorProto& tensor = *proto.mutable_graph()->mutable_initializer(0);
  tensor.clear_raw_data();
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  const rw::convert_report report = rw::convert_weights(proto);
  CHECK(report.weights.at(0).left.value_or(rw::reason{}).code == "not-loaded");
}

TEST_CASE("a skeleton holds no weights, and passes onnx's checker") {
  const scratch_folder folder;
  const rw::model loaded = rw::load(folder.write("in.onnx", dense_layer().SerializeAsString()));
  CHECK(loaded.skeleton.ByteSizeLong() < 200);
  CHECK_NOTHROW(onnx::checker::check_model(loaded.skeleton, true));
}

TEST_CASE("save refuses weights that have changed since they were loaded") {
  const scratch_folder folder;
  const std::string bytes = dense_layer().SerializeAsString();
  const rw::model loaded = rw::load(folder.write("in.onnx", bytes));
  static_cast<void>(folder.write("in.onnx", bytes + bytes));
  CHECK_THROWS_WITH(rw::save(loaded, folder.path / "out.onnx"), ContainsSubstring("changed"));
  CHECK(folder.file_count() == 1);
}

TEST_CASE("throwing from the progress callback stops a save and leaves nothing") {
  struct stop {};
  const scratch_folder folder;
  rw::save_options options;
  options.layout = rw::external_data::per_tensor;
  options.work.on_progress = [](const rw::progress& now) {
    if (now.done_bytes != 0) throw stop{};
  };
  CHECK_THROWS_AS(rw::save({dense_layer()}, folder.path / "out.onnx", options), stop);
  CHECK(folder.file_count() == 0);
}

TEST_CASE("advice names the options as C++ has them") {
  rw::convert_options options;
  options.keep_compute = {"*"};
  CHECK_THROWS_WITH(rw::validate(options),
                    "`keep_compute` is about the nodes that compute in 16 bits. Add `compute`.");
}

TEST_CASE("export_header gives a converted weight its own name and a row for each output") {
  const scratch_folder folder;
  rw::model layer{dense_layer()};
  rw::convert(layer, {scheme::int4()});
  const rw::export_report report = rw::export_header(layer, folder.path / "weights.hpp");
  REQUIRE(report.symbols == std::vector<std::string>{"w"});
  CHECK(report.weights[0].shape == std::vector<std::int64_t>{48, 64});
  CHECK(report.data_bytes == 48 * (64 / 2 + 2 * sizeof(float)));
}

TEST_CASE("a page does not take a model's place") {
  const scratch_folder folder;
  const rw::save_report saved =
      rw::save({dense_layer()}, folder.path / "out.onnx", {rw::external_data::single});
  CHECK_THROWS_AS(rw::save(rw::report_page{"title"}, folder.path / "out.onnx"), rw::error);
  CHECK(folder.read("out.onnx").has_graph());
  CHECK(fs::exists(saved.data));
}

TEST_CASE("the weights do not depend on the instruction set") {
  rw::convert_options options;
  options.to = dtype::float8_e4m3fn;
  options.scale = GENERATE(rw::scaling::channel, rw::scaling::block);
  const isa best = active_isa();
  onnx::ModelProto fast = dense_layer();
  rw::convert_weights(fast, options);
  REQUIRE(use_isa(isa::scalar));
  onnx::ModelProto plain = dense_layer();
  rw::convert_weights(plain, options);
  use_isa(best);
  CHECK(fast.SerializeAsString() == plain.SerializeAsString());
}

} // namespace fewbits::test
