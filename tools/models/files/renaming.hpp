// Puts a file or a folder in its place, and never over something that has not been looked at.
#pragma once

#include "descriptor.hpp"

#include <cerrno>
#include <cstdio>
#include <functional>

namespace fewbits::rewriter::detail {

[[noreturn]] inline void fail_changed_meanwhile(const fs::path& shown) {
  fail("changed", "another program has changed this meanwhile, so nothing was replaced",
       "Let it finish and try again, or choose another name for the output.", shown.string());
}

enum class renaming { exchange, to_new_name };

/// Returns false, having done nothing, if the file system cannot rename in that way.
inline bool try_rename([[maybe_unused]] renaming how, [[maybe_unused]] const fs::path& from,
                       [[maybe_unused]] const fs::path& to, const fs::path& shown) {
#if defined(RENAME_EXCHANGE)
  const unsigned flag = how == renaming::exchange ? RENAME_EXCHANGE : RENAME_NOREPLACE;
  if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flag) == 0) return true;
#elif defined(RENAME_SWAP)
  const unsigned flag = how == renaming::exchange ? RENAME_SWAP : RENAME_EXCL;
  if (::renamex_np(from.c_str(), to.c_str(), flag) == 0) return true;
#else
  errno = ENOTSUP;
#endif
  const int code = errno;
  if (code == EEXIST) fail_changed_meanwhile(shown);
  // overlayfs says EXDEV of a folder in a lower layer, and some sandboxes say EPERM.
  if (code == EINVAL || code == ENOSYS || code == ENOTSUP || code == EXDEV || code == EPERM) {
    return false;
  }
  fail_system("put the output in place", shown, code);
}

/// Replaces a file or an empty folder, if there is one.
inline void rename_over(const fs::path& from, const fs::path& to, const fs::path& shown) {
  if (::rename(from.c_str(), to.c_str()) == 0) return;
  const int code = errno;
  if (code == ENOTEMPTY || code == EEXIST || code == ENOTDIR) fail_changed_meanwhile(shown);
  fail_system("put the output in place", shown, code);
}

/// Fails if the name is taken.
inline void rename_to_new(const fs::path& from, const fs::path& to, const fs::path& shown) {
  if (try_rename(renaming::to_new_name, from, to, shown)) return;
  // On NFS too, only one program can make a link with a given name.
  if (::link(from.c_str(), to.c_str()) == 0) return discard(from);
  if (is_taken(to)) fail_changed_meanwhile(shown);
  rename_over(from, to, shown);
}

/// Exchanges the new with the old, or returns false if the file system cannot. The old may have
/// changed in the instant before, so `require_old` looks at it under its temporary name, where
/// nobody else finds it. If that throws, the old is put back.
inline bool swap_in(owned_path& staged, const fs::path& place, const fs::path& shown,
                    const std::function<void(const fs::path&)>& require_old) {
  if (!try_rename(renaming::exchange, staged.path(), place, shown)) return false;
  try {
    require_old(staged.path());
  } catch (const error&) {
    const fs::path old = staged.path();
    staged.release();
    try {
      if (!try_rename(renaming::exchange, old, place, shown)) throw;
    } catch (const error&) {
      const fs::path kept = fs::path(old).replace_extension(".kept");
      rename_over(old, kept, shown);
      fail("changed", "another program changed this as it was replaced, and it cannot be put back",
           text("What it held is now at ", kept.string(), "."), shown.string());
    }
    staged.follow(old);
    throw;
  }
  return true;
}

} // namespace fewbits::rewriter::detail
