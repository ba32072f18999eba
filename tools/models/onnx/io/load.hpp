// Loads a model's skeleton, and leaves its weights where they are.
#pragma once

#include "external_data.hpp"
#include "model.hpp"
#include "other_formats.hpp"
#include "shape_operands.hpp"
#include "varints.hpp"
#include "wire.hpp"

#include <fewbits/onnx/files.hpp>

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

/// Feeds protobuf's streams from a file. Skipping reads nothing.
class file_stream : public google::protobuf::io::CopyingInputStream {
public:
  explicit file_stream(const input_file& file) : file_(file) {}

  int Read(void* target, int size) override {
    const int count = Skip(size);
    const auto bytes = static_cast<std::size_t>(count);
    file_.read(position_ - bytes, bytes, static_cast<char*>(target));
    return count;
  }

  int Skip(int size) override {
    const auto count = std::min(static_cast<std::uint64_t>(size), file_.size() - position_);
    position_ += count;
    return static_cast<int>(count);
  }

private:
  const input_file& file_;
  std::uint64_t position_ = 0;
};

/// Reads the model file itself. Each large field of values is replaced, before protobuf sees it,
/// with an external_data entry that says which field it was.
class skeleton_reader {
public:
  explicit skeleton_reader(const fs::path& path) : file_(open(path)) {}

  [[nodiscard]] const std::shared_ptr<const input_file>& file() const { return file_; }

  onnx::ModelProto read() {
    try {
      return parse();
    } catch (const error& failure) {
      const auto head = std::min<std::uint64_t>(file_->size(), signature_bytes);
      if (head != 0 && failure.findings().front().code != "limit") {
        refuse_other_formats(file_->read(0, static_cast<std::size_t>(head)));
      }
      throw;
    }
  }

  /// The field that was cut out of a tensor, if one was. Removes the note that says so.
  std::optional<wire_field> take_cut(onnx::TensorProto& tensor) const {
    std::optional<wire_field> cut;
    erase_where(*tensor.mutable_external_data(), [&](const auto& entry) {
      const auto number = entry.key() == cut_key ? parse_count(entry.value()) : std::nullopt;
      if (!number || *number >= cuts_.size()) return false;
      cut = cuts_[*number];
      return true;
    });
    return cut;
  }

private:
  static constexpr const char* cut_key = "#cut";

  static std::shared_ptr<const input_file> open(const fs::path& path) {
    if (path.empty()) fail("missing", "the model's path is empty", "Name a .onnx file.");
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      fail("folder", "this is a folder, not an ONNX model", "Name the .onnx file inside it.");
    }
    return std::make_shared<const input_file>(path);
  }

  onnx::ModelProto parse() {
    if (file_->size() == 0) fail("empty", "the file is empty", "Download or export it again.");
    if (file_->size() > limits::file_bytes) {
      fail("too-large",
           text("the file has ", file_->size(), " bytes, and no model file can be over 2 GiB"),
           "Export it again with external data. If this is the data file, name the .onnx file.");
    }
    onnx::ModelProto skeleton;
    if (!skeleton.ParseFromString(bytes_without_payloads())) {
      fail("damaged", "not an ONNX model, or a damaged one: protobuf cannot parse it",
           "Check that this is the right file, and that it was copied as binary data.");
    }
    require_whole(skeleton);
    return skeleton;
  }

  std::string bytes_without_payloads() {
    file_stream source(*file_);
    google::protobuf::io::CopyingInputStreamAdaptor stream(&source);
    const auto splices =
        wire_walk(stream, file_->size(), [this](const auto& fields) { return cut(fields); }).run();
    const std::uint64_t size = spliced_size(file_->size(), splices);
    if (size > limits::skeleton_bytes) {
      fail_limit("the size of the model without its weights", limits::skeleton_bytes);
    }

    std::string bytes;
    bytes.reserve(static_cast<std::size_t>(size));
    std::uint64_t position = 0;
    const auto copy_up_to = [&](std::uint64_t end) {
      const auto count = static_cast<std::size_t>(end - position);
      bytes.resize(bytes.size() + count);
      file_->read(position, count, bytes.data() + bytes.size() - count);
    };
    for (const splice& change : splices) {
      copy_up_to(change.start);
      bytes += change.inserted;
      position = change.end;
    }
    copy_up_to(file_->size());
    return bytes;
  }

  /// Values that are spread over several fields are left for protobuf to join.
  std::optional<splice> cut(const tensor_fields& fields) {
    const wire_field& values = fields.values;
    if (fields.value_field_count != 1 || values.size() < smallest_payload_bytes ||
        values.number == onnx::TensorProto::kStringDataFieldNumber) {
      return std::nullopt;
    }
    onnx::TensorProto note;
    add_external_key(note, cut_key, text(cuts_.size()));
    cuts_.push_back(values);
    return splice{values.start, values.end, note.SerializeAsString()};
  }

  /// A file that is cut between two of its outermost fields is still valid protobuf.
  void require_whole(const onnx::ModelProto& skeleton) const {
    constexpr int first_ir_with_opsets = 3;
    if (skeleton.ir_version() <= 0) {
      fail("not-a-model", "this is protobuf data, but not an ONNX model: it has no IR version",
           "It may be a TensorFlow or Caffe model, or a lone graph. Export it as an ONNX model.");
    }
    const bool lacks_opsets =
        skeleton.opset_import().empty() && skeleton.ir_version() >= first_ir_with_opsets;
    if (skeleton.has_graph() && !lacks_opsets) return;
    fail("truncated",
         text("the file ends at byte ", file_->size(), " with no ",
              skeleton.has_graph() ? "opset imports" : "graph",
              ", so it is truncated or not an ONNX model"),
         "Download or export it again.");
  }

  std::shared_ptr<const input_file> file_;
  std::vector<wire_field> cuts_;
};

/// The values in a field that was cut out of a tensor.
inline payload payload_in_field(const onnx::TensorProto& tensor, tensor_site site,
                                const file_span& span, int field) {
  using proto = onnx::TensorProto;
  const typed_field typed = typed_field_for(tensor.data_type());
  if (tensor.data_type() == proto::STRING ||
      (field != proto::kRawDataFieldNumber && field != typed.number)) {
    fail("payload-size", describe(tensor, site) + " has its data in the field of another type",
         "Export the model again; a tool has changed the type without the data.");
  }
  // Packed floats and doubles are laid out just as raw_data is.
  if (field == proto::kRawDataFieldNumber || field == proto::kFloatDataFieldNumber ||
      field == proto::kDoubleDataFieldNumber) {
    require_size(tensor, site, span.size);
    return payload_in_file(span);
  }
  const auto runs = std::make_shared<const varint_runs>(span);
  const auto count = runs->count();
  if (!count) {
    fail("damaged", describe(tensor, site) + " has broken data", "Download or copy it again.");
  }
  require_size(tensor, site, *count * typed.width);
  return {byte_count(tensor),
          [runs, width = typed.width](std::uint64_t offset, std::size_t size, char* target) {
            runs->decode(offset / width, size / width, width, target);
          }};
}

model load_tolerantly(const fs::path& path, std::vector<finding>& findings) {
  skeleton_reader reader(path);
  model loaded{reader.read()};
  loaded.origin->path = path;
  loaded.origin->files.push_back(reader.file());
  data_files data(*loaded.origin);
  const shape_operands shapes(loaded.skeleton);

  // False for a tensor whose data file has been reported already.
  const auto find_values = [&](onnx::TensorProto& tensor, tensor_site site) {
    const auto cut = reader.take_cut(tensor);
    require_sane_shape(tensor, site);
    if (is_external(tensor)) {
      if (shapes.has(tensor, site)) {
        loaded.origin->warnings.push_back(
            {severity::warning, "external-shape",
             describe(tensor, site) + " is in a data file, where shape inference cannot read it",
             "Any model that fewbits writes has it in the model file."});
      }
      const auto span = data.locate(tensor, site);
      if (span) loaded.payloads->assign(tensor, payload_in_file(*span));
      return span.has_value();
    }
    if (cut) {
      const file_span span{reader.file(), cut->body, cut->size()};
      const auto field = static_cast<int>(cut->number);
      loaded.payloads->assign(tensor, payload_in_field(tensor, site, span, field), field);
    } else {
      tensor.clear_external_data();
      require_resident_values(tensor, site);
    }
    return true;
  };
  for_each_tensor(loaded.skeleton, [&](onnx::TensorProto& tensor, tensor_site site) {
    constexpr std::size_t most_findings = 1000;
    try {
      if (find_values(tensor, site)) return;
    } catch (const error& failure) {
      if (failure.findings().front().code == "limit") throw;
      findings.push_back(failure.findings().front());
      if (findings.size() >= most_findings) throw error(std::exchange(findings, {}));
    }
    clear_values(tensor);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  });
  return loaded;
}

} // namespace detail

model load(const std::filesystem::path& path) {
  return detail::about_file(path, [&path] {
    std::vector<finding> findings;
    model loaded = detail::load_tolerantly(path, findings);
    detail::throw_errors(findings);
    return loaded;
  });
}

} // namespace fewbits::rewriter
