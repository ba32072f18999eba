// A checkpoint in hand: its tensors, which stay in their files until they are read.
#pragma once

#include "recognize.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace fewbits::safetensors {

/// Copies are cheap. The files must stay as they are while any of them is in use.
class checkpoint {
public:
  /// Reads the headers of a safetensors file, an index of shards or a model's folder. If fewbits
  /// does not know how the model is quantised, its tensors are listed as they are stored, and
  /// `read` and `convert` throw.
  explicit checkpoint(const std::filesystem::path& path)
      : contents_(std::make_shared<const detail::contents>(detail::read_contents(path))) {}

  /// In the order of their names, with layer 9 before layer 10.
  [[nodiscard]] const std::vector<tensor>& tensors() const { return contents_->tensors; }

  /// Null if there is no such tensor.
  [[nodiscard]] const tensor* find(std::string_view name) const {
    return detail::find_named(tensors(), name);
  }

  /// Throws `error` if there is no such tensor.
  [[nodiscard]] const tensor& at(std::string_view name) const {
    if (const tensor* found = find(name)) return *found;
    detail::fail("undefined", "there is no tensor " + detail::quote(name), "Check its name.",
                 contents_->origin.path.string());
  }

  /// The JSON in config.json, or nothing for a lone file.
  [[nodiscard]] std::string config() const {
    return contents_->config.is_null() ? "" : detail::document_text(contents_->config);
  }

  /// A tensor's values in row-major order, with any scales applied. If it has a `format`, `T` is
  /// float, double or any type of fewbits, and each value is rounded as by `cast<T>`. Integers are
  /// read as their own type, and bools as std::uint8_t.
  template <class T>
  [[nodiscard]] std::vector<T> read(std::string_view name) const {
    std::vector<T> values(detail::element_count(at(name).shape));
    read(name, 0, values.size(), values.data());
    return values;
  }

  /// The same for `count` of the values, from number `first` on.
  template <class T>
  void read(std::string_view name, std::uint64_t first, std::size_t count, T* target) const {
    using namespace detail;
    throw_errors(contents_->faults);
    const tensor& from = at(name);
    const std::uint64_t total = element_count(from.shape);
    if (first > total || count > total - first) {
      fail("usage", text("tensor ", quote(name), " has only ", counted(total, "value")),
           "Read fewer.");
    }
    const payload values = values_as<T>(from);
    const std::uint64_t end = (first + count) * sizeof(T);
    auto* bytes = reinterpret_cast<char*>(target);
    for (std::uint64_t offset = first * sizeof(T); offset < end;) {
      const std::size_t size = std::min(end - offset, values.grain - offset % values.grain);
      values.read(offset, size, bytes);
      offset += size;
      bytes += size;
    }
  }

  /// For the library's own use.
  [[nodiscard]] const detail::contents& contents() const { return *contents_; }

private:
  template <class T>
  static detail::payload values_as(const tensor& from) {
    using namespace detail;
    if constexpr (std::is_integral_v<T>) {
      const std::string_view code = from.source.type->code;
      const std::string own = text(std::is_signed_v<T> ? "I" : "U", 8 * sizeof(T));
      if (!from.format && (code == "BOOL" ? "U8" : code) == own) {
        return payload_in_file(from.source.span);
      }
    } else if (from.format) {
      return converted_payload(values_of(from, dtype_of<T>), dtype_of<T>);
    }
    fail("tensor-type",
         text("tensor ", quote(from.name), " is ", from.type, ", and cannot be read as that type"),
         "Read floats as any float, and integers as their own type.");
  }

  std::shared_ptr<const detail::contents> contents_;
};

} // namespace fewbits::safetensors
