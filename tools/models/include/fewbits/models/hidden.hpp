// A member whose type only the library knows.
#pragma once

#include <memory>

namespace fewbits::rewriter::detail {

/// Copies and moves as a `T` does. The source that knows `T` instantiates it.
template <class T>
class hidden {
public:
  hidden();
  hidden(const hidden& other);
  hidden(hidden&& other) noexcept;
  hidden& operator=(const hidden& other);
  hidden& operator=(hidden&& other) noexcept;
  ~hidden();

  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return value_.get(); }
  const T* operator->() const { return value_.get(); }

private:
  std::unique_ptr<T> value_; // never null
};

} // namespace fewbits::rewriter::detail
