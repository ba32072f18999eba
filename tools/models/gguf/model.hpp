// A model as a GGUF file holds it: keys, and tensors in an order.
#pragma once

#include "../safetensors/gguf_files.hpp"
#include "../safetensors/recognize.hpp"

#include <fewbits/gguf/file.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace fewbits::safetensors::detail {

using gguf::value_type;
using rewriter::reason;

/// Numbers and strings as GGUF spells them.
template <class T>
void append_value(std::string& bytes, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else {
    append_value(bytes, std::uint64_t{std::string_view(value).size()});
    bytes += value;
  }
}

/// What comes before the keys.
inline std::string gguf_start(std::uint64_t tensors, std::uint64_t keys) {
  std::string bytes = "GGUF";
  append_value(bytes, std::uint32_t{3});
  append_value(bytes, tensors);
  append_value(bytes, keys);
  return bytes;
}

template <class T>
constexpr value_type value_type_of() {
  if constexpr (std::is_same_v<T, bool>) return value_type::boolean;
  if constexpr (std::is_same_v<T, float>) return value_type::float32;
  if constexpr (std::is_same_v<T, std::uint16_t>) return value_type::uint16;
  if constexpr (std::is_same_v<T, std::uint32_t>) return value_type::uint32;
  if constexpr (std::is_same_v<T, std::int32_t>) return value_type::int32;
  return value_type::string;
}

class gguf_keys {
public:
  /// A key that is there already keeps its place.
  void set_bytes(std::string_view name, value_type type, std::string bytes) {
    const auto found =
        std::find_if(all_.begin(), all_.end(), [name](auto& key) { return key.name == name; });
    (found != all_.end() ? *found : all_.emplace_back()) =
        entry{std::string(name), type, std::move(bytes)};
  }

  template <class T>
  void set(std::string_view name, const T& value) {
    static_assert(!std::is_arithmetic_v<T> || value_type_of<T>() != value_type::string);
    std::string bytes;
    append_value(bytes, value);
    set_bytes(name, value_type_of<T>(), std::move(bytes));
  }

  /// `items` has each of `count` as `append_value` gives it.
  void set_array(std::string_view name, value_type type, std::uint64_t count,
                 std::string_view items) {
    std::string bytes;
    append_value(bytes, std::uint32_t(type));
    append_value(bytes, count);
    set_bytes(name, value_type::array, std::move(bytes.append(items)));
  }

  template <class T>
  void set_all(std::string_view name, const std::vector<T>& values) {
    std::string items;
    for (const T& value : values) append_value(items, value);
    set_array(name, value_type_of<T>(), values.size(), items);
  }

  [[nodiscard]] std::size_t size() const { return all_.size(); }

  void append_to(std::string& bytes) const {
    for (const auto& [name, type, value] : all_) {
      append_value(bytes, name);
      append_value(bytes, std::uint32_t(type));
      bytes += value;
    }
  }

private:
  struct entry {
    std::string name;
    value_type type{};
    std::string bytes;
  };

  std::vector<entry> all_;
};

struct gguf_tensor {
  std::string name;
  tensor source;                         ///< Under its own name.
  std::optional<std::uint32_t> stored{}; ///< GGUF's number for its type, if it can be copied.
  /// If not 0, the two halves of every so many rows are interleaved.
  std::size_t head_size = 0;
  std::vector<float> tensor_scales{}; ///< For nvfp4, if it has any and its loader applies them.
};

/// What the mixes go by.
struct gguf_facts {
  std::uint64_t heads_per_key_head = 1, experts = 0;
};

struct gguf_model {
  gguf_keys keys;
  std::vector<gguf_tensor> tensors;
  std::size_t alignment = gguf::usual_alignment;
  gguf_facts facts;
};

/// A GGUF model as it was read. The files of `contents::origin` keep these mapped.
struct gguf_source {
  std::vector<gguf::file> files;
  std::vector<shard_summary> sizes;
  std::vector<gguf_tensor> tensors;
};

} // namespace fewbits::safetensors::detail
