// A model in hand: the skeleton, and the payloads that were left where they are.
#pragma once

#include <fewbits/models/error.hpp>
#include <fewbits/models/outputs.hpp>

#include <onnx/onnx_pb.h>

#include <cstdint>

namespace fewbits::rewriter {

namespace detail {

class payload_store;

} // namespace detail

/// An ONNX model whose large tensors are still in their files. `load` makes one, and `save`
/// writes it. Copies are independent and share no more than read-only data. The files must stay
/// as they are until the model has been saved.
struct model {
  /// All of the model but the values of tensors from 1 KiB up, which appear as external data.
  onnx::ModelProto skeleton;

  detail::hidden<detail::payload_store> payloads{}; ///< For the rewriter's own use.
  model_files origin{};                             ///< For `require_writable`.

  /// The size of the files that the model came from, its data files included.
  [[nodiscard]] std::uint64_t file_bytes() const;
};

} // namespace fewbits::rewriter
