// One safetensors file: the length of its header, the header in JSON, and the tensors' bytes.
//
//     8 bytes, little-endian
//     {"w": {"dtype": "F16", "shape": [2], "data_offsets": [0, 4]}}
//     data
#pragma once

#include "../files/payload.hpp"
#include "../weights/shape.hpp"
#include "documents.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// The bytes in front of a header, which hold its length.
constexpr std::size_t prefix_size = 8;

struct stored_type {
  std::string_view code;
  const char* name;
  unsigned bits;
  std::optional<dtype> number{}; ///< Set if a weight can have this type with no scales.
};

constexpr stored_type float_type(std::string_view code, dtype type) {
  return {code, name_of(type), 8 * static_cast<unsigned>(size_of(type)), type};
}

inline constexpr std::array<stored_type, 22> stored_types{{
    float_type("F64", dtype::float64),
    float_type("F32", dtype::float32),
    float_type("F16", dtype::float16),
    float_type("BF16", dtype::bfloat16),
    float_type("F8_E4M3", dtype::float8_e4m3fn),
    float_type("F8_E5M2", dtype::float8_e5m2),
    float_type("F8_E4M3FNUZ", dtype::float8_e4m3fnuz),
    float_type("F8_E5M2FNUZ", dtype::float8_e5m2fnuz),
    {"F8_E8M0", "float8_e8m0fnu", 8},
    {"F6_E2M3", "float6_e2m3fn", 6},
    {"F6_E3M2", "float6_e3m2fn", 6},
    {"F4", "float4_e2m1fn", 4},
    {"C64", "complex64", 64},
    {"BOOL", "bool", 8},
    {"I8", "int8", 8},
    {"U8", "uint8", 8},
    {"I16", "int16", 16},
    {"U16", "uint16", 16},
    {"I32", "int32", 32},
    {"U32", "uint32", 32},
    {"I64", "int64", 64},
    {"U64", "uint64", 64},
}};

/// For a GGUF tensor that can only be copied.
inline constexpr stored_type opaque_type{"", "unknown", 8};

/// The type that has a code such as "F16". Null if there is none.
inline const stored_type* find_type(std::string_view code) {
  for (const stored_type& type : stored_types) {
    if (type.code == code) return &type;
  }
  return nullptr;
}

/// The type that stands for a dtype. Null if there is none.
inline const stored_type* find_type(dtype number) {
  for (const stored_type& type : stored_types) {
    if (type.number == number) return &type;
  }
  return nullptr;
}

/// A tensor as a header has it.
struct stored_tensor {
  std::string name;
  const stored_type* type = nullptr;
  integers shape{};
  file_span span{};
  std::size_t shard = 0;
};

using metadata = std::map<std::string, std::string>;

struct file_header {
  std::vector<stored_tensor> tensors;
  detail::metadata metadata;
};

[[noreturn]] inline void fail_damaged(const char* code, const std::string& message) {
  fail(code, message, "The file is damaged. Download it again, or write it again.");
}

/// The span's offset is still counted from the end of the header.
inline stored_tensor tensor_from(std::string name, const document& entry) {
  const auto refuse = [&name](const char* code, const std::string& fault) {
    fail_damaged(code, text("tensor ", quote(name), " ", fault));
  };
  const auto is_counts = [](const document& list) {
    return list.is_array() && std::all_of(list.begin(), list.end(), [](const document& item) {
             return item.is_number_unsigned();
           });
  };
  const std::string_view code = string_in(member(entry, "dtype"));
  const document& shape = member(entry, "shape");
  const document& offsets = member(entry, "data_offsets");
  if (!is_counts(shape)) refuse("tensor-shape", "has no shape of whole numbers from 0 up");
  if (!is_counts(offsets) || offsets.size() != 2 || count_in(offsets[0]) > count_in(offsets[1])) {
    refuse("damaged", "has no data_offsets of a start and an end");
  }
  stored_tensor tensor{{}, find_type(code)};
  if (tensor.type == nullptr) refuse("tensor-type", "has the unknown dtype " + quote(code));

  // No file is this large, and no count of bits or bytes below it can overflow.
  std::uint64_t room = std::uint64_t{1} << 56;
  tensor.shape.reserve(shape.size());
  for (const document& dim : shape) {
    room /= std::max<std::uint64_t>(count_in(dim), 1);
    if (room == 0) refuse("tensor-shape", "has a shape too large for any file");
    tensor.shape.push_back(static_cast<std::int64_t>(count_in(dim)));
  }
  tensor.span = {nullptr, count_in(offsets[0]), count_in(offsets[1]) - count_in(offsets[0])};
  const std::uint64_t bits = element_count(tensor.shape) * tensor.type->bits;
  if (bits % 8 != 0 || bits / 8 != tensor.span.size) {
    refuse("payload-size", text("has ", counted(tensor.span.size, "byte"), ", which does not suit ",
                                code, " ", list_text(tensor.shape)));
  }
  tensor.name = std::move(name);
  return tensor;
}

/// Takes each entry as the parser finishes it, so that the whole tree is never held.
inline file_header parse_header(const std::string& source) {
  using event = document::parse_event_t;
  constexpr std::size_t most_in_entry = 256;
  file_header header;
  std::string name;
  std::size_t in_entry = 0;
  // The parser keeps a value if this returns true. Depth 1 has the names and their entries.
  const auto take = [&](int depth, event what, document& value) {
    if (depth == 0) return true;
    if (depth == 1 && what == event::key) {
      name = string_in(value);
      in_entry = 0;
      return true;
    }
    const bool is_metadata = name == "__metadata__";
    if (depth == 1 && what == event::object_end) {
      if (is_metadata) header.metadata = value.get<metadata>();
      if (!is_metadata) header.tensors.push_back(tensor_from(name, value));
      return false;
    }
    if (depth == 1 && what != event::object_start && !(is_metadata && value.is_null())) {
      fail_damaged("damaged", text("the header's entry ", quote(name), " is not an object"));
    }
    if (depth > 1 && is_metadata && !value.is_string()) {
      fail_damaged("damaged", "the header's __metadata__ holds something other than strings");
    }
    if (!is_metadata && ++in_entry > most_in_entry) {
      fail_damaged("limit", text("the entry of tensor ", quote(name), " is too long"));
    }
    return true;
  };
  // The parser would take a NUL for the end.
  if (contains(source, {"\0", 1})) fail_damaged("damaged", "the header holds a NUL byte");
  try {
    [[maybe_unused]] const document emptied = document::parse(source, take);
  } catch (const document::exception& problem) {
    fail_damaged("damaged", "the header is not valid JSON: " + json_fault(problem));
  }
  return header;
}

/// Fails, saying what a file is if its start tells.
[[noreturn]] inline void fail_other_format(std::string_view start) {
  if (starts_with(start, "PK\x03\x04") || starts_with(start, "\x80\x02")) {
    fail("pytorch", "this is a PyTorch checkpoint or another archive, not a safetensors file",
         "Load it in PyTorch, and write it with safetensors.torch.save_file.");
  }
  if (starts_with(start, "GGUF")) {
    fail("gguf", "this is a GGUF file, not a safetensors file", "End its name with .gguf.");
  }
  const bool is_page = contains(start, "<!") || contains(start, "<html");
  fail(is_page ? "html" : "not-a-model",
       text("this is not a safetensors file; it starts with ", quote(start)),
       "Download it again from the direct link, and check whether the site needs a login.");
}

/// Every byte after the header must belong to exactly one tensor.
inline void require_tiled(std::vector<stored_tensor>& tensors, std::uint64_t data_size) {
  std::sort(tensors.begin(), tensors.end(), [](const stored_tensor& a, const stored_tensor& b) {
    return std::pair(a.span.offset, a.span.size) < std::pair(b.span.offset, b.span.size);
  });
  std::uint64_t end = 0;
  for (const stored_tensor& next : tensors) {
    const auto subject = [&next] { return text("tensor ", quote(next.name)); };
    if (next.span.offset < end) fail_damaged("overlap", subject() + " overlaps another");
    if (next.span.offset > end) fail_damaged("damaged", "there is a gap before " + subject());
    end += next.span.size;
    if (end <= data_size) continue;
    const file_span& last = tensors.back().span;
    fail("truncated",
         text("the file ends inside ", subject(), ", ",
              size_text(last.offset + last.size - data_size), " too soon"),
         "The download or the copy did not finish. Get the file again.");
  }
  if (end < data_size) {
    fail_damaged("damaged", text(counted(data_size - end, "byte"), " follow the last tensor"));
  }
}

inline file_header read_header(const std::shared_ptr<const input_file>& file) {
  refuse_lfs_pointer(*file);
  if (file->size() == 0) {
    fail("empty", "the file is empty", "Download it again, or write it again.");
  }
  if (file->size() <= prefix_size) fail_damaged("truncated", "the file ends before its header");
  constexpr std::uint64_t enough_to_tell_format = 40;
  const std::string start = file->read(0, std::min(file->size(), enough_to_tell_format));
  const auto length = fewbits::detail::load<std::uint64_t>(start.data(), 0);
  const std::size_t first = start.find_first_not_of(" \t\r\n", prefix_size);
  if (first != std::string::npos && start[first] != '{') fail_other_format(start);
  if (length > largest_document) {
    fail_damaged("too-large",
                 text("the header claims ", size_text(length), ", and may have 100 MB"));
  }
  if (length > file->size() - prefix_size) {
    fail_damaged("truncated", "the file ends inside its header");
  }

  const std::string source = file->read(prefix_size, length);
  if (source.find('{') != source.find_first_not_of(" \t\r\n")) fail_other_format(start);
  file_header header = parse_header(source);
  require_tiled(header.tensors, file->size() - prefix_size - length);
  for (stored_tensor& tensor : header.tensors) {
    tensor.span.file = file;
    tensor.span.offset += prefix_size + length;
  }
  return header;
}

/// Lays a file out. `reserve` room for every tensor, and then `add` each. The widest types come
/// first, which aligns them all with no gaps.
class header_writer {
public:
  explicit header_writer(const metadata& strings)
      : text_(
            text(std::string(prefix_size, '\0'), "{\"__metadata__\":", document(strings).dump())) {}

  void reserve(const stored_type& type, const integers& shape) {
    for (std::size_t later = place_of(type) + 1; later < starts_.size(); ++later) {
      starts_[later] += element_count(shape) * type.bits / 8;
    }
    is_empty_ = false;
  }

  /// Returns the tensor's offset from the end of the header.
  std::uint64_t add(std::string_view name, const stored_type& type, const integers& shape) {
    std::uint64_t& next = starts_[place_of(type)];
    const std::uint64_t start = std::exchange(next, next + element_count(shape) * type.bits / 8);
    text_ += text(",", json_string(name), ":{\"dtype\":\"", type.code,
                  "\",\"shape\":", list_text(shape), ",\"data_offsets\":[", start, ",", next, "]}");
    return start;
  }

  [[nodiscard]] bool is_empty() const { return is_empty_; }
  [[nodiscard]] std::uint64_t data_size() const { return starts_.back(); }

  /// All that comes before the data.
  std::string finish() {
    text_ += '}';
    text_.append((8 - text_.size() % 8) % 8, ' '); // aligns the data for the widest type
    if (text_.size() - prefix_size > largest_document) {
      fail("too-large", "the header would be over safetensors' limit of 100 MB",
           "Split the model into more shards.");
    }
    fewbits::detail::store<std::uint64_t>(text_.data(), 0, text_.size() - prefix_size);
    return std::move(text_);
  }

private:
  static std::size_t place_of(const stored_type& type) {
    return type.bits == 64 ? 0 : type.bits == 32 ? 1 : type.bits == 16 ? 2 : 3;
  }

  std::string text_;
  std::array<std::uint64_t, 5> starts_{}; // for each width, and then the end
  bool is_empty_ = true;
};

} // namespace fewbits::safetensors::detail
