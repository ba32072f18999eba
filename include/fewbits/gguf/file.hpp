// A whole file: its checks, and finding things in it.
#pragma once

#include "keys.hpp"
#include "tensors.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace fewbits::gguf {

inline constexpr std::size_t most_keys = 4096, most_tensors = 65536;
inline constexpr std::size_t longest_name = 1024; ///< Of a key or a tensor, in bytes.
inline constexpr std::size_t usual_alignment = 32, largest_alignment = std::size_t{1} << 20;

namespace detail {

/// A name that comes twice, at its second place. With no heap, a few names are sorted at a time,
/// and all the later ones are looked up among those.
template <class Item>
std::optional<std::string_view> repeated_name(const list<Item>& items) noexcept {
  constexpr std::size_t most = fewbits::detail::is_microcontroller ? 16 : 1024;
  std::string_view sorted[most];
  for (auto first = items.begin(); first != items.end();) {
    std::size_t count = 0;
    for (auto next = first; next != items.end(); ++next) {
      std::size_t low = 0;
      for (std::size_t high = count; low != high;) {
        const std::size_t middle = (low + high) / 2;
        const int order = next->name.compare(sorted[middle]);
        if (order == 0) return next->name;
        order < 0 ? high = middle : low = middle + 1;
      }
      if (count == most) continue;
      for (std::size_t i = count++; i != low; --i) sorted[i] = sorted[i - 1];
      sorted[low] = next->name;
      ++first;
    }
  }
  return std::nullopt;
}

} // namespace detail

/// It owns nothing. Any number of threads may use one at once.
class file {
public:
  /// Checks every count, name and place, and reads none of the tensors' data. The bytes may have
  /// any alignment. A file that is refused has no keys and no tensors.
  file(const void* bytes, std::size_t size) noexcept
      : start_(static_cast<const char*>(bytes)), size_(size) {
    detail::cursor in(start_, start_ + size);
    if (read_header(in)) return;
    keys_ = {};
    tensors_ = {};
  }

  explicit operator bool() const noexcept { return !fault_; }

  /// What is wrong, and at which byte. Empty if nothing is.
  [[nodiscard]] const char* error() const noexcept { return fault_.c_str(); }

  [[nodiscard]] const list<key>& keys() const noexcept { return keys_; }
  [[nodiscard]] const list<tensor>& tensors() const noexcept { return tensors_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }

  /// A key's value, which is false if there is no such key.
  [[nodiscard]] value operator[](std::string_view name) const noexcept {
    for (const key& next : keys_) {
      if (next.name == name) return next.value;
    }
    return {};
  }

  [[nodiscard]] std::optional<tensor> find(std::string_view name) const noexcept {
    return find(name, "");
  }

  /// Where the bytes of one of this file's tensors start.
  [[nodiscard]] const void* data(const tensor& of) const noexcept {
    return start_ + fewbits::detail::smaller<std::uint64_t>(data_start_ + of.offset, size_);
  }

  /// A tensor, with a row for each index along its first axis. A vector is one row. If there is no
  /// such tensor, or its type cannot be decoded, the view has no rows, and `why` says so.
  [[nodiscard]] matrix_view view(std::string_view name, fault* why = nullptr) const noexcept {
    return view_at(name, std::nullopt, why);
  }

  /// One matrix of a tensor with three axes, such as one of a layer's experts.
  template <class Index, class = std::enable_if_t<std::is_integral_v<Index>>>
  [[nodiscard]] matrix_view view(std::string_view name, Index index,
                                 fault* why = nullptr) const noexcept {
    return view_at(name, static_cast<std::uint64_t>(index), why);
  }

  /// For nvfp4: the float32 tensor X.scale that multiplies X.weight, whole or matrix by matrix.
  [[nodiscard]] std::optional<tensor> scale_of(const tensor& weight) const noexcept {
    constexpr std::string_view ending = ".weight";
    std::string_view stem = weight.name;
    if (weight.type_number != std::uint32_t(block_type::nvfp4) || !remove_ending(stem, ending)) {
      return std::nullopt;
    }
    return find(stem, ".scale");
  }

private:
  static bool remove_ending(std::string_view& name, std::string_view ending) noexcept {
    if (name.size() < ending.size()) return false;
    const std::string_view last(name.data() + name.size() - ending.size(), ending.size());
    name.remove_suffix(ending.size());
    return last == ending;
  }

  std::optional<tensor> find(std::string_view stem, std::string_view ending) const noexcept {
    for (const tensor& next : tensors_) {
      std::string_view name = next.name;
      if (remove_ending(name, ending) && name == stem) return next;
    }
    return std::nullopt;
  }

  matrix_view view_at(std::string_view name, std::optional<std::uint64_t> index,
                      fault* why) const noexcept {
    if (why != nullptr) *why = {};
    const auto refuse = [&](const auto&... words) {
      if (why != nullptr) ((*why << "tensor " << name << " ") << ... << words);
      return matrix_view();
    };
    const std::optional<tensor> found = find(name);
    if (!found) return refuse("is not in the file");
    const tensor_type type = found->type();
    if (!type.held) {
      return refuse("is ", type.name, " (type ", type.number, "), which fewbits cannot decode");
    }
    if (index && (found->rank != 3 || *index >= found->shape[0])) {
      return refuse("has no matrix number ", *index);
    }
    const std::size_t outer = index ? 2 : found->rank >= 2 ? 1 : 0;
    const auto rows = static_cast<std::size_t>(outer == 0 ? 1 : found->shape[outer - 1]);
    const auto columns = static_cast<std::size_t>(found->value_count(outer));
    const auto number = static_cast<std::size_t>(index.value_or(0));
    const char* const first = static_cast<const char*>(data(*found));
    matrix_view made(*type.held, rows, columns,
                     first + number * rows * type.held->element_bytes(columns));
    if (const std::optional<tensor> scale = scale_of(*found)) {
      const bool is_one = scale->value_count() == 1;
      if (scale->type_number != 0 ||
          !(is_one || (index && scale->value_count() == found->shape[0]))) {
        return refuse("needs one float32 in ", scale->name, ", or an index to choose one");
      }
      const char* const own = static_cast<const char*>(data(*scale)) + (is_one ? 0 : 4 * number);
      made.tensor_scale =
          fewbits::detail::bit_cast<float>(std::uint32_t(detail::cursor(own, own + 4).number(4)));
    }
    return made;
  }

  template <class... Words>
  bool refuse(const char* place, const Words&... words) noexcept {
    ((fault_ << "at byte " << std::uint64_t(place - start_) << ": ") << ... << words);
    return false;
  }

  bool read_header(detail::cursor& in) noexcept {
    if (in.take(4) != "GGUF") return refuse(start_, "the file does not start with GGUF");
    const std::uint64_t version = in.number(4), tensors = in.number(8), keys = in.number(8);
    if (in.is_short()) return refuse(in.place(), "the file ends inside its header");
    if (version == 2U << 24 || version == 3U << 24) {
      return refuse(start_ + 4, "the file is big-endian, and fewbits reads little-endian ones");
    }
    if (version != 2 && version != 3) {
      return refuse(start_ + 4, "the version is ", version, ", and fewbits reads 2 and 3");
    }
    if (!has_room(in, start_ + 8, tensors, most_tensors, " tensors") ||
        !has_room(in, start_ + 16, keys, most_keys, " keys") ||
        !read_all(in, keys, "key ", keys_) || !read_all(in, tensors, "tensor ", tensors_)) {
      return false;
    }
    if (const value given = (*this)["general.alignment"]) {
      const auto size = static_cast<std::uint64_t>(given.integer().value_or(0));
      if (given.type() != value_type::uint32 || size == 0 || size > largest_alignment ||
          (size & (size - 1)) != 0) {
        return refuse(&given.bytes().front(),
                      "general.alignment is not a uint32 that is a power of two, up to 2^20");
      }
      alignment_ = static_cast<std::size_t>(size);
    }
    data_start_ = (std::uint64_t(in.place() - start_) + alignment_ - 1) / alignment_ * alignment_;
    for (const tensor& next : tensors_) {
      if (!check_place(next)) return false;
    }
    return true;
  }

  bool has_room(const detail::cursor& in, const char* place, std::uint64_t count, std::size_t most,
                const char* things) noexcept {
    constexpr std::size_t least_bytes = 13;
    if (count > most) return refuse(place, count, things, " are more than the limit of ", most);
    return count <= in.left() / least_bytes ||
           refuse(place, count, things, " do not fit in the file");
  }

  template <class Item>
  bool read_all(detail::cursor& in, std::uint64_t count, const char* kind,
                list<Item>& all) noexcept {
    const detail::cursor first = in;
    for (std::uint64_t number = 0; number != count; ++number) {
      const char* const start = in.place();
      Item next{};
      const char* const wrong = next.read(in);
      if (next.name.size() > longest_name) return refuse(start, "a name is longer than 1024 bytes");
      if (wrong != nullptr) return refuse(start, kind, next.name, " ", wrong);
      if (in.is_short() && next.name.empty()) {
        return refuse(start, kind, "number ", number, " runs past the end of the file");
      }
      if (in.is_short())
        return refuse(in.place(), kind, next.name, " runs past the end of the file");
      if (next.name.empty()) return refuse(start, kind, "number ", number, " has no name");
    }
    all = {first, static_cast<std::size_t>(count)};
    const std::optional<std::string_view> twice = detail::repeated_name(all);
    return !twice || refuse(twice->data() - 8, kind, *twice, " comes twice");
  }

  bool check_place(const tensor& next) noexcept {
    const auto refuse_it = [&](const auto&... words) {
      return refuse(next.name.data() - 8, "tensor ", next.name, " ", words...);
    };
    std::uint64_t room = std::uint64_t{1} << 56;
    for (std::size_t axis = 0; axis != next.rank; ++axis) {
      room /= fewbits::detail::larger<std::uint64_t>(next.shape[axis], 1);
    }
    if (room == 0) return refuse_it("has more than 2^56 values");
    const tensor_type type = next.type();
    const std::uint64_t row = next.rank == 0 ? 1 : next.shape[next.rank - 1];
    if (type.values != 0 && row % type.values != 0) {
      return refuse_it("has rows of ", row, ", which are not whole blocks of ", type.name);
    }
    if (next.offset % alignment_ != 0) {
      return refuse_it("has the offset ", next.offset, ", which is no multiple of ", alignment_);
    }
    const std::uint64_t held = size_ - fewbits::detail::smaller<std::uint64_t>(data_start_, size_);
    if (next.offset <= held && next.bytes() <= held - next.offset) return true;
    return refuse_it("runs past the end of the file, which has ", size_, " bytes");
  }

  const char* start_;
  std::size_t size_, alignment_ = usual_alignment;
  std::uint64_t data_start_ = 0;
  list<key> keys_;
  list<tensor> tensors_;
  fault fault_;
};

} // namespace fewbits::gguf
