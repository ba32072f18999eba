// The one way in which the tools quantise: for ONNX, checkpoints, exported headers and arrays.
//
// A container says where a matrix's bytes are to lie, as a view with no data, and takes them as
// they come. The driver reads a piece of the values, encodes it with `fewbits::encode`, measures
// the loss and hands the bytes over. A piece's bytes depend on no other piece, but for the scales
// that many share: their largest magnitudes take an earlier read. If something is known of the
// matrix's inputs, the piece is rounded again to suit them before it is measured.
#pragma once

#include "calibrated/statistics.hpp"
#include "matrix_values.hpp"
#include "schemes.hpp"
#include "stored_matrices.hpp"

#include <fewbits/scaled.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

namespace fewbits::rewriter::detail {

/// Takes bytes for any offset, from any number of threads at once.
using sink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

struct encoding_job {
  matrix_values source;
  /// Of the same shape. A plane that has data is filled where it is, and one that has none goes to
  /// its sink, if that is set.
  matrix_stack target;
  encode_options how{};
  sink elements{}, scales{}, zero_points{};
  bool measures = true;
  dtype restored_as = dtype::float32; ///< The type in which a runtime will have scaled values.
  std::function<void(const conversion_loss&, float tensor_scale)> on_done{};
  /// What the source is decoded from, if the target's blocks are to keep its codes.
  std::shared_ptr<const stored_matrices> codes{};
  /// Calibrates a matrix with groups and a row for each output. There is one for each of so many
  /// equal parts of its rows, such as its experts. A part whose metric is null is not calibrated.
  std::vector<shared_metric> inputs{};
};

/// A job that gives values a type with no scales. In their own type they are copied, and not
/// measured, unless `how.overflow` is then set.
inline encoding_job plain_job(const typed_payload& values, dtype to) {
  const matrix_values row = matrix_values::in_one_row(values);
  return {row, stack_of(scheme::plain(to), 1, row.columns)};
}

/// Runs jobs on several threads, a wave at a time. A wave is small beside memory, so a second read
/// comes from the system's cache, and the disk is read once however large the model is.
class driver {
public:
  /// Progress is counted in the `bytes` that `add` is given, which come to `total_bytes`.
  driver(std::string_view stage, std::uint64_t total_bytes, work_options work);
  driver(const driver&) = delete;
  driver& operator=(const driver&) = delete;
  ~driver();

  /// Adds jobs that have one tensor scale between them, if their schemes have such a thing.
  void add(std::vector<encoding_job> family, std::uint64_t bytes);

  /// Does the jobs that are waiting. Call it after the last `add`.
  void finish();

private:
  class encoder;

  [[nodiscard]] work_options counting_for(std::uint64_t bytes) const;
  void fix_shared_scales();
  void encode_wave() const;

  work_options work_;
  progress progress_;
  std::vector<encoder> wave_;
  std::vector<std::size_t> family_ends_;
  std::uint64_t wave_bytes_ = 0;
};

/// The elements of `target`, made on demand under the scales and zero points that it has, for a
/// container that must judge every weight before it writes one. Its rows may be padded.
payload encoded_payload(const matrix_values& source, stored_matrices target,
                        const encode_options& how);

/// The largest float that does not overflow a type. As in `convert_and_count`, a value overflows if
/// it rounds beyond the largest, so this lies about half a step further out.
float overflow_limit(dtype type);

/// The magnitude beyond which values of a type overflow a scheme.
float overflow_limit(dtype from, const scheme& to);

} // namespace fewbits::rewriter::detail
