// Small conveniences over onnx's protobuf classes.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace fewbits::rewriter::detail {

/// The default domain has two spellings; this gives "" for both.
inline std::string_view plain_domain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

/// The version that an import names, kept small enough to count with.
inline int version_in(const onnx::OperatorSetIdProto& opset) {
  constexpr std::int64_t highest = 1'000'000;
  return static_cast<int>(std::clamp<std::int64_t>(opset.version(), 0, highest));
}

/// The version of a domain that a model or a function imports, or 0.
template <class Owner>
int opset_of(const Owner& owner, std::string_view domain = {}) {
  int version = 0;
  for (const auto& opset : owner.opset_import()) {
    if (plain_domain(opset.domain()) == plain_domain(domain)) version = version_in(opset);
  }
  return version;
}

/// Removes the messages that match, in one pass that keeps the others in order and in place.
template <class Message, class Predicate>
void erase_where(google::protobuf::RepeatedPtrField<Message>& list, Predicate matches) {
  int kept = 0;
  for (int at = 0; at < list.size(); ++at) {
    if (!matches(list.Get(at))) list.SwapElements(kept++, at);
  }
  list.DeleteSubrange(kept, list.size() - kept);
}

/// Calls `visit` on each graph that a node holds directly.
template <class Visit>
void for_each_body(onnx::NodeProto& node, const Visit& visit) {
  for (auto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) visit(*attribute.mutable_g());
    for (auto& graph : *attribute.mutable_graphs()) visit(graph);
  }
}

} // namespace fewbits::rewriter::detail
