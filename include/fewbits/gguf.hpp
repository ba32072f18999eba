// Reads a GGUF file from bytes that are mapped or in flash, with no heap and no exceptions.
//
//     const fewbits::gguf::file model(bytes, size);
//     if (!model) return std::puts(model.error());
//     const fewbits::matrix_view w = model.view("blk.0.ffn_up.weight");
//     fewbits::linalg::matvec(w, x, y);
//
// The bytes must stay as they are while a file, or anything that it has given, is in use.
#pragma once

#include "gguf/file.hpp"
#include "linalg.hpp"
#include "scaled.hpp"
