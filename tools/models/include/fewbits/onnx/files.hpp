// Loading and saving models.
#pragma once

#include <fewbits/models/work.hpp>

#include <cstdint>
#include <filesystem>
#include <vector>

namespace fewbits::rewriter {

struct model;

/// Opens a model. Weights are not read, so this takes time in proportion to the graph alone.
/// Throws `error` if the file is not a whole ONNX model, or if a tensor's data is missing or
/// disagrees with its shape. The graph itself is not checked; `check` does that.
model load(const std::filesystem::path& path);

/// Where the tensors from 1 KiB up are written. Those that give a shape stay in the model file.
enum class external_data {
  automatic,  ///< `none` for a model that was one file and still fits in 2 GiB, else `single`.
  none,       ///< In the model file.
  single,     ///< In one file, OUT.data.
  per_tensor, ///< In a file each, in the folder OUT.data.
};

/// How to save a model.
struct save_options {
  external_data layout = external_data::automatic;
  bool dry_run = false; ///< Work out the sizes, and write nothing.
  work_options work{};
};

/// What `save` wrote.
struct save_report {
  std::uint64_t bytes = 0;    ///< Of all the files together.
  std::filesystem::path data; ///< The data file or folder; empty if there is none.
  /// Data files of the model that was replaced. They were left, since another may share them.
  std::vector<std::filesystem::path> left_behind;
  /// Its other data files, which no model in the folder needs any longer.
  std::vector<std::filesystem::path> deleted{};
};

/// Writes a model to `path`, which may be the path that it was loaded from. Whatever happens,
/// the path holds the old model or the new one, whole and with its data. Memory does not grow
/// with the weights. Move the model in if it is not needed afterwards, to spare a copy of the
/// skeleton. Throws `error` if a file cannot be read or written.
save_report save(model source, const std::filesystem::path& path, const save_options& options = {});

} // namespace fewbits::rewriter
