// Finds a tensor's external data, without letting a model reach files that are not its own.
#pragma once

#include <fewbits/onnx/io/model.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <system_error>

namespace fewbits::rewriter::detail {

/// Whether `path` is `folder` or lies below it. Both are canonical.
inline bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

/// Whether a location, judged by its spelling alone, stays in the model's folder.
inline bool is_relative_location(const std::string& location) {
  const fs::path normal = fs::path(location).lexically_normal();
  const bool on_a_drive = location.find(":\\") == 1 || location.find(":/") == 1;
  return !normal.empty() && !normal.is_absolute() && *normal.begin() != ".." && !on_a_drive &&
         location.find('\0') == std::string::npos;
}

/// The data files of one model.
class data_files {
public:
  /// Locations are resolved beside the model's path as given: in a download cache, the data has
  /// its proper name only there.
  explicit data_files(model_origin& origin)
      : origin_(origin), folder_(folder_of(origin.path)), real_folder_(fs::canonical(folder_)),
        blob_folder_(fs::canonical(origin.path).parent_path()) {}

  /// Where the values of an external tensor are. Gives nothing if its file has already been
  /// reported as unusable.
  std::optional<file_span> locate(const onnx::TensorProto& tensor, tensor_site site) {
    const reference wanted = read_reference(tensor, site);
    if (wanted.length) require_size(tensor, site, *wanted.length);
    const auto [known, is_new] = by_location_.try_emplace(wanted.location);
    if (is_new) known->second = open(wanted.location, describe(tensor, site));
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
    reference found;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") {
        found.location = entry.value();
      } else if (entry.key() == "offset" || entry.key() == "length") {
        const auto number = parse_count(entry.value());
        if (!number) fail_reference(text("has the ", entry.key(), " ", quote(entry.value())));
        (entry.key() == "offset" ? found.offset : found.length.emplace()) = number.value_or(0);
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

  std::shared_ptr<const input_file> open(const std::string& location, const std::string& tensor) {
    const std::string subject = text("the data file ", quote(location), " of ", tensor);
    const auto fail_outside = [&subject](const char* how) {
      fail("data-outside", text(subject, how, " outside the model's folder"),
           "If you trust the model, copy the data into its folder under a relative name.");
    };
    if (!is_relative_location(location)) fail_outside(" is");

    std::error_code problem;
    const fs::path real = fs::canonical(folder_ / location, problem);
    if (problem == std::errc::no_such_file_or_directory) {
      fail("data-missing", subject + " is missing",
           text("Put it at ", (folder_ / location).string(), "; a model needs all its files."));
    }
    if (problem) fail_system("open the data file", folder_ / location, problem.value());
    // A download cache links the model and its data into one flat folder of blobs.
    if (!is_within(real, real_folder_) && real.parent_path() != blob_folder_) {
      fail_outside(" is a link to a place");
    }

    constexpr std::size_t most_held_open = 8;
    auto& file = by_real_path_[real];
    if (!file) {
      file = std::make_shared<const input_file>(real, origin_.files.size() < most_held_open);
      origin_.files.push_back(file);
    }
    origin_.locations.push_back(location);
    return file;
  }

  static bool is_lfs_pointer(const input_file& file) {
    constexpr std::string_view start = "version https://git-lfs";
    return file.size() >= start.size() && file.read(0, start.size()) == start;
  }

  model_origin& origin_;
  fs::path folder_, real_folder_, blob_folder_;
  std::map<std::string, std::shared_ptr<const input_file>> by_location_;
  std::map<fs::path, std::shared_ptr<const input_file>> by_real_path_;
  std::set<std::string> unknown_keys_;
};

} // namespace fewbits::rewriter::detail
