// What goes from a folder whose model is replaced, and what must not be left behind there.
#pragma once

#include "../files/folder_transaction.hpp"
#include "recognize.hpp"
#include "side_files.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::safetensors::detail {

/// The files that a conversion writes anew, as the input has them.
inline file_set rewritten_files(const checkpoint_files& model) {
  file_set files{model.origin.path.filename()};
  if (!model.config.is_null()) files.insert(config_name_in(model.folder()));
  if (!model.mistral_config.is_null()) files.insert(mistral_config_name);
  for (const shard& next : model.shards) files.insert(fs::path(next.name).lexically_normal());
  return files;
}

/// Whether a folder is one model's, and not a collection of them or somebody's work. A new
/// repository counts too. `head` is the name that the new model starts from.
inline bool is_models_folder(const fs::path& folder, const fs::path& head) {
  bool has_weights = false, has_own_safetensors = false, has_other_safetensors = false;
  bool has_more_than_git = false;
  for (const fs::directory_entry& entry : entries_in(folder)) {
    const fs::path& path = entry.path();
    const weights_name name(path);
    const bool is_own = name.is_loaded() || path.filename() == head;
    has_weights = has_weights || is_own || name.is_safetensors();
    if (name.is_safetensors()) (is_own ? has_own_safetensors : has_other_safetensors) = true;
    has_more_than_git = has_more_than_git || !is_named(path.filename(), ".git .gitattributes");
  }
  if (config_in(folder)) return has_weights || !model_type_in(folder).empty();
  return (has_own_safetensors && !has_other_safetensors) || !has_more_than_git;
}

/// The shards that the indexes in a folder name, wherever they lie.
inline file_set indexed_files_in(const fs::path& folder) {
  file_set files;
  for (const fs::path& index : paths_named(folder, folder_names::indexes)) {
    if (!weights_name(index).is_loaded()) continue;
    std::set<std::string> names;
    add_strings(document_or_null(index), "weight_map", names);
    for (const std::string& name : names) {
      if (!weights_name(name).format.empty()) files.insert(fs::path(name).lexically_normal());
    }
  }
  return files;
}

/// In place, all stays but what is written anew and what described the old quantisation.
inline file_set obsolete_in_place(const checkpoint_files& model) {
  file_set obsolete = rewritten_files(model);
  for (const shard& next : model.shards) {
    const fs::path path = model.folder() / next.name;
    if (const auto other = index_listing(path, model.origin.path.filename())) {
      refuse_output(path, text("this would be replaced, and ", other->string(), " needs it too"),
                    "Write to a new folder instead.");
    }
  }
  for (const fs::path& path : paths_named(model.folder(), folder_names::of_quantization)) {
    obsolete.insert(path.filename());
  }
  return obsolete;
}

/// Another model goes whole, and so does each of its parts that one of the `new_files` lands in.
inline file_set obsolete_of_other_model(const fs::path& folder, const file_set& new_files) {
  file_set obsolete = files_of_model_in(folder);
  obsolete.merge(indexed_files_in(folder));
  file_set parts;
  for (const fs::path& name : new_files) {
    obsolete.insert(name);
    if (name.has_parent_path()) parts.insert(*name.begin());
  }
  for (const fs::path& part : parts) {
    const auto old = stamp_of(folder / part);
    obsolete.merge(old && old->is_folder() ? files_of_model_in(folder, part) : file_set{part});
  }
  obsolete.insert("genai_config.json");
  return obsolete;
}

/// Fails if the model may not replace what is in the folder. `copied` is to go beside it.
inline replaced_folder plan_replacement(const checkpoint_files& model, const folder_place& place,
                                        file_set copied) {
  if (!place.is_occupied) return {};
  if (!place.is_input && !is_models_folder(place.path, model.origin.path.filename())) {
    refuse_output(place.shown, "the output is a folder that is not empty, and is no model's",
                  "Name a new or an empty folder.");
  }
  replaced_folder old{list_all(place.path), {}};
  if (place.is_input) model.origin.require_in_place();
  copied.insert(model.origin.path.filename());
  for (const fs::path& name :
       place.is_input ? obsolete_in_place(model) : obsolete_of_other_model(place.path, copied)) {
    const auto found = old.contents.find(name);
    if (found == old.contents.end() || found->second.is_folder()) continue;
    require_unprotected(place.shown / name);
    if (name.has_parent_path()) require_unprotected(place.shown / name.parent_path());
    old.obsolete.insert(name);
  }
  return old;
}

/// The weights that stay at the top of a folder, and that loaders know by name.
inline std::vector<fs::path> weights_left_in(const replaced_folder& old) {
  std::vector<fs::path> left;
  for (const auto& [name, stamp] : old.contents) {
    if (name.has_parent_path() || stamp.is_folder() || old.obsolete.count(name) != 0) continue;
    const weights_name parts(name);
    if ((parts.is_loaded() && !parts.is_adapter()) || name.extension() == ".gguf") {
      left.push_back(name);
    }
  }
  return left;
}

/// Whether weights that suit one config suit the other, since a loader casts them to its dtype.
inline bool differ_only_in_dtype(const document& before, const document& after) {
  const document changes = document::diff(before, after);
  return std::all_of(changes.begin(), changes.end(), [](const document& change) {
    return ends_with(string_in(member(change, "path")), "dtype");
  });
}

/// Whether what describes a file also describes the one with this `header`: each tensor is as it
/// was, or has gone from one wide float to another.
inline bool has_same_tensors(const input_file& file, std::string_view header) {
  const auto outline = [](std::string_view json) {
    document tensors = document::parse(json, nullptr, false);
    if (!tensors.is_object()) return document();
    tensors.erase("__metadata__");
    for (document& entry : tensors) {
      const std::string_view type = string_in(member(entry, "dtype"));
      entry = document::array(
          {is_listed(type, "F64 F32 F16 BF16") ? "wide" : type, member(entry, "shape")});
    }
    return tensors;
  };
  const auto length = static_cast<std::size_t>(little_endian(file.start(prefix_size)));
  return outline(file.read(prefix_size, length)) == outline(header.substr(prefix_size));
}

/// Whether two tensors of one name could be one, before and after a conversion. That keeps a shape,
/// and the bytes too unless it changes the type.
inline bool could_be_one(const tensor& ours, const stored_tensor& theirs) {
  if (ours.source->scaled || !ours.source->type->number || !theirs.type->number) return true;
  if (ours.shape != theirs.shape) return false;
  if (ours.source->type != theirs.type) return true;
  const auto start_of = [](const file_span& span) {
    constexpr std::uint64_t enough = 4096;
    return span.file->read(span.offset, std::size_t(std::min(span.size, enough)));
  };
  return start_of(ours.source->span) == start_of(theirs.span);
}

/// Whether a file could be a conversion of a model. So it could if either has no tensor to go by.
inline bool could_be_a_form_of(const contents& model, const fs::path& path) {
  std::vector<stored_tensor> old;
  try {
    old = read_header(std::make_shared<const input_file>(path)).tensors;
  } catch (const error&) {
    return true;
  }
  bool shares_one = old.empty() || model.tensors.empty();
  for (const stored_tensor& theirs : old) {
    const tensor* const ours = find_named(model.tensors, without(theirs.name, "_packed"));
    if (ours != nullptr && !could_be_one(*ours, theirs)) return false;
    shares_one = shares_one || ours != nullptr;
  }
  return shares_one;
}

} // namespace fewbits::safetensors::detail
