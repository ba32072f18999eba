// A PEFT adapter in a model's own folder. transformers applies it as it loads the model, and
// fewbits never does.
#pragma once

#include "../files/model_folder.hpp"
#include "files.hpp"

#include <algorithm>

namespace fewbits::safetensors::detail {

/// Both its config and its weights.
inline bool holds_adapter(const fs::path& folder) {
  if (!is_taken(folder / "adapter_config.json")) return false;
  const auto entries = entries_in(folder);
  return std::any_of(entries.begin(), entries.end(), [](const fs::directory_entry& entry) {
    return weights_name(entry.path().filename()).is_adapter();
  });
}

inline bool has_adapter(const checkpoint_files& model) {
  return model.is_folder && !weights_name(model.origin.path).is_adapter() &&
         holds_adapter(model.folder());
}

inline finding unapplied_adapter(const checkpoint_files& model, severity level,
                                 const char* consequence) {
  return {level, "adapter", text("the folder holds a LoRA or other adapter, and ", consequence),
          "Merge it with PEFT's merge_and_unload, or move it out of the folder.",
          model.folder().string()};
}

inline void require_no_adapter(const checkpoint_files& model, const char* consequence) {
  if (has_adapter(model)) throw error(unapplied_adapter(model, severity::error, consequence));
}

} // namespace fewbits::safetensors::detail
