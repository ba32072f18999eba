// Reads little-endian numbers and strings from untrusted bytes, and says where that failed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>

namespace fewbits::gguf {

/// One line of text, with no heap. It is empty, and false, if nothing is wrong.
class fault {
public:
  explicit constexpr operator bool() const noexcept { return size_ != 0; }
  [[nodiscard]] constexpr const char* c_str() const noexcept { return letters_; }

  constexpr fault& operator<<(const char* words) noexcept {
    while (*words != '\0') add(*words++);
    return *this;
  }

  constexpr fault& operator<<(std::uint64_t number) noexcept {
    if (number >= 10) *this << number / 10;
    return add(static_cast<char>('0' + number % 10));
  }

  /// The start of a name from the file, in quotes, with '?' for whatever is not plain ASCII.
  constexpr fault& operator<<(std::string_view name) noexcept {
    constexpr std::size_t most = 64;
    add('\'');
    for (std::size_t i = 0; i != name.size() && i != most; ++i) {
      add(name[i] >= ' ' && name[i] <= '~' ? name[i] : '?');
    }
    return *this << (name.size() > most ? "...'" : "'");
  }

private:
  constexpr fault& add(char letter) noexcept {
    if (size_ + 1 != sizeof letters_) letters_[size_++] = letter;
    return *this;
  }

  char letters_[200] = {};
  std::size_t size_ = 0;
};

namespace detail {

/// Once a read has not fitted, it stays where that began, and all others give zeros.
class cursor {
public:
  constexpr cursor() noexcept = default;
  constexpr cursor(const char* next, const char* end) noexcept : next_(next), end_(end) {}

  constexpr const char* place() const noexcept { return next_; }
  constexpr bool is_short() const noexcept { return is_short_; }
  constexpr std::size_t left() const noexcept { return static_cast<std::size_t>(end_ - next_); }

  /// Passes `count` items of a size that is not 0.
  constexpr std::string_view take(std::uint64_t count, std::size_t size = 1) noexcept {
    is_short_ = is_short_ || count > (size == 1 ? left() : left() / size);
    const std::string_view taken(next_, is_short_ ? 0 : static_cast<std::size_t>(count) * size);
    next_ += taken.size();
    return taken;
  }

  constexpr std::uint64_t number(std::size_t size) noexcept {
    const std::string_view bytes = take(size);
    std::uint64_t all = 0;
    for (std::size_t i = bytes.size(); i-- != 0;) all = all << 8 | std::uint8_t(bytes[i]);
    return all;
  }

  constexpr std::string_view string() noexcept { return take(number(8)); }

private:
  const char *next_ = nullptr, *end_ = nullptr;
  bool is_short_ = false;
};

} // namespace detail

/// Some things that follow each other in a file, for a range-based for.
template <class Item>
class list {
public:
  class iterator {
  public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Item;
    using difference_type = std::ptrdiff_t;
    using pointer = const Item*;
    using reference = const Item&;

    constexpr iterator() noexcept = default;
    constexpr const Item& operator*() const noexcept { return item_; }
    constexpr const Item* operator->() const noexcept { return &item_; }
    constexpr bool operator==(const iterator& other) const noexcept { return left_ == other.left_; }
    constexpr bool operator!=(const iterator& other) const noexcept { return left_ != other.left_; }
    constexpr iterator& operator++() noexcept {
      if (--left_ != 0) item_.read(rest_);
      return *this;
    }
    constexpr iterator operator++(int) noexcept {
      const iterator before = *this;
      return ++*this, before;
    }

  private:
    friend list;

    Item item_{};
    detail::cursor rest_;
    std::size_t left_ = 0;
  };

  constexpr list() noexcept = default;

  /// Each item is `like` until it has read itself.
  constexpr list(const detail::cursor& start, std::size_t count, const Item& like = {}) noexcept {
    first_.item_ = like;
    first_.rest_ = start;
    first_.left_ = count + 1;
    ++first_;
  }

  [[nodiscard]] constexpr iterator begin() const noexcept { return first_; }
  [[nodiscard]] constexpr iterator end() const noexcept { return {}; }
  [[nodiscard]] constexpr std::size_t size() const noexcept { return first_.left_; }

private:
  iterator first_;
};

} // namespace fewbits::gguf
