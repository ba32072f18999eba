// Puts a converted checkpoint in its place, whole or not at all: as a lone file, or as a folder.
#pragma once

#include <fewbits/files/folder_transaction.hpp>
#include <fewbits/files/transaction.hpp>
#include <fewbits/safetensors/shards.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// The files of a model that another is to replace, as paths within its folder.
inline std::set<fs::path> files_of_model(const fs::path& head) {
  std::set<fs::path> files{head.filename(), modelopt_config_name};
  if (!is_index_file(head)) return files;
  const input_file index(head);
  for (const fs::path name :
       about_file(head, [&index] { return shards_in(read_document(index)); })) {
    if (is_weights_file(name)) files.insert(name.lexically_normal());
  }
  return files;
}

class destination {
public:
  /// Fails, before any work is done, if the model cannot go there.
  destination(const contents& model, fs::path path, bool overwrite, convert_report& report)
      : model_(model), path_(std::move(path)) {
    if (!model.is_folder) {
      if (path_.extension() == ".onnx") {
        refuse("a checkpoint has no graph, so it cannot become an ONNX model");
      }
      require_replaceable(path_, "model.safetensors");
      return;
    }
    if (is_weights_file(path_) || is_index_file(path_) || path_.extension() == ".onnx") {
      refuse("a folder or an index gives a folder, and the output has the name of a file");
    }
    require_replaceable_folder(path_);
    if (place_of_folder(path_) == place_of_folder(model.folder())) {
      obsolete_ = files_of_model(model.origin.path);
      return;
    }
    if (is_taken(path_) && !entries_in(path_).empty()) {
      if (!overwrite) {
        fail("output", "the output is a folder that is not empty",
             text("Name a new folder, or add ", control::overwrite, "."), path_.string());
      }
      const auto head = find_head(path_);
      if (!head || stem_of(*head) != stem_of(model.origin.path)) {
        fail("output",
             "the output is a folder that holds something other than a model of this name",
             "Name a new or an empty folder.", path_.string());
      }
      obsolete_ = files_of_model(*head);
    }
    open_side_files(report);
  }

  /// Writes everything under a temporary name, and puts it in place if `is_good` then says so.
  bool write(shard_writer& shards, const document& config, const work_options& work,
             const std::function<bool()>& is_good) const {
    const auto fill = [&](const std::vector<output_file>& outputs) {
      shards.fill(outputs, work);
      for (const auto& file : model_.origin.files) file->require_unchanged();
    };
    if (!model_.is_folder) {
      transaction file(path_);
      file.write_head(shards.files().front().size,
                      [&](const output_file& output) { fill({output}); });
      if (!is_good()) return false;
      file.commit();
      return true;
    }

    folder_transaction folder(path_);
    const auto add = [&folder](const fs::path& name, const std::string& bytes) {
      folder.create(name, bytes.size()).write(0, bytes);
    };
    if (!config.is_null()) add(config_name, document_text(config));
    if (!model_.index.is_null()) add(model_.origin.path.filename(), shards.index());
    std::vector<output_file> outputs;
    for (const shard_writer::file& next : shards.files()) {
      outputs.push_back(next.name.empty() ? output_file{} : folder.create(next.name, next.size));
    }
    fill(outputs);
    if (!is_good()) return false;
    copy_side_files(folder, work);
    folder.commit(obsolete_);
    return true;
  }

private:
  [[noreturn]] void refuse(const char* message) const {
    fail("usage", message, model_.is_folder ? "Name a folder." : "Name a .safetensors file.");
  }

  /// A link that leads out of the folder is not followed: the result may well be published.
  void open_side_files(convert_report& report) {
    std::set<fs::path> rewritten = {model_.origin.path.filename(), config_name,
                                    modelopt_config_name};
    for (const shard& next : model_.shards) {
      rewritten.insert(fs::path(next.name).lexically_normal());
    }
    const side_files found = find_side_files(model_.folder());
    for (const fs::path& name : found.other_weights) {
      if (rewritten.count(name) == 0) report.not_copied.push_back(name.string());
    }
    model_origin origin{model_.origin.path, {}, {}, {}};
    data_folder source(origin);
    for (const fs::path& name : found.wanted) {
      if (rewritten.count(name) != 0) continue;
      try {
        side_files_.emplace_back(name, source.open(name.string(), "the model"));
      } catch (const error& failure) {
        finding& cause = report.warnings.emplace_back(failure.findings().front());
        cause.level = severity::warning;
        cause.message += ", so it was not copied";
      }
    }
  }

  void copy_side_files(folder_transaction& folder, const work_options& work) const {
    std::vector<output_file> outputs;
    std::vector<stream_extent> extents;
    for (const auto& [name, file] : side_files_) {
      outputs.push_back(folder.create(name, file->size()));
      extents.push_back({file->size(), payload::usual_grain});
    }
    for_each_piece(extents, "writing", work, [&](const piece& part) {
      outputs[part.stream].write(part.offset,
                                 side_files_[part.stream].second->read(part.offset, part.size));
    });
  }

  const contents& model_;
  fs::path path_;
  std::set<fs::path> obsolete_;
  std::vector<std::pair<fs::path, std::shared_ptr<const input_file>>> side_files_;
};

} // namespace fewbits::safetensors::detail
