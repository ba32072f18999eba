// Walks a serialised model without parsing it, to cut payloads out or to make room for them.
//
// Either change alters the length of every message around the tensor, so the walk gives a list of
// splices: the changes to tensors, and the new length prefixes that follow from them. It also
// enforces the limits, before protobuf has allocated anything.
#pragma once

#include "../../files/payload.hpp"
#include "../base/limits.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// The kinds of ONNX message that hold other messages. All others are leaves.
enum class message : std::uint8_t {
  none,
  leaf,
  model,
  training,
  function,
  graph,
  node,
  attribute,
  tensor,
  sparse,
  value_info,
  annotation,
  type,
  tensor_type,
  wrapper_type,
  map_type,
  shape,
  devices,
  sharding,
  sharded_dim,
};

/// What each field of each message holds, from onnx.proto: `nested_messages[parent][field]`.
inline constexpr auto nested_messages = [] {
  using m = message;
  std::array<std::array<message, 32>, static_cast<std::size_t>(m::sharded_dim) + 1> table{};
  const auto holds = [&table](message parent, message child, std::initializer_list<int> fields) {
    for (const int field : fields) {
      table[static_cast<std::size_t>(parent)][static_cast<std::size_t>(field)] = child;
    }
  };
  holds(m::model, m::graph, {7});
  holds(m::model, m::training, {20});
  holds(m::model, m::function, {25});
  holds(m::model, m::leaf, {8, 14, 26});
  holds(m::training, m::graph, {1, 2});
  holds(m::training, m::leaf, {3, 4});
  holds(m::function, m::node, {7});
  holds(m::function, m::attribute, {11});
  holds(m::function, m::value_info, {12});
  holds(m::function, m::leaf, {9, 14});
  holds(m::graph, m::node, {1});
  holds(m::graph, m::tensor, {5});
  holds(m::graph, m::sparse, {15});
  holds(m::graph, m::value_info, {11, 12, 13});
  holds(m::graph, m::annotation, {14});
  holds(m::graph, m::leaf, {16});
  holds(m::node, m::attribute, {5});
  holds(m::node, m::devices, {10});
  holds(m::node, m::leaf, {9});
  holds(m::attribute, m::tensor, {5, 10});
  holds(m::attribute, m::graph, {6, 11});
  holds(m::attribute, m::sparse, {22, 23});
  holds(m::attribute, m::type, {14, 15});
  holds(m::tensor, m::leaf, {3, 13, 16});
  holds(m::sparse, m::tensor, {1, 2});
  holds(m::value_info, m::type, {2});
  holds(m::value_info, m::leaf, {4});
  holds(m::annotation, m::leaf, {2});
  holds(m::type, m::tensor_type, {1, 8});
  holds(m::type, m::wrapper_type, {4, 9});
  holds(m::type, m::map_type, {5});
  holds(m::type, m::leaf, {7});
  holds(m::tensor_type, m::shape, {2});
  holds(m::wrapper_type, m::type, {1});
  holds(m::map_type, m::type, {2});
  holds(m::shape, m::leaf, {1});
  holds(m::devices, m::sharding, {2});
  holds(m::sharding, m::sharded_dim, {4});
  holds(m::sharding, m::leaf, {3});
  holds(m::sharded_dim, m::leaf, {2});
  return table;
}();

/// The fields of a TensorProto that hold values: raw_data and the six typed ones.
inline constexpr std::array<std::uint32_t, 7> value_fields{4, 5, 6, 7, 9, 10, 11};
constexpr int external_data_field = 13;
constexpr int dimensions_field = 1; // of a TensorShapeProto too

/// How a field is encoded. A tag has this in its low three bits, and the field's number above.
namespace wire_type {
constexpr std::uint32_t varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5;
} // namespace wire_type

/// One field on the wire:  [tag][length, if delimited][body]
///                         ^start ^prefix              ^body ^end
struct wire_field {
  std::uint32_t number = 0;
  bool delimited = false;
  std::uint64_t start = 0, prefix = 0, body = 0, end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - body; }
};

/// The fields of one TensorProto that have to do with its values.
struct tensor_fields {
  wire_field values;                   // the last raw_data or typed field
  std::uint64_t value_field_count = 0; // how many of those there are
  wire_field external_entry;           // the last external_data entry
};

/// Replaces the bytes from `start` to `end` with `inserted`, and then with a payload, if any.
struct splice {
  std::uint64_t start = 0, end = 0;
  std::string inserted;
  const payload* contents = nullptr;

  [[nodiscard]] std::int64_t growth() const {
    const std::uint64_t size = inserted.size() + (contents != nullptr ? contents->size : 0);
    return static_cast<std::int64_t>(size) - static_cast<std::int64_t>(end - start);
  }
};

inline std::string varint(std::uint64_t number) {
  std::array<std::uint8_t, 10> bytes{};
  auto* end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes.data());
  return {bytes.data(), end};
}

/// The tag and the length that open a delimited field.
inline std::string field_header(int number, std::uint64_t size) {
  return varint(static_cast<std::uint64_t>(number) << 3U | wire_type::delimited) + varint(size);
}

/// Walks one serialised ModelProto.
class wire_walk {
public:
  using tensor_editor = std::function<std::optional<splice>(const tensor_fields&)>;

  wire_walk(google::protobuf::io::ZeroCopyInputStream& stream, std::uint64_t size,
            tensor_editor edit)
      : input_(&stream), size_(size), edit_(std::move(edit)) {}

  /// The splices, in the order of the file.
  std::vector<splice> run() && {
    walk(message::model, size_, 0);
    std::sort(splices_.begin(), splices_.end(),
              [](const splice& a, const splice& b) { return a.start < b.start; });
    return std::move(splices_);
  }

private:
  [[nodiscard]] std::uint64_t position() const {
    return static_cast<std::uint64_t>(input_.CurrentPosition());
  }

  /// Walks the fields of one message, and returns how much it grows.
  std::int64_t walk(message kind, std::uint64_t end, std::uint64_t depth) {
    count(kind, depth);
    std::int64_t growth = 0;
    std::uint64_t rank = 0;
    tensor_fields tensor;
    const auto& children = nested_messages[static_cast<std::size_t>(kind)];
    while (position() < end) {
      const wire_field field = read_field(end, depth);
      if (kind == message::tensor) note(field, tensor);
      if (field.number == dimensions_field && (kind == message::tensor || kind == message::shape)) {
        count_dimensions(field, kind, rank);
      }
      if (!field.delimited) continue;
      const message child = field.number < children.size() ? children[field.number] : message::none;
      if (child != message::none) {
        growth += resize(field, walk(child, field.end, depth + 1));
      } else if (!input_.Skip(static_cast<int>(field.size()))) {
        fail_truncated(field);
      }
    }
    if (kind != message::tensor) return growth;
    auto change = edit_(tensor);
    return change ? splices_.emplace_back(std::move(*change)).growth() : 0;
  }

  /// Gives a message that has grown its new length, which may itself take more or fewer bytes.
  std::int64_t resize(const wire_field& field, std::int64_t growth) {
    if (growth == 0) return 0;
    const auto size = static_cast<std::uint64_t>(static_cast<std::int64_t>(field.size()) + growth);
    return growth + splices_.emplace_back(splice{field.prefix, field.body, varint(size)}).growth();
  }

  /// Reads a scalar field whole, and a delimited one up to its body.
  wire_field read_field(std::uint64_t end, std::uint64_t depth) {
    if (++fields_ > limits::fields) fail_limit("the number of protobuf fields", limits::fields);
    wire_field field;
    field.start = position();
    const std::uint32_t tag = input_.ReadTagNoLastTag();
    field.number = tag >> 3U;
    field.prefix = position();
    std::uint64_t number = 0;
    bool whole = field.number != 0;
    switch (tag & 7U) {
    case wire_type::varint: whole = whole && input_.ReadVarint64(&number); break;
    case wire_type::fixed64: whole = whole && input_.Skip(8); break;
    case wire_type::fixed32: whole = whole && input_.Skip(4); break;
    case wire_type::delimited:
      whole = whole && input_.ReadVarint64(&number) && number <= limits::file_bytes;
      field.delimited = true;
      break;
    default: fail_damaged(field, "a field of a kind that ONNX does not use");
    }
    field.body = position();
    field.end = field.body + (field.delimited && whole ? number : 0);
    if (tag == 0 && field.prefix - field.start == 1) fail_zeros(field);
    // Only the outermost fields can run past the end of the file; the rest lie within them.
    if (depth == 0 && (field.end > size_ || (!whole && field.end == size_))) fail_truncated(field);
    if (!whole) fail_damaged(field, "a broken field");
    if (field.end > end) fail_damaged(field, "a field that overruns the message around it");
    return field;
  }

  static void note(const wire_field& field, tensor_fields& tensor) {
    if (field.number == external_data_field) tensor.external_entry = field;
    if (std::find(value_fields.begin(), value_fields.end(), field.number) != value_fields.end()) {
      tensor.values = field;
      ++tensor.value_field_count;
    }
  }

  void count(message kind, std::uint64_t depth) {
    if (depth > limits::nesting) {
      fail_limit(text("the nesting at byte ", position()), limits::nesting);
    }
    const auto tally = [](std::uint64_t& seen, const char* what, std::uint64_t limit) {
      if (++seen > limit) fail_limit(text("the number of ", what), limit);
    };
    tally(messages_, "protobuf messages", limits::messages);
    if (kind == message::node) tally(nodes_, "nodes", limits::nodes);
    if (kind == message::tensor) tally(tensors_, "tensors", limits::tensors);
    if (kind == message::function) tally(functions_, "functions", limits::functions);
  }

  /// Packed dimensions take up to ten bytes each; their exact number is checked after parsing.
  static void count_dimensions(const wire_field& field, message kind, std::uint64_t& rank) {
    rank += kind == message::tensor && field.delimited ? (field.size() + 9) / 10 : 1;
    if (rank > limits::rank) fail_limit(text("the rank at byte ", field.start), limits::rank);
  }

  [[noreturn]] void fail_truncated(const wire_field& field) const {
    const std::string needed =
        field.end > size_ ? text(", but should have at least ", field.end, " bytes") : "";
    fail("truncated", text("the file is truncated: it ends at byte ", size_, needed),
         "Download or copy it again.");
  }

  [[noreturn]] static void fail_zeros(const wire_field& field) {
    fail("damaged",
         text("the file has zeros at byte ", field.start, ", where a field should start"),
         "Download or copy it again; an unfinished download is often padded with zeros.");
  }

  [[noreturn]] static void fail_damaged(const wire_field& field, const char* found) {
    fail("damaged",
         text("not an ONNX model, or a damaged one: byte ", field.start, " starts ", found),
         "Check that this is the right file, and that it was copied as binary data.");
  }

  google::protobuf::io::CodedInputStream input_;
  std::uint64_t size_;
  tensor_editor edit_;
  std::vector<splice> splices_;
  std::uint64_t fields_ = 0, messages_ = 0, nodes_ = 0, tensors_ = 0, functions_ = 0;
};

/// The size of a stream of `size` bytes after the splices.
inline std::uint64_t spliced_size(std::uint64_t size, const std::vector<splice>& splices) {
  for (const splice& change : splices) size += static_cast<std::uint64_t>(change.growth());
  return size;
}

} // namespace fewbits::rewriter::detail
