// A checkpoint in hand: its tensors, which stay in their files until they are read.
#pragma once

#include <fewbits/safetensors/options.hpp>
#include <fewbits/scaled/view.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace fewbits::safetensors {

namespace detail {

struct contents;
struct tensor_source;

} // namespace detail

/// A tensor as a model means it: elements and their scales count as one.
struct tensor {
  std::string name;                      ///< As it would be with no scales: "lm_head.weight".
  const char* type = "";                 ///< "bfloat16", "int64", "nvfp4" and so on.
  std::vector<std::int64_t> shape{};     ///< Of its values, however they are packed.
  std::uint64_t bytes = 0;               ///< In the files, with its scales.
  std::optional<weight_format> format{}; ///< Set if it can be read as floats.
  std::shared_ptr<const detail::tensor_source> source{}; ///< For the library's own use.
};

/// Whether a path is meant as a checkpoint, as opposed to an ONNX model. It may not be a good one.
bool is_checkpoint(const std::filesystem::path& path);

/// Copies are cheap. The files must stay as they are while any of them is in use.
class checkpoint {
public:
  /// Reads the headers of a safetensors file, an index of shards, a model's folder or a GGUF file.
  /// If fewbits does not know how the model is quantised, its tensors are listed as they are
  /// stored, and `read` and `convert` throw.
  explicit checkpoint(const std::filesystem::path& path);

  /// In the order of their names, with layer 9 before layer 10.
  [[nodiscard]] const std::vector<tensor>& tensors() const;

  /// Null if there is no such tensor.
  [[nodiscard]] const tensor* find(std::string_view name) const;

  /// Throws `error` if there is no such tensor.
  [[nodiscard]] const tensor& at(std::string_view name) const;

  /// The JSON in config.json, or nothing for a lone safetensors file. For GGUF it has the keys, and
  /// an array of more than `longest_array` items is a string that counts them.
  [[nodiscard]] std::string config(std::size_t longest_array = SIZE_MAX) const;

  /// Every file that was opened for it.
  [[nodiscard]] std::vector<std::filesystem::path> files() const;

  /// A tensor's values in row-major order, with any scales applied. If it has a `format`, `T` is
  /// float, double or any type of fewbits, and each value is rounded as by `cast<T>`. Integers are
  /// read as their own type, and bools as std::uint8_t.
  template <class T>
  [[nodiscard]] std::vector<T> read(std::string_view name) const {
    std::vector<T> values(value_count(name));
    read(name, 0, values.size(), values.data());
    return values;
  }

  /// The same for `count` of the values, from number `first` on.
  template <class T>
  void read(std::string_view name, std::uint64_t first, std::size_t count, T* target) const {
    value_type type{sizeof(T), std::is_signed_v<T>};
    if constexpr (!std::is_integral_v<T>) type.number = dtype_of<T>;
    read_as(type, name, first, count, reinterpret_cast<char*>(target));
  }

  /// A tensor that has a `format`, where it lies in its mapped file: nothing is read or copied. The
  /// view has a row for each index along the first axis, and a vector is one row. It is valid while
  /// any copy of this checkpoint lives.
  [[nodiscard]] matrix_view view(std::string_view name) const { return view_at(name, {}); }

  /// One matrix of a tensor with three axes, such as one of a layer's experts.
  [[nodiscard]] matrix_view view(std::string_view name, std::size_t index) const {
    return view_at(name, index);
  }

  /// The mapped bytes of a tensor that has no `format`, such as one of integers.
  [[nodiscard]] std::string_view bytes(std::string_view name) const;

  /// For the library's own use.
  [[nodiscard]] const detail::contents& contents() const { return *contents_; }

private:
  struct value_type {
    std::size_t size;
    bool is_signed;
    std::optional<dtype> number{}; ///< Unset for an integer.
  };

  [[nodiscard]] matrix_view view_at(std::string_view name, std::optional<std::size_t> index) const;
  [[nodiscard]] std::uint64_t value_count(std::string_view name) const;
  void read_as(const value_type& type, std::string_view name, std::uint64_t first,
               std::size_t count, char* target) const;

  std::shared_ptr<const detail::contents> contents_;
};

} // namespace fewbits::safetensors
