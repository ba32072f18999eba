#include "driver.hpp"

#include "calibrated/schemes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

namespace fewbits::rewriter::detail {
namespace {

namespace numbers = fewbits::detail;

void encode_or_throw(const void* values, dtype type, writable_matrix_view view,
                     const encode_options& how) {
  if (encode(values, type, view, how)) return;
  throw std::logic_error(text("fewbits: cannot encode ", to_string(view.held).c_str()));
}

/// Fills bytes with the code for 0.
void fill_with_zeros(char* bytes, std::size_t size, const plane<void>& of, int bits) {
  std::fill_n(bytes, size, static_cast<char>(of.bias * (bits == 4 ? 0x11 : 1)));
}

/// Memory that grows to the most that is asked for.
template <class T>
T* room_for(std::vector<T>& memory, std::size_t count) {
  if (memory.size() < count) memory.resize(count);
  return memory.data();
}

/// What a thread needs for a piece. It goes on to the next, since fresh pages are slow to get.
struct workspace {
  std::vector<float> before, after;
  std::vector<char> batch_bytes, elements, scales, zero_points;
};

/// Holds a piece's part of a plane until it is handed over.
class plane_buffer {
public:
  /// Points the plane at the buffer. `rows` are those of the whole plane.
  plane_buffer(plane<void>& in, std::size_t bits, const rectangle& part, std::size_t rows,
               std::vector<char>& memory)
      : target_(in), part_(part), width_(bits / 8), range_(in, bits, part),
        is_in_columns_(in.column_step > in.row_step && part.rows < rows && part.columns > 1),
        bytes_(room_for(memory, is_in_columns_ ? part.rows * part.columns * width_ : range_.size)) {
    if (is_in_columns_) {
      in = {bytes_, 1, part.rows};
      in.first = 0 - in.index(part.first_row, part.first_column);
      return;
    }
    const bool has_gaps = range_.size * 8 != part.rows * part.columns * bits;
    if (has_gaps) fill_with_zeros(bytes_, range_.size, in, int(bits));
    range_.point(in, bytes_);
  }

  void send(const sink& to) const {
    if (!to) return;
    if (!is_in_columns_) return to(range_.offset, {bytes_, range_.size});
    const std::size_t size = part_.rows * width_;
    for (std::size_t column = 0; column < part_.columns; ++column) {
      to(target_.index(part_.first_row, part_.first_column + column) * width_,
         {bytes_ + column * size, size});
    }
  }

private:
  plane<void> target_;
  rectangle part_;
  std::size_t width_;
  plane_range range_;
  bool is_in_columns_; // The piece has a stretch of each of the plane's lines.
  char* bytes_;
};

/// Losses are measured in float, so this adds what doubles lose on the way there.
void add_loss_to_float(const batch& doubles, const float* floats, conversion_loss& loss) {
  for (std::size_t at = 0; at < doubles.size(); ++at) {
    const auto value = numbers::load<double>(doubles.values, at);
    if (!std::isfinite(value) || double{floats[at]} == value) continue;
    loss.max_error = std::max(loss.max_error, std::numeric_limits<float>::min());
    if (floats[at] != 0) continue;
    --loss.zero;
    ++loss.underflow;
  }
}

} // namespace

float overflow_limit(dtype type) {
  if (size_of(type) >= sizeof(float)) return std::numeric_limits<float>::max();
  const numbers::layout& format = numbers::layout_of(type);
  return numbers::from_code<float>(numbers::last_rounding_to<std::uint32_t>(
      static_cast<std::int32_t>(format.max_code), false, numbers::binary32(), format, {}));
}

float overflow_limit(dtype from, const scheme& to) {
  if (to.has_blocks()) return numbers::reach_of(numbers::layout_of(to.blocks));
  const dtype range = to.has_scales() ? dtype::float32 : to.element;
  // A double that is too large for a float has been clamped to the largest, so that counts too.
  const bool is_clamped = from == dtype::float64 && range == dtype::float32;
  return is_clamped ? std::nextafter(overflow_limit(range), 0.0F) : overflow_limit(range);
}

/// One job, cut into pieces.
class driver::encoder {
public:
  explicit encoder(encoding_job job)
      : job_(std::move(job)), limit_(overflow_limit(source().stored.type, held())),
        restored_limit_(overflow_limit(job_.restored_as)) {
    if (source().stored.bytes.size == 0) return;
    if (has_groups_down_columns()) {
      job_.source = source().transposed();
      job_.target = job_.target.transposed();
    }
    job_.how.rule = job_.how.rule.value_or(usual_rule(held()));
    if (is_grouped(held()) && fits_in_piece(group())) {
      unit_ = group();
    } else if (held().has_scales()) {
      largest_.resize(source().count * groups().rows * groups().columns);
    }
    finds_tensor_scale_ = held().has_tensor_scale && job_.how.tensor_scale == 0;
    piece_ = source().piece_of(unit_of_pieces());
    if (is_calibrated()) {
      const std::size_t unit = unit_of_pieces().rows;
      piece_ = {block_count(lines::most_rows, unit) * unit, source().columns};
    }
    across_ = block_count(source().columns, piece_.columns);
    pieces_in_matrix_ = block_count(source().rows, piece_.rows) * across_;
  }

  /// A stream with a piece for each of the job's.
  [[nodiscard]] stream_extent stream() const {
    const std::uint64_t count = source().count * pieces_in_matrix_;
    if (count == 0) return {0, 1};
    const std::uint64_t grain = source().stored.bytes.size / count;
    return {count * grain, grain};
  }

  /// Whether `scan` and `fix_shared_scales` must come before `encode`.
  [[nodiscard]] bool needs_scan() const { return finds_tensor_scale_ || !largest_.empty(); }

  /// Takes in a piece's largest magnitudes.
  void scan(const piece& next, std::mutex& mutex) {
    const place at = place_of(next);
    if (finds_tensor_scale_) {
      float found = 0;
      source().for_each_batch(at.number, at.part, {}, [&found](const batch& some) {
        found = std::max(found, max_magnitude(some.values, some.type, some.size()));
      });
      const std::scoped_lock lock(mutex);
      tensor_largest_ = std::max(tensor_largest_, found);
      return;
    }
    const rectangle touched = groups_in(held(), at.part);
    const std::vector<float> found = largest_in(at, touched);
    const std::scoped_lock lock(mutex);
    for (std::size_t row = 0; row < touched.rows; ++row) {
      float* const known =
          &largest_[(at.number * groups().rows + touched.first_row + row) * groups().columns +
                    touched.first_column];
      std::transform(known, known + touched.columns, &found[row * touched.columns], known,
                     [](float a, float b) { return std::max(a, b); });
    }
  }

  /// A calibrated block may want twice its usual scale.
  [[nodiscard]] float tensor_largest() const {
    return is_calibrated() && tensor_largest_ < 0x1p100F ? 2 * tensor_largest_ : tensor_largest_;
  }

  void fix_shared_scales(float largest_in_family) {
    if (finds_tensor_scale_) job_.how.tensor_scale = nvfp4_tensor_scale(largest_in_family);
    if (largest_.empty()) return;
    // A group gets the scale that its largest magnitude would get alone.
    shared_.resize(held().scale_bytes(largest_.size()));
    std::string codes(held().element_bytes(largest_.size()), '\0');
    const bool may_clip = job_.how.rule != scale_rule::no_clipping;
    encode_options alone{may_clip ? scale_rule::standard : scale_rule::no_clipping};
    alone.largest_code = job_.how.largest_code;
    alone.scale_of_zeros = job_.how.scale_of_zeros;
    encode_or_throw(largest_.data(), dtype::float32,
                    {held().per_block(1), 1, largest_.size(), codes.data(), shared_.data()}, alone);
    // Shared scales lie as they do here, row by row with no gaps.
    void* const in_memory = job_.target.view.scales.data;
    if (in_memory != nullptr) shared_.copy(static_cast<char*>(in_memory), shared_.size());
    if (job_.scales) job_.scales(0, shared_);
    job_.target.view.scales.data = shared_.data();
  }

  /// Hands a piece's bytes over, and returns what it lost.
  [[nodiscard]] conversion_loss encode(const piece& next, workspace& room) const {
    const place at = place_of(next);
    if (is_copy()) return copy(at), conversion_loss{};

    writable_matrix_view view = job_.target.at(at.number);
    view.tensor_scale = tensor_scale();
    std::optional<plane_buffer> elements, scales, zero_points;
    const auto bits = std::size_t(held().bits);
    if (job_.elements) {
      elements.emplace(view.elements, bits, items_in(held(), at.part), view.rows(), room.elements);
    }
    std::optional<fetched_part> codes;
    if (job_.codes) codes.emplace(*job_.codes, at.number, at.part);
    if (held().has_scales() && view.scales.data == nullptr) {
      const rectangle own = groups_in(held(), at.part);
      scales.emplace(view.scales, 8 * held().scale_bytes(1), own, groups().rows, room.scales);
      if (held().has_zero_points())
        zero_points.emplace(view.zero_points, bits, own, groups().rows, room.zero_points);
    }
    conversion_loss loss;
    source().for_each_batch(at.number, at.part, unit_, [&](const batch& some) {
      rectangle within = some.where;
      within.first_row -= at.part.first_row;
      within.first_column -= at.part.first_column;
      const matrix_view kept = codes ? part_of(codes->view, within) : writable_matrix_view();
      loss += encode_batch(some, kept, part_of(view, some.where), room);
    });
    if (is_calibrated()) loss = calibrate(at, view, room);
    if (elements) elements->send(job_.elements);
    if (scales) scales->send(job_.scales);
    if (zero_points) zero_points->send(job_.zero_points);
    return loss;
  }

  void finish(const conversion_loss& loss) const {
    if (job_.on_done) job_.on_done(loss, tensor_scale());
  }

private:
  struct place {
    std::size_t number; ///< Of the matrix.
    rectangle part;
  };

  [[nodiscard]] const matrix_values& source() const { return job_.source; }
  [[nodiscard]] const scheme& held() const { return job_.target.held(); }
  [[nodiscard]] bool is_calibrated() const { return !job_.inputs.empty(); }
  [[nodiscard]] float tensor_scale() const {
    return held().has_tensor_scale ? job_.how.tensor_scale : 1;
  }

  [[nodiscard]] extent group() const {
    return {std::min(held().block_rows, source().rows), std::min(held().block, source().columns)};
  }

  [[nodiscard]] extent groups() const {
    return {held().groups_down(source().rows), held().groups_across(source().columns)};
  }

  /// Whether groups that are parts of a column had better be read as parts of a row.
  [[nodiscard]] bool has_groups_down_columns() const {
    if (is_calibrated()) return false;
    if (held().block != 1 || held().block_rows == 1 || group().rows > longest_row) return false;
    const scale_rule rule = job_.how.rule.value_or(usual_rule(held().transposed()));
    return source().is_transposed || rule != scale_rule::standard || held().has_zero_points() ||
           (group().rows < source().rows && !fits_in_piece(group()));
  }

  /// Whether groups of this size are read whole. The others' scales are shared between pieces.
  [[nodiscard]] bool fits_in_piece(extent size) const {
    constexpr std::size_t most_in_band = 128U << 10;
    const bool needs_values =
        job_.how.rule.value_or(scale_rule::standard) != scale_rule::standard ||
        held().has_zero_points();
    if (needs_values && source().stored.bytes.memory != nullptr) return true;
    if (held().block_rows == 1) return size.columns <= longest_row;
    return size.rows * source().columns <= most_in_band && !source().is_transposed;
  }

  /// No two pieces have a part in one byte, or in one run of a plane.
  [[nodiscard]] extent unit_of_pieces() const {
    const writable_matrix_view& view = job_.target.view;
    extent unit = unit_;
    if (held().bits == 4) {
      unit.columns *= 2;
      if (view.elements.row_step % 2 != 0) unit.rows *= 2;
    }
    if (held().has_zero_points()) unit.rows *= view.zero_points.row_run;
    return unit;
  }

  [[nodiscard]] place place_of(const piece& next) const {
    const std::size_t number = next.offset / next.size, within = number % pieces_in_matrix_;
    const std::size_t row = within / across_ * piece_.rows;
    const std::size_t column = within % across_ * piece_.columns;
    return {number / pieces_in_matrix_,
            {row, std::min(piece_.rows, source().rows - row), column,
             std::min(piece_.columns, source().columns - column)}};
  }

  [[nodiscard]] std::vector<float> largest_in(const place& at, const rectangle& touched) const {
    std::vector<float> found(touched.rows * touched.columns);
    source().for_each_batch(at.number, at.part, {}, [&](const batch& some) {
      const auto scan_span = [&](std::size_t row, std::size_t column, auto elements, auto spanned) {
        update_max_magnitudes(
            some.values + (row * some.where.columns + column) * size_of(some.type), some.type,
            &found[(spanned.row - touched.first_row) * touched.columns +
                   (spanned.column - touched.first_column)],
            grouping::per_block(1, elements.count, 1, held().block));
      };
      numbers::for_each_span(part_of(job_.target.view, some.where), scan_span);
    });
    return found;
  }

  [[nodiscard]] bool is_copy() const {
    return held() == scheme::plain(source().stored.type) && !job_.how.overflow &&
           source().rows == 1 && job_.target.view.elements.data == nullptr;
  }

  void copy(const place& at) const {
    if (!job_.elements) return;
    const std::size_t offset = held().element_bytes(at.part.first_column);
    const std::size_t size = held().element_bytes(at.part.columns);
    job_.elements(offset, {held_range(source().stored.bytes, offset, size).data(), size});
  }

  conversion_loss encode_batch(const batch& some, const matrix_view& codes,
                               writable_matrix_view view, workspace& room) const {
    if (view.elements.data == nullptr) { // Nobody wants them.
      const writable_matrix_view compact(held(), view.rows(), view.columns(), nullptr);
      view.elements =
          compact.elements.at<void>(room_for(room.batch_bytes, compact.element_bytes()));
      const rectangle items = items_in(held(), some.where);
      view.elements.first = 0 - view.elements.index(items.first_row, items.first_column);
    }
    batch floats = some;
    if (some.type != dtype::float32 && (job_.measures || some.size() <= longest_row)) {
      float* const widened = room_for(room.before, some.size());
      fewbits::convert(some.values, some.type, widened, dtype::float32, some.size(),
                       saturation::keep_inf);
      floats = {some.where, reinterpret_cast<const char*>(widened), dtype::float32};
    }
    // With no scales, a double is rounded once only if it comes as it was stored.
    const batch& values = some.type == dtype::float64 ? some : floats;
    if (job_.codes) {
      numbers::keep_codes(codes, view);
      view.tensor_scale = held().blocks == block_type::nvfp4 ? codes.tensor_scale : 1;
      view.tensor_divisor = held().blocks == block_type::nvfp4 ? codes.tensor_divisor : 1;
    } else if (shared_.empty()) {
      encode_or_throw(values.values, values.type, view, job_.how);
    } else {
      encode_with_scales(values.values, values.type, view, job_.how);
    }
    if (!job_.measures || is_calibrated()) return {};
    const auto* const before = reinterpret_cast<const float*>(floats.values);
    conversion_loss loss = measure(before, view, room);
    if (some.type == dtype::float64) add_loss_to_float(some, before, loss);
    return loss;
  }

  conversion_loss calibrate(const place& at, const writable_matrix_view& view,
                            workspace& room) const {
    const std::size_t share = source().rows / job_.inputs.size(),
                      end = at.part.first_row + at.part.rows;
    conversion_loss loss;
    for (rectangle next = at.part; next.first_row != end; next.first_row += next.rows) {
      next.rows =
          std::min({lines::most_rows, end - next.first_row, share - next.first_row % share});
      float* const values = room_for(room.before, next.rows * next.columns);
      read_part(source(), at.number, next, reinterpret_cast<char*>(values), dtype::float32);
      if (const shared_metric& metric = job_.inputs[next.first_row / share]) {
        calibrated::improve(part_of(view, next), values, job_.how, *metric);
      }
      if (job_.measures) loss += measure(values, part_of(view, next), room);
    }
    return loss;
  }

  conversion_loss measure(const float* before, const matrix_view& view, workspace& room) const {
    const std::size_t count = view.rows() * view.columns();
    float* const after = room_for(room.after, count);
    decode(view, after, dtype::float32);
    const dtype restored = held().has_scales() ? job_.restored_as : dtype::float32;
    if (size_of(restored) < sizeof(float)) {
      char* const rounded = room_for(room.batch_bytes, count * size_of(restored));
      fewbits::convert(after, dtype::float32, rounded, restored, count);
      fewbits::convert(rounded, restored, after, dtype::float32, count);
    }
    conversion_loss loss = measure_loss(before, after, count, limit_);
    // Rounding a scale up can carry the very largest values past the end of their type.
    if (held().has_scales() && loss.max_magnitude > restored_limit_ / 2) {
      for (std::size_t at = 0; at < count; ++at) {
        if (std::isinf(after[at]) && std::isfinite(before[at])) ++loss.overflow;
      }
    }
    return loss;
  }

  encoding_job job_;
  float limit_, restored_limit_; // beyond which a value overflows, before and after
  extent unit_, piece_; // of a batch, which has whole groups unless they are shared; a piece's size
  std::size_t across_ = 0, pieces_in_matrix_ = 0;
  bool finds_tensor_scale_ = false;
  float tensor_largest_ = 0;
  std::vector<float> largest_; // for each group, if pieces share them
  std::string shared_;         // their scales, as they are stored
};

driver::driver(std::string_view stage, std::uint64_t total_bytes, work_options work)
    : work_(std::move(work)), progress_{stage, 0, total_bytes} {}

driver::~driver() = default;

void driver::add(std::vector<encoding_job> family, std::uint64_t bytes) {
  constexpr std::uint64_t most_bytes = 64U << 20;
  constexpr std::size_t most_jobs = 1024;
  for (encoding_job& job : family) wave_.emplace_back(std::move(job));
  family_ends_.push_back(wave_.size());
  wave_bytes_ += bytes;
  if (wave_bytes_ >= most_bytes || wave_.size() >= most_jobs) finish();
}

void driver::finish() {
  fix_shared_scales();
  encode_wave();
  progress_.done_bytes += std::exchange(wave_bytes_, 0);
  wave_.clear();
  family_ends_.clear();
}

/// Options under which a pass over the wave counts for `bytes` of the progress.
work_options driver::counting_for(std::uint64_t bytes) const {
  if (!work_.on_progress) return work_;
  return {work_.threads, [this, bytes](const progress& pass) {
            const double share = static_cast<double>(pass.done_bytes) /
                                 static_cast<double>(std::max<std::uint64_t>(pass.total_bytes, 1));
            progress whole = progress_;
            whole.done_bytes += static_cast<std::uint64_t>(share * static_cast<double>(bytes));
            work_.on_progress(whole);
          }};
}

void driver::fix_shared_scales() {
  const auto needs_scan = [](const encoder& next) { return next.needs_scan(); };
  if (std::none_of(wave_.begin(), wave_.end(), needs_scan)) return;
  std::vector<stream_extent> streams;
  streams.reserve(wave_.size());
  for (const encoder& next : wave_) {
    streams.push_back(next.needs_scan() ? next.stream() : stream_extent{0, 1});
  }
  std::mutex mutex;
  for_each_piece(streams, progress_.stage, counting_for(0),
                 [&](const piece& next) { wave_[next.stream].scan(next, mutex); });
  std::size_t first = 0;
  for (const std::size_t end : family_ends_) {
    float largest = 0;
    for (std::size_t at = first; at < end; ++at) {
      largest = std::max(largest, wave_[at].tensor_largest());
    }
    for (; first < end; ++first) wave_[first].fix_shared_scales(largest);
  }
}

/// Losses are added up in the order of the pieces, so that no decision depends on the threads.
void driver::encode_wave() const {
  std::vector<stream_extent> streams;
  streams.reserve(wave_.size());
  for (const encoder& next : wave_) streams.push_back(next.stream());
  std::vector<conversion_loss> losses(wave_.size());
  std::map<std::uint64_t, std::pair<std::size_t, conversion_loss>> early;
  std::uint64_t awaited = 0;
  std::vector<workspace> idle;
  std::mutex mutex;
  for_each_piece(streams, progress_.stage, counting_for(wave_bytes_), [&](const piece& next) {
    workspace room;
    if (const std::scoped_lock lock(mutex); !idle.empty()) {
      room = std::move(idle.back());
      idle.pop_back();
    }
    const conversion_loss loss = wave_[next.stream].encode(next, room);
    const std::scoped_lock lock(mutex);
    idle.push_back(std::move(room));
    early.emplace(next.order, std::pair(next.stream, loss));
    for (; !early.empty() && early.begin()->first == awaited; ++awaited) {
      const auto& [stream, ready] = early.begin()->second;
      losses[stream] += ready;
      early.erase(early.begin());
    }
  });
  for (std::size_t job = 0; job < wave_.size(); ++job) wave_[job].finish(losses[job]);
}

payload encoded_payload(const matrix_values& source, stored_matrices target,
                        const encode_options& how) {
  const scheme held = target.held();
  const auto bits = std::size_t(held.bits);
  const extent padded{source.rows, target.view.elements.row_step};
  const std::uint64_t total = source.count * padded.rows * padded.columns;
  const extent piece = source.piece_of({1, 2});
  const std::size_t in_piece = piece.columns < source.columns ? piece.columns : padded.columns;

  const auto shared = std::make_shared<const stored_matrices>(std::move(target));
  const auto read = [=](std::uint64_t offset, std::size_t size, char* bytes) {
    if (padded.columns != source.columns || bits == 4) {
      fill_with_zeros(bytes, size, shared->view.elements, held.bits);
    }
    const std::uint64_t first = offset * 8 / bits;
    for_each_rectangle(first, std::min<std::uint64_t>(size * 8 / bits, total - first), padded,
                       [&](std::size_t number, rectangle part) {
                         if (part.first_column >= source.columns) return;
                         part.columns = std::min(part.columns, source.columns - part.first_column);
                         fetched_part scaled(*shared, number, part);
                         scaled.view.elements.data = bytes;
                         scaled.view.elements.first -= first;
                         source.for_each_batch(number, part, {1, 2}, [&](const batch& some) {
                           const rectangle& at = some.where;
                           encode_with_scales(
                               some.values, some.type,
                               scaled.view.part(at.first_row - part.first_row, at.rows,
                                                at.first_column - part.first_column, at.columns),
                               how);
                         });
                       });
  };
  return {held.element_bytes(total), read, held.element_bytes(piece.rows * in_piece)};
}

void decode_to_floats(const matrix_view& from, float* values) {
  decode(from, values, dtype::float32);
}

payload decoded_payload(std::shared_ptr<const stored_matrices> from, dtype to) {
  const extent each{from->view.rows(), from->view.columns()};
  const std::size_t width = size_of(to);
  // Any rows of a matrix that is stored by columns take a read for each of its lines, so more are
  // done at a time.
  const bool is_by_columns = !from->view.elements.is_row_major();
  constexpr std::size_t more = 6;
  const extent piece =
      cut_of(each.columns, {}, payload::usual_grain * (is_by_columns ? more : 1) / width);
  const std::uint64_t size = from->count * each.rows * each.columns * width;
  const auto read = [=, from = std::move(from)](std::uint64_t offset, std::size_t bytes,
                                                char* target) {
    for_each_rectangle(offset / width, bytes / width, each,
                       [&](std::size_t number, rectangle part) {
                         decode(matrix_view(fetched_part(*from, number, part).view), target, to);
                         target += part.rows * part.columns * width;
                       });
  };
  return {size, read, piece.rows * piece.columns * width};
}

} // namespace fewbits::rewriter::detail
