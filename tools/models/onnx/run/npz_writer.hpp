// Writes tensors as an .npz file, which numpy.load reads.
#pragma once

#include "../../files/side_file.hpp"
#include "npz.hpp"

#include <zip.h>

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <string>

namespace fewbits::rewriter::detail {

/// NumPy's name for a type of numbers, such as "<f4".
inline std::string descr_of(const onnx::TensorProto& tensor) {
  const element_type& type = element(tensor.data_type());
  if (tensor.data_type() == onnx::TensorProto::BOOL) return "|b1";
  if (type.bits < 8 || (type.kind == element_kind::floating && type.bits < 32)) {
    fail("output", text("NumPy has no type for ", describe(tensor)),
         text("Choose the other outputs with ", control::outputs, "."));
  }
  return text("<",
              type.kind == element_kind::floating         ? "f"
              : type.kind == element_kind::complex        ? "c"
              : type.kind == element_kind::signed_integer ? "i"
                                                          : "u",
              type.bits / 8);
}

/// One .npy file, of version 1.0. Text is written as its bytes.
inline std::string npy_of(const onnx::TensorProto& tensor) {
  std::size_t width = 1;
  for (const std::string& word : tensor.string_data()) width = std::max(width, word.size());
  std::string shape;
  for (const std::int64_t dim : tensor.dims()) shape += text(dim, ", ");
  const bool is_text = tensor.data_type() == onnx::TensorProto::STRING;
  std::string header = text("{'descr': '", is_text ? text("|S", width) : descr_of(tensor),
                            "', 'fortran_order': False, 'shape': (", shape, "), }");
  // The values start at a multiple of 64 bytes: after the magic, version and length, and a newline.
  header.append(63 - (npy_magic.size() + 4 + header.size()) % 64, ' ') += '\n';
  std::string bytes(npy_magic);
  bytes +=
      {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes += header;
  bytes += tensor.raw_data();
  for (const std::string& word : tensor.string_data()) {
    (bytes += word).append(width - word.size(), '\0');
  }
  return bytes;
}

/// The archive is made under TMPDIR, and put in place by `commit`.
class npz_writer {
public:
  npz_writer()
      : folder_(temporary_folder()), staged_(folder_.path() / "arrays.npz"),
        archive_(zip_open(staged_.c_str(), ZIP_CREATE, nullptr), &zip_discard) {
    if (!archive_) fail_system("create the file", staged_, errno);
  }

  void add(const std::string& key, const onnx::TensorProto& tensor) {
    const std::string& bytes = members_.emplace_back(npy_of(tensor));
    zip_source_t* const source = zip_source_buffer(archive_.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t added = zip_file_add(archive_.get(), (key + ".npy").c_str(), source, 0);
    if (added < 0) zip_source_free(source);
    require(added >= 0);
    const auto number = static_cast<zip_uint64_t>(added);
    require(zip_set_file_compression(archive_.get(), number, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_mtime(archive_.get(), number, saved_outputs_time, 0) == 0);
  }

  void commit(const file_place& place) {
    if (members_.empty()) fail("output", "the model gave no tensor to save", "Check its outputs.");
    require(zip_close(archive_.get()) == 0);
    [[maybe_unused]] const zip_t* const freed = archive_.release();
    const auto file = std::make_shared<const input_file>(staged_);
    write_side_file(place, payload_in_file({file, 0, file->size()}));
  }

private:
  void require(bool succeeded) const {
    if (succeeded) return;
    fail("io", text("cannot write the arrays: ", zip_strerror(archive_.get())),
         "Check that TMPDIR has room for them.");
  }

  owned_path folder_;
  fs::path staged_;
  std::deque<std::string> members_; // the archive reads them when it is closed
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive_;
};

} // namespace fewbits::rewriter::detail
