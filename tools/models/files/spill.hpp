// Room for results that are costly to work out twice, and may be too many for memory.
#pragma once

#include "file.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fewbits::rewriter::detail {

/// Bytes that any number of threads write and later read. A few are held in memory, and more in a
/// file under TMPDIR.
class spill {
public:
  explicit spill(std::uint64_t size) {
    constexpr std::uint64_t most_in_memory = 24U << 20;
    if (size <= most_in_memory) {
      memory_.resize(static_cast<std::size_t>(size));
    } else {
      disk_.emplace(size);
    }
  }

  void write(std::uint64_t offset, std::string_view bytes) {
    if (disk_) return disk_->output.write(offset, bytes);
    std::copy(bytes.begin(), bytes.end(), memory_.data() + offset);
  }

  void read(std::uint64_t offset, std::size_t size, char* target) const {
    if (disk_) return disk_->input.read(offset, size, target);
    std::copy_n(memory_.data() + offset, size, target);
  }

private:
  struct file {
    explicit file(std::uint64_t size)
        : output(created(folder.path() / "spill", size)), input(output.path) {}

    static output_file created(const fs::path& path, std::uint64_t size) {
      output_file made{path, path};
      made.create(size);
      return made;
    }

    owned_path folder = temporary_folder();
    output_file output;
    input_file input;
  };

  std::string memory_;
  std::optional<file> disk_;
};

} // namespace fewbits::rewriter::detail
