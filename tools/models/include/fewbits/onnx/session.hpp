// Running a model in ONNX Runtime, on real inputs or random ones.
#pragma once

#include <fewbits/models/work.hpp>
#include <fewbits/onnx/model.hpp>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fewbits::rewriter {

/// The inputs or the outputs of one run, each under its name. A sequence is several tensors of one
/// name, in order, a map is its keys and then its values, and an empty optional is left out.
using tensor_list = std::vector<onnx::TensorProto>;

/// Reads one set of inputs for a model, from an .npz file, an ONNX test_data_set folder or, if the
/// model needs just one input, an .npy file. Floats are converted to the floats that the model
/// takes, and integers and flags to its integers or flags if they fit. Throws `error`, saying what
/// the model expects, for a wrong name, shape or type, and for a file in the folder that is no
/// input.
tensor_list read_sample(const std::filesystem::path& path, const model& subject);

/// Sets of inputs for a model, as people have them.
struct sample_set {
  std::vector<tensor_list> samples;
  std::vector<std::string> names; ///< One for each sample.
  std::vector<finding> warnings;  ///< Of the arrays and files that were passed over.
};

/// Reads files as `read_sample` does, and folders of such files, at any depth, in the order of
/// their names. Any other file, and an array that the model does not take, is passed over with a
/// warning.
sample_set read_samples(const std::vector<std::filesystem::path>& paths, const model& subject);

/// The same for arrays in memory. One with no name is for a model that needs just one input.
sample_set fit_samples(std::vector<tensor_list> samples, const model& subject);

/// How to make up inputs.
struct random_options {
  /// Under an input's name, its shape. Under the name of a free dimension, its one size. A free
  /// dimension that is given neither way is 1 if it is a batch, and else 64 if the model takes
  /// that.
  std::map<std::string, std::vector<std::int64_t>> shapes{};
  std::uint64_t seed = 0;
};

/// Seeded inputs for a model. Floats are standard normal, bytes are uniform, integers that index a
/// table are its first rows, its last and random ones, and other integers and flags are 1. Real
/// data is a far better test. Throws `error` for a shape that the model does not take, or an input
/// such as text.
tensor_list random_sample(model subject, const random_options& options = {});

/// Where models are run.
struct runtime_options {
  /// ONNX Runtime's shared library. If empty, it is sought as any other library is.
  std::filesystem::path library{};
  /// "cpu", "cuda", "tensorrt", or another of the library's execution providers, as it spells it.
  std::string provider = "cpu";
  std::map<std::string, std::string> provider_options{};
  /// The runtime's threads too. The callback is polled during a run, and may throw to end it.
  work_options work{};
};

/// How a model is run.
struct session_options {
  runtime_options runtime{};
  /// On a CPU, round each 16-bit value after the operator that makes it. ONNX Runtime alone would
  /// not, and so would hide the overflow that a GPU meets. This turns the optimiser off.
  bool true_rounding = true;
  bool optimize = true; ///< Whether the runtime may rewrite the graph, as it does by default.
  /// If set, the model's random operators draw the same numbers in every run, and the same as those
  /// of any converted copy. They are then not the numbers that the runtime would draw.
  std::optional<std::uint64_t> noise_seed{};
};

/// A model in ONNX Runtime. Errors name the file that the model came from.
class session {
public:
  /// Takes a model of any size. A copy of it is written under TMPDIR, and deleted once it is
  /// loaded. Throws `error` if the model is invalid, or the runtime is missing or refuses it.
  explicit session(model source, const session_options& options = {});
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  session(session&&) noexcept;
  session& operator=(session&&) noexcept;
  ~session();

  /// Every output, in the model's order. The inputs are fitted as `read_sample` fits them. Under
  /// true rounding, 16-bit outputs come as float32.
  [[nodiscard]] tensor_list run(tensor_list inputs) const;

  /// Whether the model computes in 16 bits and is run under true rounding.
  [[nodiscard]] bool rounds_truly() const;

  /// Whether the model has random operators, and they follow `noise_seed`.
  [[nodiscard]] bool repeats_noise() const;

  /// The version of ONNX Runtime, such as "1.24.2".
  [[nodiscard]] const std::string& runtime_version() const;

private:
  struct state;
  std::unique_ptr<state> state_;
};

/// How to run a model for its outputs.
struct run_options {
  session_options session{};          ///< Its `noise_seed` is 0 unless it is set.
  std::vector<std::string> outputs{}; ///< Globs for the outputs that are wanted. None means all.
  std::vector<std::string> sample_names{}; ///< The samples' files, or any other names.
};

/// What `run` got.
struct run_report {
  std::vector<tensor_list> outputs; ///< For each sample. Floats have at least 32 bits.
  /// For each of those tensors, its name in an .npz file. That is the output's, with "SAMPLE/"
  /// before it if there are several samples, and "/NUMBER" after it in a sequence.
  std::vector<std::vector<std::string>> keys;
  std::string runtime_version;
  bool rounds_truly = false;
  std::vector<finding> warnings; ///< Of infinity and NaN.
};

/// Runs a model on each sample, by default under true rounding.
run_report run(model subject, const std::vector<tensor_list>& samples,
               const run_options& options = {});

/// Writes the outputs as an .npz file, whole or not at all. Throws `error` if it cannot, or if the
/// path holds a file other than outputs that were saved so.
void save(const run_report& report, const std::filesystem::path& path,
          const output_sources& sources = {});

/// The same for the outputs of one run, as a `session` or a validation function gets them. They are
/// saved as `run` would give them.
void save_outputs(tensor_list outputs, const std::filesystem::path& path);

/// For a handler of the signals that a crash in ONNX Runtime raises: deletes the copy of the model
/// that it was loading. Otherwise the next session does.
void clean_up_after_crash() noexcept;

/// Loads a model as its users will: the file itself, with the optimiser on. A `session` loads a
/// tidied copy, and turns the optimiser off to round truly. Gives a warning if that fails.
std::optional<finding> trouble_loading(const std::filesystem::path& path,
                                       const runtime_options& options);

} // namespace fewbits::rewriter
