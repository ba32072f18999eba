// Finds a tensor's external data.
#pragma once

#include "model.hpp"

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

namespace fewbits::rewriter::detail {

/// The data files of one model.
class data_files {
public:
  explicit data_files(model_origin& origin) : origin_(origin), folder_(origin) {}

  /// Where the values of an external tensor are. Gives nothing if its file has already been
  /// reported as unusable.
  std::optional<file_span> locate(const onnx::TensorProto& tensor, tensor_site site) {
    const reference wanted = read_reference(tensor, site);
    if (wanted.length) require_size(tensor, site, *wanted.length);
    const auto [known, is_new] = by_location_.try_emplace(wanted.location);
    if (is_new) known->second = folder_.open(wanted.location, describe(tensor, site));
    if (!known->second) return std::nullopt;

    file_span span{known->second, wanted.offset, byte_count(tensor)};
    if (span.offset <= span.file->size() && span.size <= span.file->size() - span.offset) {
      return span;
    }
    known->second.reset();
    const std::string message = text(
        "the data file ", quote(wanted.location), " is too short: it has ", span.file->size(),
        " bytes, but ", describe(tensor, site), " needs ", span.size, " from byte ", span.offset);
    if (is_lfs_pointer(*span.file)) {
      fail("lfs-pointer", message + "; it is a Git LFS pointer", "Run `git lfs pull`.");
    }
    fail("data-short", message, "Download or copy the data file again.");
  }

private:
  struct reference {
    std::string location;
    std::uint64_t offset = 0;
    std::optional<std::uint64_t> length;
  };

  reference read_reference(const onnx::TensorProto& tensor, tensor_site site) {
    const auto fail_reference = [&](const std::string& problem) {
      fail("data-reference", text("the external data of ", describe(tensor, site), " ", problem),
           "Export the model again.");
    };
    const auto number_in = [&](const onnx::StringStringEntryProto& entry) {
      const auto number = parse_count(entry.value());
      if (!number) fail_reference(text("has the ", entry.key(), " ", quote(entry.value())));
      return number.value_or(0);
    };
    reference found;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") {
        found.location = entry.value();
      } else if (entry.key() == "offset") {
        found.offset = number_in(entry);
      } else if (entry.key() == "length") {
        found.length = number_in(entry);
      } else if (entry.key() != "checksum" && unknown_keys_.insert(entry.key()).second) {
        origin_.warnings.push_back(
            {severity::warning, "data-key",
             text("the external data of ", describe(tensor, site), " has the unknown key ",
                  quote(entry.key()), ", which ONNX Runtime refuses"),
             "Any model that fewbits writes leaves the key out."});
      }
    }
    if (found.location.empty()) fail_reference("has no location");
    if (tensor.data_type() == onnx::TensorProto::STRING) fail_reference("cannot hold strings");
    // Some exporters write a length of 0 to mean "not given", and runtimes read it so.
    if (found.length == 0) found.length.reset();
    return found;
  }

  model_origin& origin_;
  data_folder folder_;
  std::map<std::string, std::shared_ptr<const input_file>> by_location_; // null if unusable
  std::set<std::string> unknown_keys_;
};

} // namespace fewbits::rewriter::detail
