// The editor's queries and edits, one claim at a time.
#include "../../tools/models/onnx/base/protos.hpp"
#include "helpers.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <onnx/checker.h>
#include <onnx/defs/attr_proto_util.h>

#include <cstdint>
#include <string>
#include <vector>

namespace fewbits::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using names = std::vector<std::string>;

rw::model branching() {
  return {parse(R"(g (float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
    [add] a = Add(w, x)
    [leaky] b = LeakyRelu<alpha = 0.5>(a)
    [if] y = If(c) <then_branch = t () => (float[2] u) { [inner] u = Mul(b, b) },
                    else_branch = e () => (float[2] v) { v = Neg(a) }>
  })")};
}

template <class Handle>
names names_of(const std::vector<Handle>& handles) {
  names found;
  for (const Handle& handle : handles) found.push_back(handle.name());
  return found;
}

/// The result, once onnx's full checker has passed it.
onnx::ModelProto checked(rw::editor& edit) {
  const onnx::ModelProto proto = edit.result().skeleton;
  onnx::checker::check_model(proto, true);
  return proto;
}

onnx::AttributeProto branch(const std::string& name, const std::string& graph) {
  return onnx::MakeAttribute(name, parse(graph).graph());
}

template <class T>
void check_round_trip(int type, const std::vector<T>& values, const std::string& bytes) {
  const onnx::TensorProto tensor = rw::make_tensor({static_cast<int>(values.size())}, values);
  CHECK(tensor.data_type() == type);
  CHECK(tensor.raw_data() == bytes);
  CHECK((rw::to_vector<T>(tensor) == values));
}

} // namespace

TEST_CASE("a tensor of another loaded model is not taken for the editor's own") {
  const scratch_folder folder;
  const fs::path path = folder.write("in.onnx", dense_layer().SerializeAsString());
  const rw::model other = rw::load(path);
  rw::editor edit(rw::load(path));
  CHECK_THROWS_WITH(
      edit.replace_initializer(edit.value("w"), other.skeleton.graph().initializer(0)),
      ContainsSubstring("`tensor`"));
  rw::editor source(other);
  const rw::value_ref copy = edit.add_initializer("copy", source.tensor(source.value("w")));
  CHECK(edit.values<float>(copy) == rw::to_vector<float>(weight("w", 64, 48)));
}

TEST_CASE("queries see through subgraphs") {
  rw::editor edit(branching());
  const rw::node_ref leaky = edit.find_node("leaky");
  CHECK(edit.value("b").producer() == leaky);
  CHECK(names_of(edit.value("b").consumers()) == names{"inner"});
  CHECK(names_of(leaky.predecessors()) == names{"add"});
  CHECK(names_of(leaky.successors()) == names{"if"});
  CHECK(edit.node("if").predecessors().size() == 2);
  CHECK(edit.nodes("Mul").at(0).graph().owner() == edit.node("y"));
  CHECK(edit.nodes().size() == 5);
  CHECK(leaky.attribute<float>("alpha") == 0.5F);
  CHECK_FALSE(leaky.attribute<float>("beta"));
  CHECK_THROWS_WITH(leaky.attribute<std::int64_t>("alpha"), ContainsSubstring("'leaky'"));
  CHECK(edit.value("b").type().tensor_type().shape().dim(0).dim_value() == 2);
  CHECK_FALSE(edit.find_node("absent"));
  CHECK_FALSE(leaky.input(1));
}

TEST_CASE("tensors become typed arrays and back") {
  using proto = onnx::TensorProto;
  check_round_trip<std::int16_t>(proto::INT16, {-2, 258}, "\xfe\xff\x02\x01");
  check_round_trip<bool>(proto::BOOL, {true, false}, {'\1', '\0'});
  check_round_trip<std::string>(proto::STRING, {"a", ""}, "");
  check_round_trip(proto::BFLOAT16, std::vector{bfloat16(1.F)}, "\x80\x3f");
  check_round_trip(proto::FLOAT8E8M0, std::vector{float8_e8m0fnu(2.F)}, "\x80");
  check_round_trip(proto::FLOAT4E2M1,
                   std::vector{float4_e2m1fn(1.F), float4_e2m1fn(-6.F), float4_e2m1fn(0.5F)},
                   "\xf2\x01");
  const proto narrow = rw::make_tensor({1}, std::vector{float8_e5m2(-3.F)});
  CHECK(rw::to_vector<double>(narrow) == std::vector{-3.0});
  CHECK_THROWS_WITH(rw::to_vector<float16>(narrow), ContainsSubstring("as float16"));
  CHECK_THROWS_AS(rw::make_tensor<float>({3}, {1, 2}), rw::error);
}

TEST_CASE("a weight is read from its file, replaced and saved") {
  const scratch_folder folder;
  rw::editor edit(rw::load(folder.write("in.onnx", dense_layer().SerializeAsString())));
  std::vector<float> values = edit.values<float>(edit.value("w"));
  CHECK(values.at(100) == std::sin(100.F));
  values[0] = 7;
  edit.replace_initializer(edit.value("w"), rw::make_tensor({64, 48}, values));
  rw::save(edit.result(), folder.path / "in.onnx");
  CHECK(rw::to_vector<float>(folder.read("in.onnx").graph().initializer(0)) == values);
}

TEST_CASE("a node is put after an output, which keeps its name, and is taken out again") {
  rw::editor edit(branching());
  const rw::value_ref old = edit.value("y");
  const rw::node_ref clip = edit.add_node(
      {"Clip", {old, {}, edit.add_initializer("top", rw::make_tensor<float>({}, {6}))}});
  edit.replace_uses(old, clip.output());
  CHECK(clip.input() == old);
  CHECK(checked(edit).graph().node(3).output(0) == "y");
  CHECK(edit.graph().outputs() == std::vector{clip.output()});

  edit.bypass_node(clip);
  edit.remove_initializer(edit.value("top"));
  CHECK_FALSE(clip);
  CHECK(checked(edit).SerializeAsString() == branching().skeleton.SerializeAsString());
  CHECK_THROWS_WITH(clip.name(), ContainsSubstring("removed"));
}

TEST_CASE("bypassing passes on the input that is not a weight, into subgraphs too") {
  rw::editor edit(branching());
  edit.bypass_node(edit.node("add"));
  CHECK(edit.nodes("Neg").at(0).input() == edit.value("x"));
  // A subgraph may not return an outer value itself.
  edit.bypass_node(edit.node("inner"));
  CHECK(edit.nodes("Identity").at(0).output().name() == "u");
  CHECK_NOTHROW(checked(edit));
}

TEST_CASE("an edit that would break the graph names the node and changes nothing") {
  rw::editor edit(branching());
  rw::editor other(branching());
  const std::string before = checked(edit).SerializeAsString();
  const auto value = [&edit](const char* name) { return edit.value(name); };
  const auto add_if = [&](const std::string& graph) {
    edit.add_node({"If",
                   {value("c")},
                   {branch("then_branch", graph), branch("else_branch", graph)},
                   {"z"},
                   "new"});
  };
  const rw::node_ref add = edit.node("add");
  const rw::node_ref inner = edit.node("inner");
  const auto names_node = [](const std::string& name) {
    return ContainsSubstring("node '" + name + "'");
  };

  CHECK_THROWS_WITH(edit.remove_node(add), names_node("add") && names_node("leaky"));
  CHECK_THROWS_WITH(edit.remove_node(edit.node("if")), ContainsSubstring("is an output"));
  CHECK_THROWS_WITH(edit.set_input(add, 0, value("b")), names_node("add"));
  CHECK_THROWS_WITH(edit.set_input(inner, 0, value("y")), names_node("inner"));
  CHECK_THROWS_WITH(edit.set_input(add, 0, inner.output()), ContainsSubstring("cannot see"));
  CHECK_THROWS_WITH(edit.replace_uses(value("a"), value("y")), names_node("leaky"));
  CHECK_THROWS_WITH(edit.rename(value("x"), "b"), names_node("leaky"));
  CHECK_THROWS_WITH(edit.rename(value("x"), "u"), ContainsSubstring("already"));
  CHECK_THROWS_WITH(edit.rename(add, "leaky"), names_node("add"));
  CHECK_THROWS_WITH(edit.remove_input(value("x")), names_node("add"));
  CHECK_THROWS_WITH(edit.remove_initializer(value("w")), names_node("add"));
  CHECK_THROWS_WITH(edit.remove_attribute(edit.node("if"), "then_branch"), names_node("if"));
  CHECK_THROWS_WITH(edit.add_node({"Rellu", {value("x")}}), ContainsSubstring("no such operator"));
  CHECK_THROWS_WITH(edit.add_node({"Relu", {value("x")}, {}, {"a"}}), names_node("add"));
  CHECK_THROWS_WITH(edit.add_node({"Gelu", {}, {}, {}, "", "com.microsoft"}),
                    ContainsSubstring("import"));
  CHECK_THROWS_WITH(edit.import_opset("", 11), names_node("add"));
  CHECK_THROWS_WITH(edit.set_input(add, 0, other.value("x")), ContainsSubstring("another editor"));
  CHECK_THROWS_WITH(add_if("t () => (float[2] p) { p = Neg(q) }"), ContainsSubstring("'q' is not"));
  CHECK_THROWS_WITH(add_if("t () => (float[2] p) { p = Neg(z) }"), ContainsSubstring("depends on"));
  CHECK_THROWS_WITH(add_if("t () => (float[2] a) { a = Neg(x) }"), names_node("new"));
  CHECK(checked(edit).SerializeAsString() == before);

  add_if("t () => (float[2] p) { p = Neg(y) }");
  CHECK_THROWS_WITH(edit.set_input(add, 0, value("z")), names_node("add"));
  CHECK_NOTHROW(checked(edit));
}

TEST_CASE("types are checked at the end, so a change may take several steps") {
  rw::editor edit(branching());
  const rw::node_ref cast = edit.add_node({"Cast", {edit.value("x")}});
  edit.set_input(edit.node("add"), 1, cast.output());
  edit.set_attribute(cast, "to", int{onnx::TensorProto::INT32});
  CHECK_THROWS_WITH(edit.result(), ContainsSubstring("node 'add'"));
  edit.set_attribute(cast, "to", int{onnx::TensorProto::FLOAT});
  CHECK(checked(edit).graph().node(0).op_type() == "Cast");
}

TEST_CASE("a model is cut at a value, which becomes its input") {
  rw::editor edit(branching());
  edit.replace_uses(edit.value("a"), edit.add_input("cut", onnx::TensorProto::FLOAT, {2}));
  const rw::prune_report pruned = edit.prune(true);
  CHECK((pruned.nodes == 1 && pruned.initializers == 1 && pruned.inputs == 1));
  edit.rename(edit.value("cut"), "x"); // which is free again
  CHECK(names_of(edit.graph().inputs()) == names{"c", "x"});
  CHECK_NOTHROW(checked(edit));
}

TEST_CASE("an input gains a default, loses it, and becomes a constant") {
  rw::editor edit(branching());
  const rw::value_ref flag = edit.value("c");
  edit.replace_initializer(flag, rw::make_tensor<bool>({}, {true}));
  CHECK_THROWS_WITH(edit.replace_initializer(flag, rw::make_tensor<bool>({1}, {true})),
                    ContainsSubstring("does not fit"));
  edit.remove_initializer(flag);
  CHECK(checked(edit).graph().initializer_size() == 1);
  edit.replace_initializer(flag, rw::make_tensor<bool>({}, {false}));
  edit.remove_input(flag);
  CHECK(checked(edit).graph().input_size() == 1);
  CHECK(edit.values<bool>(flag) == std::vector{false});
}

TEST_CASE("a function is edited as a graph is") {
  rw::model model{parse(R"(g (float[2] x) => (float[2] y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 17]> F (a) => (b) { [inner] b = Neg(a) })")};
  rw::detail::set_opset(model.skeleton, "local", 1);
  rw::editor edit(model);
  const rw::node_ref inner = edit.node("inner");
  edit.rename(inner.input(), "argument");
  edit.replace_uses(inner.output(),
                    edit.add_node({"Abs", {inner.output()}}, inner.graph()).output());
  const onnx::FunctionProto function = checked(edit).functions(0);
  CHECK(function.input(0) == "argument");
  CHECK((function.node(1).op_type() == "Abs" && function.node(1).output(0) == function.output(0)));
}

TEST_CASE("handles outlive importing, raising, sorting and inferring") {
  rw::editor edit(branching());
  const rw::node_ref mean = edit.add_node({"ReduceMean", {edit.value("a")}});
  edit.set_attribute(mean, "axes", std::vector<std::int64_t>{0});
  edit.import_opset("com.microsoft", 1);
  const rw::node_ref gelu = edit.add_node({"Gelu", {mean.output()}, {}, {}, "", "com.microsoft"});
  edit.set_input(edit.node("leaky"), 0, gelu.output());
  edit.raise_opset(18);
  edit.sort();
  edit.infer_shapes();
  CHECK(edit.values<std::int64_t>(mean.input(1)) == std::vector<std::int64_t>{0});
  CHECK(edit.graph().nodes().at(2) == gelu);
  CHECK_NOTHROW(checked(edit));
}

// Hidden from the default run. If an edit cost time in proportion to the graph, it would take
// hours.
TEST_CASE("100,000 nodes are put into a chain and taken out again", "[.long]") {
  constexpr std::size_t count = 100'000;
  rw::editor edit({parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")});
  std::vector<rw::node_ref> added;
  const auto insert_after = [&](rw::value_ref value) {
    added.push_back(edit.add_node({"Relu", {value}}));
    edit.replace_uses(value, added.back().output());
  };
  while (added.size() < count / 2) insert_after(edit.value("y"));
  for (std::size_t at = 0; at < count / 2; ++at) insert_after(added[at].output());
  CHECK(edit.result().skeleton.graph().node_size() == count + 1);
  for (const rw::node_ref node : added) edit.bypass_node(node);
  CHECK(checked(edit).graph().node_size() == 1);
}

} // namespace fewbits::test
