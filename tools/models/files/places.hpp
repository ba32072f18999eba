// Where a file or a folder may be written. Every output is decided here, before any work is done.
#pragma once

#include "kinds.hpp"
#include "mark.hpp"
#include "model_folder.hpp"
#include "origin.hpp"
#include "renaming.hpp"

#include <cerrno>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

namespace fewbits::rewriter::detail {

[[noreturn]] inline void refuse_output(const fs::path& path, std::string message,
                                       std::string advice) {
  fail("output", std::move(message), std::move(advice), path.string());
}

/// Whether we may not write to a file or a folder, or its mode lets nobody, which stops root here
/// too. Renaming over it would get round its mode.
inline bool is_write_protected(const fs::path& path) {
  const auto found = stamp_of(path);
  return found && (found->is_file() || found->is_folder()) &&
         ((found->mode & 0222U) == 0 ||
          (::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES));
}

inline void require_unprotected(const fs::path& path) {
  if (!is_write_protected(path)) return;
  refuse_output(path, "this is write-protected, and the output would replace it",
                "Choose another name for the output, or make this writable.");
}

/// What holds for any output. `place` is `shown` with the links up to its folder followed.
inline void require_usable(const fs::path& shown, const fs::path& place) {
  std::error_code ignored;
  if (!fs::is_directory(place.parent_path(), ignored)) {
    refuse_output(shown, "the output's folder does not exist", "Create the folder first.");
  }
  if (is_in_download_cache(place)) {
    refuse_output(shown,
                  "the output is inside the Hugging Face cache, where other programs would take it "
                  "for the original",
                  "Name a place outside the cache.");
  }
}

// Files

/// A path for a file, and what was there when it was looked at.
struct file_place {
  fs::path path;
  std::optional<file_stamp> old;
  privacy readers;
  bool is_input = false; ///< Whether a model is to replace the file that it came from.

  explicit file_place(fs::path at, const privacy& of_input = {})
      : path(std::move(at)), old(stamp_of(path)), readers(of_input.and_of(stamp_behind(path))) {}

  /// Fails unless `now` has what the place had.
  void require_as_seen(const fs::path& now) const {
    if (stamp_of(now) != old) fail_changed_meanwhile(path);
  }
};

/// A file that is there must be empty or of this kind, and no part of a model.
inline void require_replaceable(const file_kind& kind, const fs::path& path) {
  constexpr const char* advice =
      "Give the output another name, or delete this file if you do not need it.";
  const auto found = stamp_behind(path);
  if (!found) refuse_output(path, "the output is a link that leads nowhere", advice);
  if (found->size != 0 && !kind.is_kind_of(input_file(path))) {
    refuse_output(path, text("the output would replace a file that is not ", kind.what), advice);
  }
  if (!kind.is_model()) return;
  if (const auto owner = file_describing(path)) {
    refuse_output(path, text("the output would replace weights that belong with ", owner->string()),
                  advice);
  }
  if (weights_name(path).is_shard) {
    refuse_output(path, "the output would replace a shard of a model", advice);
  }
}

/// A name must not make a loader take the file for what it is not, or for another model's.
inline void require_harmless_name(const file_kind& kind, const fs::path& path,
                                  const model_origin& input) {
  for (const file_kind* other : file_kinds::all) {
    if (other == &kind || !is_named(path.filename(), other->model_names)) continue;
    fail("usage", text("the output has the name of ", other->what, ", and would not be one"),
         text("Give it a name such as ", kind.example_name, "."), path.string());
  }
  constexpr const char* advice = "Give the output another name, or another folder.";
  if (!is_named(path.filename(), kind.model_names)) {
    if (!is_read_by_loaders(path)) return;
    refuse_output(path, "a loader would take the output for a file of the model beside it", advice);
  }
  if (const auto index = index_listing(path)) {
    refuse_output(path, text("the output would become a shard of ", index->string()), advice);
  }
  const bool is_from_there = real_path(folder_of(input.path)) == real_path(folder_of(path));
  if (const auto other = weights_disturbed_by(path, is_from_there)) {
    refuse_output(path,
                  text("a loader could read the output with, or in place of, ", other->string()),
                  advice);
  }
}

/// Fails unless a file of this kind, made from `input`, may be put at this path.
inline file_place place_for_file(const file_kind& kind, const fs::path& path,
                                 const model_origin& input = {}) {
  file_place place(path, input.readers(path));
  const auto found = stamp_behind(path);
  if (!path.has_filename() || (found && found->is_folder())) {
    refuse_output(path, "the output must be a file, not a folder",
                  text("Give it a name such as ", kind.example_name, "."));
  }
  require_usable(path, entry_of(path));
  if (found && !found->is_file()) {
    refuse_output(path, "the output is not a regular file",
                  kind.is_model()
                      ? text("Name a file, or use ", control::dry_run, " to write nothing.")
                      : "Name a file.");
  }
  require_unprotected(path);
  input.require_spared_by(path);
  if (found && &kind == &file_kinds::safetensors) {
    if (const auto model = onnx_model_reading(path)) {
      refuse_output(path, text("the output would replace the data of ", model->string()),
                    "Give the output another name.");
    }
  }
  place.is_input = kind.is_model() && input.is_at(path);
  if (place.is_input) {
    input.require_in_place();
  } else {
    if (place.old) require_replaceable(kind, path);
    require_harmless_name(kind, path, input);
  }
  return place;
}

/// Whether the output would replace a neighbour of the input that is no earlier result. A shell's
/// glob names two neighbours, so that one must be a form of the same model. A link's target stays.
inline bool replaces_a_neighbour(const file_place& place, const model_origin& input) {
  return place.old && place.old->is_file() && place.old->size != 0 && !place.is_input &&
         !input.path.empty() &&
         real_path(folder_of(place.path)) == real_path(folder_of(input.path)) &&
         !is_marked_as_ours(place.path, *place.old);
}

[[noreturn]] inline void refuse_other_model(const fs::path& path, const char* difference) {
  refuse_output(path, text("the output would replace another model, which has ", difference),
                "Give the output another name, or delete this file if you do not need it.");
}

// Folders

/// All that is in a folder and below it, by relative path. Links are not followed.
using folder_listing = std::map<fs::path, file_stamp>;

inline folder_listing list_all(const fs::path& root, const fs::path& folder = {}) {
  folder_listing all;
  for (const fs::directory_entry& entry : entries_in(root / folder)) {
    const fs::path name = folder / entry.path().filename();
    const auto found = stamp_of(entry.path());
    if (!found) continue;
    all.emplace(name, *found);
    if (found->is_folder()) all.merge(list_all(root, name));
  }
  return all;
}

/// A path for a folder, and what was there when it was looked at.
struct folder_place {
  fs::path shown;
  fs::path path; ///< Canonical.
  std::optional<file_stamp> old;
  bool is_input = false;
  bool is_occupied = false; ///< Whether it holds anything but temporary files of ours.
};

/// Fails unless the folder of `input` may be put at this path. Whoever finds the place occupied
/// still has to see that it holds a model.
inline folder_place place_for_folder(const fs::path& path, const model_origin& input,
                                     bool may_overwrite) {
  fs::path named = path;
  while (named.has_relative_path() && (!named.has_filename() || named.filename() == ".")) {
    named = named.parent_path();
  }
  std::error_code problem;
  if (fs::is_symlink(named, problem)) {
    refuse_output(path, "the output is a link, and no folder is replaced through one",
                  "Name a new folder or, if you mean it, the one that the link leads to.");
  }
  folder_place place{path, fs::weakly_canonical(fs::absolute(path, problem), problem), {}};
  if (problem) fail_system("find the folder", path, problem.value());
  if (!place.path.has_filename()) place.path = place.path.parent_path();
  require_usable(path, place.path);
  place.old = stamp_of(place.path);
  if (!place.old) return place;

  if (!place.old->is_folder()) {
    refuse_output(path, "the output must be a folder, not a file", "Choose another name.");
  }
  struct ::stat parent{}, own{};
  if (!place.path.has_relative_path() ||
      (::stat(place.path.parent_path().c_str(), &parent) == 0 &&
       ::stat(place.path.c_str(), &own) == 0 && own.st_dev != parent.st_dev)) {
    refuse_output(path, "the output is a mount point, which cannot be replaced",
                  "Name a folder inside it.");
  }
  if (is_within(real_path("."), place.path)) {
    refuse_output(path, "the output would replace the working directory",
                  "Run this from outside the folder.");
  }
  require_unprotected(path);
  place.is_occupied =
      entries_in(place.path).size() > paths_named(place.path, temporary_names::globs).size();
  place.is_input = place.path == real_path(folder_of(input.path));
  if (place.is_input || !place.is_occupied) return place;

  for (const auto& file : input.files) {
    if (is_within(real_path(file->path()), place.path) ||
        is_within(entry_of(file->path()), place.path)) {
      refuse_output(path, text("the output's folder holds the input's ", file->path().string()),
                    "Name a new folder.");
    }
  }
  if (!may_overwrite) {
    refuse_output(path, "the output is a folder that is not empty",
                  text("Name a new folder, or add ", control::overwrite,
                       " to replace the model in this one."));
  }
  return place;
}

} // namespace fewbits::rewriter::detail
