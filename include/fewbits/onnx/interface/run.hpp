// Running a model in ONNX Runtime, on real inputs or random ones.
#pragma once

#include <fewbits/onnx/io/model.hpp>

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

/// Reads one set of inputs for a model, from an .npz file or an ONNX test_data_set folder. Floats
/// are converted to the floats that the model takes, and integers to its integers if they fit.
/// Throws `error`, saying what the model expects, for a wrong name, shape or type.
tensor_list read_sample(const std::filesystem::path& path, const model& subject);

/// How to make up inputs.
struct random_options {
  /// Under an input's name, its shape. Under the name of a free dimension, its one size. A free
  /// dimension that is given neither way is 1.
  std::map<std::string, std::vector<std::int64_t>> shapes{};
  std::uint64_t seed = 0;
};

/// Seeded inputs for a model. Floats are standard normal, bytes are uniform, integers that index a
/// table are uniform over its rows, and other integers and flags are 1. Real data is a far better
/// test. Throws `error` for a shape that the model does not take, or an input such as text.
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

  /// The version of ONNX Runtime, such as "1.24.2".
  [[nodiscard]] const std::string& runtime_version() const;

private:
  struct state;
  std::unique_ptr<state> state_;
};

namespace detail {

/// Loads a model as its users will: the file itself, with the optimiser on. A `session` loads a
/// tidied copy, and turns the optimiser off to round truly. Gives a warning if that fails.
std::optional<finding> trouble_loading(const std::filesystem::path& path,
                                       const runtime_options& options);

} // namespace detail

} // namespace fewbits::rewriter
