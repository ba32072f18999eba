// Puts a converted checkpoint in its place, whole or not at all: as a lone file, or as a folder.
#pragma once

#include "../files/folder_transaction.hpp"
#include "../files/transaction.hpp"
#include "config.hpp"
#include "old_model.hpp"
#include "shards.hpp"
#include "side_files.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

class destination {
public:
  /// Fails, before any work is done, if the model cannot go there.
  destination(const contents& model, const fs::path& path, bool overwrite, convert_report& report)
      : model_(model) {
    if (!model.is_folder) {
      if (path.extension() == ".onnx") {
        refuse("a checkpoint has no graph, so it cannot become an ONNX model");
      }
      if (model.gguf && !is_weights_file(path)) {
        fail("usage", "a GGUF model gives a file, whose name says of which kind",
             "Name a .gguf or a .safetensors file.");
      }
      file_ = place_for_file(file_kinds::safetensors, path, model.origin);
      if (replaces_a_neighbour(*file_, model.origin) && !could_be_a_form_of(model, path)) {
        refuse_other_model(path, "other tensors or other values");
      }
      return;
    }
    if (is_weights_file(path) || is_index_file(path) || path.extension() == ".onnx") {
      refuse("a folder or an index gives a folder, and the output has the name of a file");
    }
    folder_ = place_for_folder(path, model.origin, overwrite);
    old_ =
        plan_replacement(model, folder_, folder_.is_input ? file_set{} : open_side_files(report));
    report_on_old_files(report);
  }

  /// Writes everything under a temporary name, and puts it in place if `is_good` then says so.
  bool write(shard_writer& shards, const document& config, const work_options& work,
             const std::function<bool()>& is_good) const {
    return file_ ? write_file(*file_, shards, work, is_good)
                 : write_folder(shards, config, work, is_good);
  }

private:
  [[noreturn]] void refuse(const char* message) const {
    fail("usage", message, model_.is_folder ? "Name a folder." : "Name a .safetensors file.");
  }

  void fill(shard_writer& shards, const std::vector<output_file>& outputs,
            const work_options& work) const {
    shards.fill(outputs, work);
    for (const auto& file : model_.origin.files) file->require_unchanged();
    if (file_ ? file_->is_input : folder_.is_input) model_.origin.require_in_place();
  }

  bool write_file(const file_place& place, shard_writer& shards, const work_options& work,
                  const std::function<bool()>& is_good) const {
    const shard_writer::file& only = shards.files().front();
    const auto owner = place.is_input ? file_describing(place.path) : std::nullopt;
    if (owner && !has_same_tensors(*model_.origin.files.front(), only.header)) {
      refuse_output(place.path, text(owner->string(), " would no longer describe these weights"),
                    "Convert their folder instead, or give the output another name.");
    }
    transaction file(place);
    file.write_each({only.size}, [&](const auto& outputs) { fill(shards, outputs, work); });
    if (!is_good()) return false;
    file.commit();
    return true;
  }

  bool write_folder(shard_writer& shards, const document& config, const work_options& work,
                    const std::function<bool()>& is_good) const {
    require_no_other_weights_under(config);
    folder_transaction folder(folder_, old_, readers_of({}));
    const auto add = [&](const fs::path& name, const std::string& bytes) {
      folder.create(name, bytes.size(), readers_of(name)).write(0, bytes);
    };
    if (!config.is_null()) add(config_name_in(model_.folder()), document_text(config));
    if (document second = model_.mistral_config; !second.is_null()) {
      retype(second, type_in_config(config));
      add(mistral_config_name, document_text(second));
    }
    if (!model_.index.is_null()) add(model_.origin.path.filename(), shards.index());
    privacy of_weights;
    for (const shard& next : model_.shards) {
      of_weights = of_weights.and_of(stamp_behind(model_.folder() / next.name));
    }
    std::vector<output_file> outputs;
    for (const shard_writer::file& next : shards.files()) {
      outputs.push_back(next.name.empty() ? output_file{}
                                          : folder.create(next.name, next.size, of_weights));
    }
    fill(shards, outputs, work);
    if (!is_good()) return false;
    copy_side_files(folder, work);
    folder.commit();
    return true;
  }

  /// Those who may read something in the input's folder.
  [[nodiscard]] privacy readers_of(const fs::path& name) const {
    return privacy().and_of(stamp_behind(model_.folder() / name));
  }

  /// Variants share one config, and a loader that is asked for another would read it wrongly.
  void require_no_other_weights_under(const document& config) const {
    for (const fs::path& name : weights_left_in(old_)) {
      if (!weights_name(name).is_safetensors() || differ_only_in_dtype(model_.config, config)) {
        continue;
      }
      refuse_output(folder_.shown / name,
                    "these weights share the model's config, which would no longer describe them",
                    "Write to a new folder instead, or move them out of this one.");
    }
  }

  void report_on_old_files(convert_report& report) const {
    if (folder_.is_input) {
      for (const fs::path& name : old_.obsolete) {
        if (is_named(name, folder_names::of_quantization))
          report.not_copied.push_back(name.string());
      }
    }
    const std::vector<fs::path> left = weights_left_in(old_);
    if (left.empty()) return;
    report.warnings.push_back({severity::warning, "other-weights",
                               text("the folder still has other weights: ",
                                    first_and_more(left[0].string(), left.size())),
                               "They are as they were. Delete them if you do not need them.",
                               folder_.shown.string()});
  }

  /// Returns their names. A link that leads out of the folder is not followed: the result may well
  /// be published.
  file_set open_side_files(convert_report& report) {
    const fs::path root = real_path(model_.folder());
    file_set written = rewritten_files(model_), copied;
    model_origin origin{model_.origin.path, {}, {}, {}};
    data_folder source(origin);
    for (const fs::path& name : side_files_of(model_.folder(), report.warnings)) {
      if (written.count(name) != 0) continue;
      if (is_within(root / name, folder_.path) || is_within(real_path(root / name), folder_.path)) {
        refuse_output(folder_.shown, text("the output's folder holds the input's ", name.string()),
                      "Name a new folder.");
      }
      try {
        side_files_.emplace_back(name, source.open(name.string(), "the model"));
        copied.insert(name);
      } catch (const error& failure) {
        if (weights_name(name).is_loaded()) throw; // their config must not go without them
        finding& cause = report.warnings.emplace_back(failure.findings().front());
        cause.level = severity::warning;
        cause.message += ", so it was not copied";
      }
    }
    written.insert(copied.begin(), copied.end());
    if (is_within(folder_.path, root)) written.insert(folder_.path.lexically_relative(root));
    report.not_copied = all_but(written, root);
    return copied;
  }

  void copy_side_files(folder_transaction& folder, const work_options& work) const {
    std::vector<output_file> outputs;
    std::vector<stream_extent> extents;
    for (const auto& [name, file] : side_files_) {
      fs::path inner;
      for (const fs::path& part : name.parent_path()) {
        inner /= part;
        folder.create_folder(inner, readers_of(inner));
      }
      outputs.push_back(folder.create(name, file->size(), privacy().and_of(file->stamp()),
                                      file->stamp().mode & 0777U));
      extents.push_back({file->size(), payload::usual_grain});
    }
    for_each_piece(extents, "writing", work, [&](const piece& part) {
      outputs[part.stream].write(part.offset,
                                 side_files_[part.stream].second->read(part.offset, part.size));
    });
    for (const auto& [name, file] : side_files_) file->require_unchanged();
  }

  const contents& model_;
  std::optional<file_place> file_; // for a lone file; the rest is for a folder
  folder_place folder_;
  replaced_folder old_;
  std::vector<std::pair<fs::path, std::shared_ptr<const input_file>>> side_files_;
};

} // namespace fewbits::safetensors::detail
