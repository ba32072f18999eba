// Reads the arrays of an .npz file: a zip archive of .npy files, as numpy.lib.format describes.
#pragma once

#include "../io/model.hpp"

#include <zip.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

constexpr std::string_view npy_magic = "\x93NUMPY";

/// One .npy file:  "\x93NUMPY" [major] [minor] [length] {'descr': '<f4', ...} [values]
class npy_reader {
public:
  npy_reader(std::string name, std::string bytes)
      : name_(std::move(name)), values_(std::move(bytes)) {
    constexpr std::size_t major_at = npy_magic.size(), length_at = major_at + 2;
    std::uint32_t length = 0;
    if (values_.size() < length_at + sizeof length || values_.rfind(npy_magic, 0) != 0) {
      refuse("is not an array");
    }
    const std::size_t length_bytes = values_[major_at] == 1 ? 2 : 4;
    std::memcpy(&length, &values_[length_at], length_bytes);
    header_ = values_.substr(length_at + length_bytes, length);
    values_.erase(0, length_at + length_bytes + length);
  }

  /// Of the types that ml_dtypes adds, NumPy records float8_e5m2 as "f1", and only the size of the
  /// others. Such an array is taken to have the `expected` type, if that is one of them and has the
  /// size.
  onnx::TensorProto read(int expected) && {
    // A byte order, a kind and a size, as in "<f4". The size of the kind U is in UTF-32 characters.
    const std::string_view descr = enclosed("descr", "''\"\"");
    const auto size = parse_count(descr.substr(std::min<std::size_t>(descr.size(), 2)));
    const char kind = size ? descr[1] : 'O'; // Python objects, which are refused
    const int type = type_for(kind, size.value_or(0), expected);
    if (type == 0 && kind == 'V') {
      refuse(
          text("has the type ", quote(descr), ", which gives only a size, and is not the input's"));
    }
    if (type == 0) refuse(text("has the type ", quote(descr), ", which no ONNX input can have"));

    onnx::TensorProto tensor = empty_tensor(type, shape());
    tensor.set_name(name_);
    require_sane_shape(tensor);
    const auto width = static_cast<std::size_t>(size.value_or(0) * (kind == 'U' ? 4 : 1));
    if (width == 0 || values_.size() % width != 0 ||
        values_.size() / width != element_count(tensor)) {
      refuse("has more or fewer values than its shape needs");
    }
    if (descr[0] == '>') swap_bytes(kind == 'U' ? 4 : kind == 'c' ? width / 2 : width);
    if (is_column_major()) to_row_major(tensor, width);
    if (type != onnx::TensorProto::STRING) {
      tensor.set_raw_data(std::move(values_));
      return tensor;
    }
    for (std::size_t at = 0; at < values_.size(); at += width) {
      std::string word =
          kind == 'U' ? utf8_of(values_.substr(at, width)) : values_.substr(at, width);
      tensor.add_string_data(word.erase(word.find_last_not_of('\0') + 1));
    }
    return tensor;
  }

private:
  [[noreturn]] void refuse(const std::string& problem) const {
    fail("input-file",
         text(name_.empty() ? "the array" : "the entry " + quote(name_), " ", problem),
         "Write the inputs with numpy.savez, as plain arrays of numbers or strings.");
  }

  static std::string_view skip(std::string_view words, const char* characters) {
    return words.substr(std::min(words.find_first_not_of(characters), words.size()));
  }

  /// The header from the value of a key on. It is a Python dictionary, in any order and spacing.
  [[nodiscard]] std::string_view after(const std::string& key) const {
    const std::size_t start =
        std::min(header_.find(text("'", key, "'")), header_.find(text("\"", key, "\"")));
    if (start == std::string::npos) refuse("is not a plain array");
    return skip(std::string_view(header_).substr(start + key.size() + 2), " :");
  }

  /// The value of a key, without the one of the `pairs` of characters that is around it.
  [[nodiscard]] std::string_view enclosed(const std::string& key, std::string_view pairs) const {
    const std::string_view value = after(key);
    for (; !pairs.empty() && !value.empty(); pairs.remove_prefix(2)) {
      if (value[0] == pairs[0]) return value.substr(1, value.find(pairs[1], 1) - 1);
    }
    refuse("is not a plain array");
  }

  [[nodiscard]] bool is_column_major() const {
    const std::string_view value = after("fortran_order");
    const std::string_view word = value.substr(0, value.find_first_of(" ,}"));
    if (!is_listed(word, "True False")) refuse("has a fortran_order that is not True or False");
    return word == "True";
  }

  [[nodiscard]] integers shape() const {
    integers dims;
    for (std::string_view list = skip(enclosed("shape", "()"), " "); !list.empty();) {
      const std::string_view digits = list.substr(0, list.find_first_of("L, ")); // Python 2 has 3L
      const auto size = parse_count(digits);
      if (!size) refuse("has a broken shape");
      dims.push_back(static_cast<std::int64_t>(*size));
      list = skip(list.substr(digits.size()), "L, ");
    }
    return dims;
  }

  static int type_for(char kind, std::uint64_t size, int expected) {
    if (size > limits::file_bytes) return 0;
    if (kind == 'U' || kind == 'S') return onnx::TensorProto::STRING;
    if (kind == 'b' && size == 1) return onnx::TensorProto::BOOL;
    if (kind == 'f' && size == 1) return onnx::TensorProto::FLOAT8E5M2;
    if (kind == 'V') {
      const bool is_added = expected >= onnx::TensorProto::BFLOAT16 && element(expected).number &&
                            expected != onnx::TensorProto::FLOAT8E5M2;
      return is_added && element(expected).bits == size * 8 ? expected : 0;
    }
    switch (kind) {
    case 'i': return onnx_type(element_kind::signed_integer, size * 8);
    case 'u': return onnx_type(element_kind::unsigned_integer, size * 8);
    case 'f': return onnx_type(element_kind::floating, size * 8);
    case 'c': return onnx_type(element_kind::complex, size * 8);
    default: return 0;
    }
  }

  void swap_bytes(std::size_t width) {
    char* const bytes = values_.data();
    for (std::size_t at = 0; at < values_.size(); at += width) {
      std::reverse(bytes + at, bytes + at + width);
    }
  }

  void to_row_major(const onnx::TensorProto& tensor, std::size_t width) {
    std::string ordered(values_.size(), '\0');
    for (std::size_t from = 0; from < values_.size() / width; ++from) {
      // The first axis varies fastest in the source, and slowest in the target.
      std::size_t rest = from;
      std::size_t to = 0;
      for (const std::int64_t dim : tensor.dims()) {
        const auto size = static_cast<std::size_t>(dim);
        to = to * size + rest % size;
        rest /= size;
      }
      std::memcpy(&ordered[to * width], &values_[from * width], width);
    }
    values_ = std::move(ordered);
  }

  [[nodiscard]] std::string utf8_of(const std::string& utf32) const {
    const auto codes = values_from<char32_t>(utf32);
    try {
      const auto encoded = fs::path(codes.begin(), codes.end()).u8string();
      return {encoded.begin(), encoded.end()};
    } catch (const std::exception&) {
      refuse("has text that is not Unicode");
    }
  }

  std::string name_, values_, header_;
};

/// The files in a zip archive, by name.
inline std::vector<std::pair<std::string, std::string>> read_archive(const fs::path& path) {
  const auto refuse = [](const char* cause) {
    fail("input-file", text("cannot read it as an .npz file: ", cause),
         "Write the inputs with numpy.savez or numpy.save, or name an ONNX test_data_set folder.");
  };
  const input_file file(path); // says why, if it is missing or is no regular file
  int code = 0;
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(file.path().c_str(), ZIP_RDONLY, &code), &zip_discard);
  if (!archive) {
    zip_error_t problem;
    zip_error_init_with_code(&problem, code);
    const std::string cause = zip_error_strerror(&problem);
    zip_error_fini(&problem);
    refuse(cause.c_str());
  }
  std::vector<std::pair<std::string, std::string>> members;
  const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(archive.get(), 0));
  for (zip_uint64_t number = 0; number < count; ++number) {
    const char* const name = zip_get_name(archive.get(), number, 0);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
        zip_fopen_index(archive.get(), number, 0), &zip_fclose);
    if (name == nullptr || !member) refuse(zip_strerror(archive.get()));
    std::string& bytes = members.emplace_back(name, "").second;
    std::array<char, 1U << 16> buffer{};
    while (const zip_int64_t size = zip_fread(member.get(), buffer.data(), buffer.size())) {
      if (size < 0) refuse(zip_file_strerror(member.get()));
      bytes.append(buffer.data(), static_cast<std::size_t>(size));
    }
  }
  return members;
}

} // namespace fewbits::rewriter::detail
