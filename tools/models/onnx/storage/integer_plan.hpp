// Decides which weights become matrices of integers that stay narrow at run time, and how.
#pragma once

#include "frailty.hpp"
#include "matrix_readers.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// For a matrix with a row for each of N channels, and K values in a row.
enum class integer_layout {
  padded_rows, ///< [N, K], in whole blocks, counting up from the lowest. Scales may be negative.
  rows,        ///< [N, K], in two's complement.
  columns,     ///< [K, N], likewise. The scales are transposed too.
  dynamic,     ///< As `columns`, with a scale for each channel, for DynamicQuantizeMatMul.
};

/// One matrix of integers, and the weights that it stands for. There are several where a model
/// holds a table twice, as exporters write an embedding that is also the head.
struct planned_matrix {
  struct member {
    weight* stored;
    matrix_readers readers;
  };

  std::vector<member> members{};
  scheme held{}; ///< With a row for each channel, whatever the layout.
  integer_layout layout{};
  std::optional<reason> fallback{};
  layer_facts facts{}; ///< The worst of its products'.
  staged_matrix bytes{};

  [[nodiscard]] const weight& first() const { return *members.front().stored; }
  [[nodiscard]] const matrix_values& values() const { return members.front().readers.values; }
  [[nodiscard]] int type() const { return members.front().readers.type; }
  [[nodiscard]] bool is_table() const { return !members.front().readers.lookups.empty(); }
  [[nodiscard]] bool is_dynamic() const { return layout == integer_layout::dynamic; }
  [[nodiscard]] bool lies_in_columns() const {
    return is_dynamic() || layout == integer_layout::columns;
  }
  [[nodiscard]] bool has_products() const {
    return std::any_of(members.begin(), members.end(),
                       [](const member& next) { return !next.readers.products.empty(); });
  }
  [[nodiscard]] bool is_chosen() const {
    return std::any_of(members.begin(), members.end(),
                       [](const member& next) { return next.stored->is_chosen(); });
  }
};

class integer_planner {
public:
  integer_planner(graph_index& index, const convert_options& options, const frailty& frail)
      : index_(index), options_(options), frail_(frail) {}

  /// Plans for those of the weights that are to be narrowed and have `matrix_readers`, and reads
  /// them to see what they would lose.
  std::vector<planned_matrix> plan(std::vector<weight>& weights) {
    std::vector<planned_matrix::member> found;
    for (weight& next : weights) {
      has_embedding_ = has_embedding_ || is_embedding(next);
      if (!next.is_narrowed() || !next.to.is_integer) continue;
      if (!next.is_chosen() && frail_.by_purpose(next)) continue;
      // ONNX Runtime's own operators take only blocks.
      if (!dequantizes() && scaling_of(next.to) == scaling::channel) continue;
      auto readers = find_matrix_readers(index_, next);
      if (readers && has_fitting_shape(*readers)) found.push_back({&next, std::move(*readers)});
    }
    std::stable_partition(found.begin(), found.end(),
                          [](const auto& next) { return !next.readers.lookups.empty(); });
    for (planned_matrix::member& next : found) home_of(next).members.push_back(std::move(next));

    for (planned_matrix& matrix : matrices_) {
      for (const auto& next : matrix.members) matrix.facts.take_in(frail_.facts_of(*next.stored));
    }

    std::vector<planned_matrix*> pending;
    for (planned_matrix& matrix : matrices_) {
      choose(matrix, need_for_8_bits(matrix));
      if (options_.dynamic_activations && !matrix.first().has_rule) try_dynamic(matrix);
      pending.push_back(&matrix);
    }
    measure(pending);

    // A few outliers can leave most of a matrix zero in 4 bits.
    pending.clear();
    for (planned_matrix& matrix : matrices_) {
      if (matrix.held.bits == 8 || !damage_in(matrix.bytes.loss, matrix.held)) continue;
      choose(matrix, "4 bits would leave most of its values zero");
      pending.push_back(&matrix);
    }
    measure(pending);
    return std::move(matrices_);
  }

private:
  [[nodiscard]] bool dequantizes() const { return options_.form == weight_form::dequantize; }

  [[nodiscard]] bool is_embedding(const weight& stored) const {
    const integers& dims = stored.report.shape;
    if (dims.size() != 2 || is_small(element_count(dims), options_)) return false;
    const std::vector<layout_use> readers = uses_through_layout(*stored.value);
    return std::any_of(readers.begin(), readers.end(),
                       [](const layout_use& reader) { return is_lookup_in_weight(reader.at); });
  }

  /// Shorter rows would be mostly padding, and longer ones would take too much memory.
  [[nodiscard]] bool has_fitting_shape(const matrix_readers& readers) const {
    const matrix_values& values = readers.values;
    return 2 * values.columns >= smallest_integer_block && values.columns <= longest_row &&
           (!dequantizes() || readers.products.empty() || values.rows <= longest_row);
  }

  /// A table that has the same values, or else a new matrix.
  planned_matrix& home_of(const planned_matrix::member& next) {
    const matrix_values& values = next.readers.values;
    const bool is_table = !next.readers.lookups.empty();
    if (!is_table && tables_.empty()) return matrices_.emplace_back();
    // A few values of the last row tell most matrices apart. The first row is often all zeros.
    const std::size_t sampled = std::min<std::size_t>(values.columns, 16);
    std::string sample(sampled * sizeof(float), '\0');
    read_part(values, 0, {values.rows - 1, 1, 0, sampled}, sample.data(), dtype::float32);
    // Weights that were asked to differ stay apart.
    sample += to_string(next.stored->to).c_str();
    const table_key key{values.rows, values.columns, next.readers.type, sample};
    const auto like = tables_.find(key);
    if (like != tables_.end() &&
        are_equal(matrices_[like->second].values(), values, options_.work)) {
      return matrices_[like->second];
    }
    if (is_table) tables_.emplace(key, matrices_.size());
    return matrices_.emplace_back();
  }

  /// The last product of a model that has an embedding, or one that has a whole vocabulary for its
  /// outputs.
  [[nodiscard]] bool is_head(const planned_matrix& matrix) const {
    constexpr std::size_t smallest_vocabulary = 8192;
    const matrix_values& values = matrix.values();
    const std::vector<graph_node*>& products = matrix.members.front().readers.products;
    return (has_embedding_ || values.rows >= std::max(smallest_vocabulary, 8 * values.columns)) &&
           std::any_of(products.begin(), products.end(),
                       [](const graph_node* node) { return ends_model(*node); });
  }

  [[nodiscard]] const char* need_for_8_bits(const planned_matrix& matrix) const {
    if (matrix.is_chosen()) return nullptr;
    if (matrix.is_table() || is_head(matrix))
      return "an embedding or LM head loses too much in 4 bits";
    const bool is_uneven =
        std::max(matrix.facts.in_blocks, matrix.facts.by_offset) > usual_magnification;
    return is_uneven ? "its layer's inputs differ too widely in size for 4 bits" : nullptr;
  }

  /// Gives a matrix the dynamic form, or else the reason that it keeps its blocks.
  void try_dynamic(planned_matrix& matrix) const {
    if (!matrix.has_products()) return;
    const layer_facts& facts = matrix.facts;
    const bool is_frail =
        facts.has_spiky_input || std::max(facts.in_rows, facts.by_offset) > usual_magnification;
    // The sums are of 32 bits.
    constexpr std::size_t longest_sum = 1U << 17;
    if (matrix.is_table() || matrix.type() != onnx::TensorProto::FLOAT ||
        matrix.values().rows > longest_row || matrix.values().columns > longest_sum) {
      matrix.fallback = {"loader",
                         matrix.is_table()
                             ? "an embedding shares it, and has no dynamic form"
                             : "the dynamic form takes only float32, and sums of up to 2^17 terms"};
    } else if (facts.reads_input && frail_.sizes().has_inner_layers() && !matrix.is_chosen()) {
      // In a model with no other layers, these are what the request is about.
      matrix.fallback = {"sensitive", "its layer reads the model's own input"};
    } else if (facts.may_meet_stray_nan && !matrix.is_chosen()) {
      matrix.fallback = {"sensitive", "its layer may meet a NaN, which would be rounded away"};
    } else if (is_frail && !matrix.is_chosen()) {
      matrix.fallback = {"sensitive", "its layer's inputs differ too widely to share one scale"};
    } else {
      matrix.held = scheme::int8().per_channel();
      matrix.layout = integer_layout::dynamic;
    }
  }

  /// What the runtime takes of the scheme that was asked for.
  [[nodiscard]] scheme for_runtime(const planned_matrix& matrix, const scheme& asked) const {
    if (!dequantizes()) {
      // Half a block holds a short row just as well, with less padding.
      scheme held = with_usual_groups(asked);
      while (held.block > smallest_integer_block && held.block / 2 >= matrix.values().columns) {
        held.block /= 2;
      }
      return held;
    }
    // The standard operators cannot look up rows of 4 bits, nor of blocks.
    if (matrix.is_table()) return scheme::int8().per_channel();
    if (asked.block != 0) return asked;
    // TensorRT documents int8 only by channel, and int4 only in blocks of 64 or 128.
    return asked.bits == 8 ? asked.per_channel() : asked.per_block(64);
  }

  /// Gives a matrix its scheme and its layout. `need_for_8_bits` is a reason, or null.
  void choose(planned_matrix& matrix, const char* need_for_8_bits) const {
    scheme asked = matrix.first().to;
    matrix.fallback.reset();
    if (need_for_8_bits != nullptr && asked.bits == 4) {
      matrix.fallback = {"sensitive", need_for_8_bits};
      // TensorRT's int8 has no blocks, whatever size was chosen for int4.
      asked = dequantizes() || asked.block == 0 ? scheme::int8()
                                                : scheme::int8().per_block(asked.block);
      asked.offset = matrix.first().to.offset;
    }
    matrix.held = for_runtime(matrix, asked);
    // A row of the zero points would end inside a byte, and releases differ on where the next
    // starts.
    if (matrix.is_table() && matrix.held.has_zero_points() && matrix.held.bits == 4 &&
        matrix.held.groups_across(matrix.values().columns) % 2 != 0) {
      matrix.held.offset = offset_kind::none;
      matrix.fallback = {"loader",
                         "ONNX Runtime misreads a table's zero points for an odd number of blocks"};
    }
    if (dequantizes() && !matrix.fallback && matrix.held != with_usual_groups(asked)) {
      matrix.fallback = {"loader",
                         matrix.is_table()
                             ? "the standard operators look up only rows of int8"
                             : text("TensorRT takes no ", describe(with_usual_groups(asked)))};
    }
    if (matrix.type() != onnx::TensorProto::FLOAT) {
      matrix.held = matrix.held.with_scales(dtype::float16);
      if (!matrix.fallback) matrix.fallback = scales_in_own_type(dtype::float16);
    }
    const auto standard = matrix.has_products() ? integer_layout::columns : integer_layout::rows;
    matrix.layout = dequantizes() ? standard : integer_layout::padded_rows;
  }

  [[nodiscard]] encoding_job job_for(const planned_matrix& matrix) const {
    const bool is_turned = matrix.lies_in_columns();
    const matrix_values values = is_turned ? matrix.values().transposed() : matrix.values();
    const scheme held = is_turned ? matrix.held.transposed() : matrix.held;
    encoding_job job{values, stack_of(held, values.rows, values.columns)};
    job.how.rule = options_.rule.value_or(usual_rule(matrix.held));
    job.how.overflow = saturation::finite;
    job.restored_as = held.scale_type();
    writable_matrix_view& view = job.target.view;
    view.elements.row_step = values.columns;
    if (matrix.layout == integer_layout::padded_rows) {
      view.elements.row_step = held.groups_across(values.columns) * held.block;
      count_from_lowest(view);
    }
    // The runtime multiplies the rounding error of the activations by the scale even of a block of
    // zeros. TensorRT needs every scale to be positive.
    job.how.positive_scales = matrix.layout != integer_layout::padded_rows;
    job.how.scale_of_zeros = job.how.positive_scales ? 0x1p-24F : 0;
    // AVX2 adds two products of a uint8 and an int8 in 16 bits, and saturates.
    if (matrix.is_dynamic()) job.how.largest_code = 64;
    return job;
  }

  void measure(const std::vector<planned_matrix*>& matrices) const {
    std::vector<staging_job> jobs;
    jobs.reserve(matrices.size());
    for (const planned_matrix* matrix : matrices) jobs.push_back({job_for(*matrix)});
    const std::vector<staged_matrix> staged = stage(std::move(jobs), options_.work);
    for (std::size_t at = 0; at < matrices.size(); ++at) {
      matrices[at]->bytes = staged[at];
      for (const auto& next : matrices[at]->members) next.stored->report.loss = staged[at].loss;
    }
  }

  using table_key = std::tuple<std::size_t, std::size_t, int, std::string>;

  graph_index& index_;
  const convert_options& options_;
  const frailty& frail_;
  bool has_embedding_ = false;
  std::vector<planned_matrix> matrices_;
  std::map<table_key, std::size_t> tables_; // their places in `matrices_`
};

} // namespace fewbits::rewriter::detail
