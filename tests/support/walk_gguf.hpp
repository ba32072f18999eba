// Uses all that a GGUF file of any contents offers, so that a sanitizer sees any read beyond it.
#pragma once

#include <fewbits/gguf/file.hpp>
#include <fewbits/linalg/read_element.hpp>

#include <cstddef>
#include <stdexcept>
#include <string_view>
#include <vector>

inline std::size_t walk_value(const fewbits::gguf::value& given) {
  std::size_t seen = given.number() ? 1 : 0;
  const std::string_view text = given.string().value_or("");
  for (const char letter : text) seen += letter != 0 ? 1 : 0;
  for (const fewbits::gguf::value& item : given.items()) seen += walk_value(item);
  return seen;
}

/// Returns how much it found, which is 0 for a file that is refused.
inline std::size_t walk_gguf(std::string_view bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());
  const fewbits::gguf::file model(exact.data(), exact.size());
  if (bool(model) == (std::string_view(model.error()).rfind("at byte ", 0) == 0)) {
    throw std::logic_error("an error has no offset");
  }
  std::size_t seen = model ? 1 : 0;
  for (const fewbits::gguf::key& next : model.keys()) seen += walk_value(next.value);
  for (const fewbits::gguf::tensor& next : model.tensors()) {
    for (const fewbits::matrix_view& w :
         {model.view(next.name), model.view(next.name, next.shape[0] - 1)}) {
      if (w.rows() == 0 || w.columns() == 0) continue;
      seen += fewbits::linalg::read_element(w, w.rows() - 1, w.columns() - 1) != 0 ? 1 : 0;
    }
  }
  return seen;
}
