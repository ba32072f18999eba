// Recognises the files that are most often mistaken for an ONNX model.
#pragma once

#include "../../support/error.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace fewbits::rewriter::detail {

struct other_format {
  std::size_t offset;
  std::string_view signature;
  const char* code;
  const char* what;
  const char* advice;
};

/// How much of a file's start `refuse_other_formats` wants to see.
constexpr std::size_t signature_bytes = 512;

inline void refuse_binary_formats(std::string_view head) {
  using namespace std::string_view_literals;
  constexpr const char* unpack = "Unpack it first.";
  constexpr const char* from_torch = "Load it in PyTorch and export it with torch.onnx.export.";
  constexpr std::array<other_format, 13> formats{{
      {0, "\x80\x02", "pytorch", "a PyTorch checkpoint or another Python pickle", from_torch},
      {0, "\x80\x03", "pytorch", "a PyTorch checkpoint or another Python pickle", from_torch},
      {0, "\x80\x04", "pytorch", "a PyTorch checkpoint or another Python pickle", from_torch},
      {0, "\x80\x05", "pytorch", "a PyTorch checkpoint or another Python pickle", from_torch},
      {0, "GGUF", "gguf", "a GGUF file",
       "To convert, inspect or check it, end its name with .gguf."},
      {4, "\0\0\0\0{"sv, "safetensors", "a safetensors file",
       "To convert, inspect or check it as a checkpoint, end its name with .safetensors."},
      {0, "\x89HDF", "hdf5", "an HDF5 file, as Keras writes", "Export it with tf2onnx."},
      {4, "TFL3", "tflite", "a TensorFlow Lite model", "Convert it with tf2onnx."},
      {4, "ORTM", "ort", "in ONNX Runtime's .ort format", "Use the .onnx file that it came from."},
      {0, "\x1f\x8b", "gzip", "a gzip archive", unpack},
      {0, "\x28\xb5\x2f\xfd", "zstd", "a Zstandard archive", unpack},
      {0, "\xfd\x37zXZ", "xz", "an xz archive", unpack},
      {257, "ustar", "tar", "a tar archive", unpack},
  }};
  if (head.substr(0, 4) == "PK\x03\x04") {
    if (head.find("data.pkl") != std::string_view::npos) {
      fail("pytorch", "this is a PyTorch checkpoint (a zip archive), not an ONNX model",
           from_torch);
    }
    fail("zip", "this is a zip archive, not an ONNX model",
         "Unpack it first or, if it is a PyTorch checkpoint, export it with torch.onnx.export.");
  }
  for (const other_format& format : formats) {
    if (head.size() > format.offset &&
        head.substr(format.offset, format.signature.size()) == format.signature) {
      fail(format.code, text("this is ", format.what, ", not an ONNX model"), format.advice);
    }
  }
}

inline void refuse_text_formats(std::string_view head) {
  // Skips white space and a byte order mark.
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size()));
  const bool is_text = std::none_of(head.begin(), head.end(), [](unsigned char byte) {
    return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
  });
  if (!is_text) return;
  const auto starts_with = [head](std::string_view start) {
    return head.substr(0, start.size()) == start;
  };
  if (starts_with("version https://git-lfs")) {
    fail("lfs-pointer", "this is a Git LFS pointer, not the file that it stands for",
         "Run `git lfs install` and `git lfs pull` in the repository.");
  }
  if (starts_with("<") && head.find("ir_version") == std::string_view::npos) {
    fail("html", "this is an HTML or XML page, not an ONNX model",
         "Download it again from the direct link, and check whether the site needs a login.");
  }
  fail("text",
       text("this is text, not a binary ONNX model; it starts with ", quote(head.substr(0, 60))),
       "If it is a server's reply, download the model again. If it is a model in one of ONNX's "
       "text forms, write it as a .onnx file with onnx.save.");
}

/// Fails, saying what a file is, if its first bytes are those of another format. Ask this only
/// about a file that did not load, since a model could start with the same bytes by chance.
inline void refuse_other_formats(std::string_view head) {
  refuse_binary_formats(head);
  refuse_text_formats(head);
}

} // namespace fewbits::rewriter::detail
