// Holds the field numbers in wire.hpp to protobuf's own description of onnx.proto.
#include "../../tools/models/onnx/io/wire.hpp"

#include <catch2/catch_test_macros.hpp>
#include <google/protobuf/descriptor.h>
#include <onnx/onnx_pb.h>

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::test {

TEST_CASE("the wire walk enters just the fields that hold messages, at any depth") {
  using rewriter::detail::message;
  using visit = std::pair<const google::protobuf::Descriptor*, message>;
  const std::set<visit> counted{{onnx::NodeProto::descriptor(), message::node},
                                {onnx::TensorProto::descriptor(), message::tensor},
                                {onnx::FunctionProto::descriptor(), message::function},
                                {onnx::TensorShapeProto::descriptor(), message::shape}};
  std::vector<visit> pending{{onnx::ModelProto::descriptor(), message::model}};
  std::set<visit> seen;
  std::set<message> kinds;
  while (!pending.empty()) {
    const auto [described, kind] = pending.back();
    pending.pop_back();
    if (!seen.emplace(described, kind).second) continue;
    kinds.insert(kind);
    const std::string name(described->full_name());
    CAPTURE(name);
    for (const auto& [special, its_kind] : counted) {
      CHECK((described == special) == (kind == its_kind));
    }

    const auto& children = rewriter::detail::nested_messages.at(static_cast<std::size_t>(kind));
    for (int at = 0; at < described->field_count(); ++at) {
      const auto& field = *described->field(at);
      const auto number = static_cast<std::size_t>(field.number());
      const message child = number < children.size() ? children[number] : message::none;
      CAPTURE(number);
      REQUIRE((child != message::none) == (field.message_type() != nullptr));
      if (child != message::none) pending.emplace_back(field.message_type(), child);
    }

    for (std::size_t number = 0; number < children.size(); ++number) {
      CAPTURE(number);
      if (children[number] == message::none) continue;
      CHECK(described->FindFieldByNumber(static_cast<int>(number)) != nullptr);
    }
  }
  CHECK(kinds.size() == rewriter::detail::nested_messages.size() - 1); // all but `none`
}

TEST_CASE("the wire walk knows the fields that hold a tensor's values and dimensions") {
  const auto& tensor = *onnx::TensorProto::descriptor();
  std::set<std::uint32_t> with_values;
  for (int at = 0; at < tensor.field_count(); ++at) {
    const std::string name(tensor.field(at)->name());
    if (name.find("_data") != std::string::npos && name != "external_data") {
      with_values.insert(static_cast<std::uint32_t>(tensor.field(at)->number()));
    }
  }
  const auto& known = rewriter::detail::value_fields;
  CHECK(std::set<std::uint32_t>(known.begin(), known.end()) == with_values);
  CHECK(tensor.FindFieldByName("external_data")->number() == rewriter::detail::external_data_field);
  CHECK(tensor.FindFieldByName("dims")->number() == rewriter::detail::dimensions_field);
  CHECK(onnx::TensorShapeProto::descriptor()->FindFieldByName("dim")->number() ==
        rewriter::detail::dimensions_field);
}

} // namespace fewbits::test
