// Defines the members of `checkpoint`.
#pragma once

#include "gguf_files.hpp"
#include "recognize.hpp"
#include "views.hpp"

#include <fewbits/safetensors/checkpoint.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace fewbits::safetensors {

bool is_checkpoint(const std::filesystem::path& path) {
  using namespace detail;
  std::error_code ignored;
  if (!fs::is_directory(path, ignored))
    return is_weights_file(path) || is_index_file(path) || is_gguf_file(path);
  const std::vector<fs::directory_entry> entries = entries_in(path);
  return std::any_of(entries.begin(), entries.end(), [](const fs::path& file) {
    return is_weights_file(file) || is_index_file(file) || has_gguf_name(file) ||
           is_listed(file.filename().string(), "config.json model_index.json");
  });
}

checkpoint::checkpoint(const std::filesystem::path& path)
    : contents_(std::make_shared<const detail::contents>(
          detail::is_gguf_file(path) ? detail::read_gguf(path) : detail::read_contents(path))) {}

const std::vector<tensor>& checkpoint::tensors() const { return contents_->tensors; }

const tensor* checkpoint::find(std::string_view name) const {
  return detail::find_named(tensors(), name);
}

const tensor& checkpoint::at(std::string_view name) const {
  if (const tensor* found = find(name)) return *found;
  detail::fail("undefined", "there is no tensor " + detail::quote(name), "Check its name.",
               contents_->origin.path.string());
}

std::string checkpoint::config(std::size_t longest_array) const {
  if (contents_->gguf) return detail::gguf_keys_text(*contents_, longest_array);
  return contents_->config.is_null() ? "" : detail::document_text(contents_->config);
}

std::vector<std::filesystem::path> checkpoint::files() const {
  std::vector<std::filesystem::path> paths;
  paths.reserve(contents_->origin.files.size());
  for (const auto& file : contents_->origin.files) paths.push_back(file->path());
  return paths;
}

matrix_view checkpoint::view_at(std::string_view name, std::optional<std::size_t> index) const {
  using namespace detail;
  throw_errors(contents_->faults);
  const tensor& from = at(name);
  require_decodable(from);
  if (!from.format) {
    fail("tensor-type", text("tensor ", quote(from.name), " is ", from.type, ", and has no view"),
         "Read integers as their own type.");
  }
  return view_of(from, index);
}

std::string_view checkpoint::bytes(std::string_view name) const {
  using namespace detail;
  throw_errors(contents_->faults);
  const tensor& from = at(name);
  require_decodable(from);
  if (from.format)
    fail("tensor-type", text("tensor ", quote(name), " is of floats"), "Take a view of it.");
  const file_span& span = from.source->span;
  return {span.size != 0 ? static_cast<const char*>(mapped(span)) : "", std::size_t(span.size)};
}

std::uint64_t checkpoint::value_count(std::string_view name) const {
  return detail::element_count(at(name).shape);
}

void checkpoint::read_as(const value_type& type, std::string_view name, std::uint64_t first,
                         std::size_t count, char* target) const {
  using namespace detail;
  throw_errors(contents_->faults);
  const tensor& from = at(name);
  require_decodable(from);
  const std::uint64_t total = element_count(from.shape);
  if (first > total || count > total - first) {
    fail("usage", text("tensor ", quote(name), " has only ", counted(total, "value")),
         "Read fewer.");
  }
  const std::string_view code = from.source->type->code;
  const std::string integer = text(type.is_signed ? "I" : "U", 8 * type.size);
  if (type.number ? !from.format : from.format || (code == "BOOL" ? "U8" : code) != integer) {
    fail("tensor-type",
         text("tensor ", quote(from.name), " is ", from.type, ", and cannot be read as that type"),
         "Read floats as any float, and integers as their own type.");
  }
  const payload values = type.number
                             ? converted_payload(values_of(from, *type.number), *type.number)
                             : payload_in_file(from.source->span);
  const std::uint64_t end = (first + count) * type.size;
  for (std::uint64_t offset = first * type.size; offset < end;) {
    const std::size_t size = std::min(end - offset, values.grain - offset % values.grain);
    values.read(offset, size, target);
    offset += size;
    target += size;
  }
}

} // namespace fewbits::safetensors
