// The members of `hidden`, for the sources that instantiate it.
#pragma once

#include <fewbits/models/hidden.hpp>

#include <memory>
#include <utility>

namespace fewbits::rewriter::detail {

template <class T>
hidden<T>::hidden() : value_(std::make_unique<T>()) {}

template <class T>
hidden<T>::hidden(const hidden& other) : value_(std::make_unique<T>(*other)) {}

template <class T>
hidden<T>::hidden(hidden&& other) noexcept : value_(std::make_unique<T>(std::move(*other))) {}

template <class T>
hidden<T>& hidden<T>::operator=(const hidden& other) {
  if (this != &other) **this = *other;
  return *this;
}

template <class T>
hidden<T>& hidden<T>::operator=(hidden&& other) noexcept {
  **this = std::move(*other);
  return *this;
}

template <class T>
hidden<T>::~hidden() = default;

} // namespace fewbits::rewriter::detail
