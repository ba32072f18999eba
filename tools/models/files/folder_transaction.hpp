// Writes a folder so that a reader finds the old one or the new one at every instant.
//
// The new folder is filled under a temporary name beside its place, and then renamed. If a folder
// is there already, the files that are to outlive it are linked into the new one, and the system
// exchanges the two in one step.
#pragma once

#include "places.hpp"
#include "renaming.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <iterator>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// What a new folder replaces. Of the `contents`, only the `obsolete` files are lost.
struct replaced_folder {
  folder_listing contents;
  std::set<fs::path> obsolete;
};

/// `create` the files and fill them, then `commit`. Until that has succeeded, destroying this
/// removes every trace.
class folder_transaction {
public:
  /// The place and what it replaces must outlive this.
  folder_transaction(const folder_place& place, const replaced_folder& old, const privacy& readers)
      : place_(place), old_(old), readers_(readers.and_of(place.old)),
        names_(place.path.parent_path()), staged_(names_.next()) {
    names_.lock(place_.shown);
    temporary_names::clear_leftovers(place_.path);
    make_folder(staged_.path(), place_.shown, readers_);
    if (place_.is_occupied) require_exchange();
  }

  /// Makes a file, full of zeros, at a relative path. It has the mode of the file that it replaces,
  /// unless it is given one.
  output_file create(const fs::path& name, std::uint64_t size, const privacy& readers,
                     std::optional<mode_t> mode = {}) {
    if (old_.contents.count(name) != 0 && old_.obsolete.count(name) == 0) {
      refuse_output(place_.shown / name, "the output needs this name, and this is no part of it",
                    "Write to a new folder instead.");
    }
    made_.push_back({{staged_.path() / name, place_.shown / name},
                     name,
                     readers.and_of(stamp_behind(place_.path / name)),
                     mode});
    made_.back().output.create(size, made_.back().readers, mode.value_or(0666));
    return made_.back().output;
  }

  /// Makes a folder at a relative path, unless it is there already.
  void create_folder(const fs::path& name, const privacy& readers) const {
    if (is_taken(staged_.path() / name)) return;
    make_folder(staged_.path() / name, place_.shown / name,
                readers.and_of(stamp_behind(place_.path / name)));
  }

  /// Puts the folder in place, unless the old one has changed meanwhile.
  void commit() {
    for (const made_file& file : made_) set_attributes(file);
    if (!place_.is_occupied) {
      if (place_.old) inherit({}, *place_.old, readers_);
      return rename_over(staged_.path(), place_.path, place_.shown);
    }
    for (const made_file& file : made_) file.output.sync();
    // Git and downloaders may be at work in hidden folders, which are taken as they are now.
    const folder_listing now = list_all(place_.path);
    if (stamp_of(place_.path) != place_.old) fail_changed_meanwhile(place_.shown);
    require_same(without_hidden(old_.contents), without_hidden(now));
    carry_over(now);
    const auto require_old = [&](const fs::path& old) { require_same(now, list_all(old)); };
    if (!swap_in(staged_, place_.path, place_.shown, require_old)) refuse_file_system();
    // The old folder now has the temporary name. It goes only once a crash cannot bring it back.
    try {
      output_file{place_.path.parent_path(), place_.shown}.sync();
    } catch (const error&) {
      staged_.release();
    }
  }

private:
  struct made_file {
    output_file output;
    fs::path name;
    privacy readers;
    std::optional<mode_t> mode;
  };

  [[noreturn]] void refuse_file_system() const {
    refuse_output(place_.shown, "this file system cannot replace the folder in one step",
                  "Write to a new folder instead.");
  }

  /// Tries an exchange on two empty folders, so as to fail before the work and not after it.
  void require_exchange() const {
    const owned_path first(staged_.path() / "1");
    const owned_path second(staged_.path() / "2");
    make_folder(first.path(), place_.shown, {});
    make_folder(second.path(), place_.shown, {});
    if (try_rename(renaming::exchange, first.path(), second.path(), place_.shown)) return;
    refuse_file_system();
  }

  static folder_listing without_hidden(folder_listing all) {
    for (auto next = all.begin(); next != all.end();) {
      next = is_named(*next->first.begin(), ".*") ? all.erase(next) : std::next(next);
    }
    return all;
  }

  void require_same(const folder_listing& before, const folder_listing& now) const {
    const auto [was, is] = std::mismatch(before.begin(), before.end(), now.begin(), now.end());
    if (was == before.end() && is == now.end()) return;
    const bool is_new = was == before.end() || (is != now.end() && is->first < was->first);
    fail_changed_meanwhile(place_.shown / (is_new ? is : was)->first);
  }

  void inherit(const fs::path& name, const file_stamp& old, const privacy& readers) const {
    take_owner(staged_.path() / name, old);
    readers.and_of(old).set_mode(staged_.path() / name, old.mode);
  }

  void set_attributes(const made_file& file) const {
    const auto old = old_.contents.find(file.name);
    if (!file.mode && old != old_.contents.end() && old->second.is_file()) {
      return inherit(file.name, old->second, file.readers);
    }
    if (place_.is_occupied && place_.old) take_owner(file.output.path, *place_.old);
    // It had to be writable until now.
    const auto made = stamp_of(file.output.path);
    const mode_t unwanted = file.mode && (*file.mode & S_IWUSR) == 0 ? S_IWUSR : 0;
    if (made) file.readers.set_mode(file.output.path, made->mode & ~unwanted);
  }

  /// Links what is to stay into the new folder. A folder that held only obsolete files goes.
  void carry_over(const folder_listing& all) const {
    std::set<fs::path> rebuilt;
    for (auto next = all.begin(); next != all.end(); ++next) {
      const auto& [name, old] = *next;
      const auto after = std::next(next);
      const bool has_more = after != all.end() && is_within(after->first, name);
      if (has_more || old_.obsolete.count(name) != 0) continue;
      fs::path folder;
      for (const fs::path& part : old.is_folder() ? name : name.parent_path()) {
        folder /= part;
        if (!is_taken(staged_.path() / folder)) rebuilt.insert(folder);
        create_folder(folder, {});
      }
      if (!old.is_folder() && ::linkat(AT_FDCWD, (place_.path / name).c_str(), AT_FDCWD,
                                       (staged_.path() / name).c_str(), 0) != 0) {
        refuse_to_lose(name, errno);
      }
    }
    for (auto next = rebuilt.rbegin(); next != rebuilt.rend(); ++next) {
      output_file{staged_.path() / *next, place_.shown}.sync();
      inherit(*next, all.at(*next), {});
    }
    for (const made_file& file : made_) {
      const fs::path folder = file.output.path.parent_path();
      if (file.name.has_parent_path()) output_file{folder, place_.shown}.sync();
    }
    output_file{staged_.path(), place_.shown}.sync();
    if (place_.old) inherit({}, *place_.old, readers_);
  }

  [[noreturn]] void refuse_to_lose(const fs::path& name, int code) const {
    fail("io", text("cannot keep the file: ", std::generic_category().message(code)),
         "Write to a new folder instead.", (place_.shown / name).string());
  }

  const folder_place& place_;
  const replaced_folder& old_;
  privacy readers_;
  temporary_names names_;
  owned_path staged_;
  std::vector<made_file> made_;
};

} // namespace fewbits::rewriter::detail
