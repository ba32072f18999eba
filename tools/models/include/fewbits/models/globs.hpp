// Globs that a front end can show or pass on, whatever bytes a name has.
#pragma once

#include <string>
#include <string_view>

namespace fewbits::rewriter {

/// Text in printable ASCII, with each other byte as \xNN. As a glob it means what it meant.
std::string with_bytes_spelt(std::string_view raw);

/// A glob for just one name, which survives a terminal, a shell and JSON.
std::string glob_for(std::string_view name);

} // namespace fewbits::rewriter
