// Puts a GGUF model in its place, whole or not at all.
#pragma once

#include "../files/transaction.hpp"
#include "read.hpp"
#include "write.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace fewbits::safetensors::detail {

/// Whether a file could be another conversion of a model: they share tensors, those have one shape,
/// and the small ones that no conversion touches have the same bytes.
inline bool could_be_a_form_of(const gguf_model& model, const fs::path& path) {
  contents old;
  try {
    old = read_gguf(path);
  } catch (const error&) {
    return true;
  }
  bool shares_one = old.tensors.empty() && model.tensors.empty();
  for (const gguf_tensor& ours : model.tensors) {
    const tensor* const theirs = find_named(old.tensors, ours.name);
    if (theirs == nullptr) continue;
    const auto start_of = [](const tensor& next) {
      const payload all = stored_bytes(next);
      return part_of(all, 0, std::min<std::uint64_t>(all.size, 4096)).read_all();
    };
    const bool is_untouched = ours.stored == 0 && ours.head_size == 0 &&
                              theirs->source->type == ours.source.source->type &&
                              theirs->shape.size() == 1;
    if (theirs->shape != ours.source.shape ||
        (is_untouched && start_of(*theirs) != start_of(ours.source))) {
      return false;
    }
    shares_one = true;
  }
  return shares_one;
}

class gguf_destination {
public:
  /// Fails, before any work is done, if `count` files cannot go there.
  gguf_destination(const contents& source, const gguf_model& model, const fs::path& path,
                   std::size_t count)
      : origin_(source.origin), paths_(paths_for(path, count)),
        place_(place_for_file(file_kinds::gguf, paths_.front(), origin_)) {
    if (replaces_a_neighbour(place_, origin_) && !could_be_a_form_of(model, path)) {
      refuse_other_model(path, "other tensors or other values");
    }
  }

  [[nodiscard]] const std::vector<fs::path>& paths() const { return paths_; }

  /// Writes everything under temporary names, and puts it in place if `is_good` then says so.
  bool write(gguf_writer& files, const convert_options& options,
             const std::function<bool()>& is_good) const {
    transaction all(place_);
    for (std::size_t at = 1; at < paths_.size(); ++at) all.add_file(paths_[at].filename().string());
    all.write_each(files.sizes(), [&](const std::vector<output_file>& outputs) {
      files.fill(outputs, options);
      for (const auto& file : origin_.files) file->require_unchanged();
      if (place_.is_input) origin_.require_in_place();
    });
    if (!is_good()) return false;
    all.commit();
    return true;
  }

private:
  /// Several files cannot change places with others at one instant, so none may be there.
  static std::vector<fs::path> paths_for(const fs::path& path, std::size_t count) {
    const split_name name(path);
    std::vector<fs::path> paths{path};
    if (count > 1) paths.clear();
    for (std::size_t number = 1; count > 1 && number <= count; ++number) {
      paths.push_back(path.parent_path() / name.of_part(number, count));
      if (!is_taken(paths.back())) continue;
      refuse_output(
          paths.back(), "the output would replace a part of a split model",
          "Give the output another name, or delete the old parts if you do not need them.");
    }
    return paths;
  }

  const model_origin& origin_;
  std::vector<fs::path> paths_;
  file_place place_;
};

} // namespace fewbits::safetensors::detail
