// Decides which weights become matrices of integers that stay narrow at run time, and how.
#pragma once

#include "../../weights/integer_matrix.hpp"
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

/// One matrix of integers, and the weights that it stands for. There are several where a model
/// holds a table twice, as exporters write an embedding that is also the head.
struct planned_matrix {
  struct member {
    weight* stored;
    matrix_readers readers;
  };

  std::vector<member> members{};
  integer_settings how{};
  std::shared_ptr<integer_matrix> integers{};
  conversion_loss loss{};

  [[nodiscard]] const matrix_values& values() const { return members.front().readers.values; }
  [[nodiscard]] int type() const { return members.front().readers.type; }
  [[nodiscard]] bool is_table() const { return !members.front().readers.lookups.empty(); }
  [[nodiscard]] bool has_products() const {
    return std::any_of(members.begin(), members.end(),
                       [](const member& next) { return !next.readers.products.empty(); });
  }
};

class integer_planner {
public:
  integer_planner(graph_index& index, const convert_options& options)
      : index_(index), options_(options), narrow_(options.narrow) {}

  /// Plans for those of the weights that are to be narrowed and have `matrix_readers`, and reads
  /// them to see what they would lose.
  std::vector<planned_matrix> plan(std::vector<weight>& weights) {
    std::vector<planned_matrix::member> found;
    for (weight& next : weights) {
      has_embedding_ = has_embedding_ || is_embedding(next);
      auto readers = next.is_narrowed() ? find_matrix_readers(index_, next) : std::nullopt;
      if (readers && has_fitting_shape(*readers)) found.push_back({&next, std::move(*readers)});
    }
    std::stable_partition(found.begin(), found.end(),
                          [](const auto& next) { return !next.readers.lookups.empty(); });
    for (planned_matrix::member& next : found) home_of(next).members.push_back(std::move(next));

    std::vector<planned_matrix*> pending;
    for (planned_matrix& matrix : matrices_) {
      const bool is_sensitive = !is_named_narrow(matrix) && (matrix.is_table() || is_head(matrix));
      matrix.how = settings_for(matrix, is_sensitive ? 8 : options_.integer_bits);
      pending.push_back(&matrix);
    }
    measure(pending);

    // A few outliers can leave most of a matrix zero in 4 bits.
    pending.clear();
    for (planned_matrix& matrix : matrices_) {
      if (matrix.how.held.bits == 8 || !damage_in(matrix.loss, matrix.how.held)) continue;
      matrix.how = settings_for(matrix, 8);
      pending.push_back(&matrix);
    }
    measure(pending);
    return std::move(matrices_);
  }

  /// Throws unless each glob of `narrow` has matched something in the plan.
  void require_matches() const {
    throw_errors(unmatched_globs(control::narrow, narrow_, "matrix, nor a node that reads one"));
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
    std::string sample;
    values.for_each_tile(values.rows - 1, 1, std::min<std::size_t>(values.columns, 16),
                         [&sample](const rectangle& tile, const float* floats) {
                           sample.assign(reinterpret_cast<const char*>(floats),
                                         tile.columns * sizeof(float));
                         });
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

  bool is_named_narrow(const planned_matrix& matrix) {
    bool is_named = false;
    const auto look_at = [&](const std::string& name) {
      narrow_.note(name);
      is_named = is_named || narrow_.matches(name);
    };
    for (const auto& [stored, readers] : matrix.members) {
      look_at(stored->report.name);
      for (const graph_node* node : readers.products) look_at(label_of(*node));
      for (const graph_node* node : readers.lookups) look_at(label_of(*node));
    }
    return is_named;
  }

  [[nodiscard]] integer_settings settings_for(const planned_matrix& matrix, int bits) const {
    // The standard operators cannot look up rows of 4 bits, nor of blocks.
    const bool is_plain_table = dequantizes() && matrix.is_table();
    const bool has_8_bits = bits == 8 || is_plain_table;

    // TensorRT documents int8 only by channel, and int4 only in blocks of 64 or 128.
    constexpr std::size_t by_channel = 0, tensorrt_block = 64, runtime_block = 32;
    std::size_t block = runtime_block;
    if (dequantizes()) block = has_8_bits ? by_channel : tensorrt_block;
    // A size that was chosen for int4 does not apply to a matrix that has int8 by channel instead.
    if (options_.scale == scaling::block && !is_plain_table &&
        (block != by_channel || options_.integer_bits == 8)) {
      block = static_cast<std::size_t>(options_.block_size);
    }
    // Half a block holds a short row just as well, with less padding.
    while (!dequantizes() && block > smallest_integer_block &&
           block / 2 >= matrix.values().columns) {
      block /= 2;
    }
    const integer_layout standard =
        matrix.has_products() ? integer_layout::columns : integer_layout::rows;
    return {has_8_bits ? scheme::int8() : scheme::int4(), block,
            options_.rule.value_or(scale_rule::least_error),
            matrix.type() == onnx::TensorProto::FLOAT ? dtype::float32 : dtype::float16,
            dequantizes() ? standard : integer_layout::padded_rows};
  }

  void measure(const std::vector<planned_matrix*>& matrices) const {
    std::vector<std::uint64_t> offsets{0};
    for (const planned_matrix* matrix : matrices) {
      const matrix_values& values = matrix->values();
      offsets.push_back(offsets.back() +
                        values.rows * matrix->how.scales_in_row(values.columns) * sizeof(float));
    }
    const auto scales = std::make_shared<spill>(offsets.back());
    std::vector<std::shared_ptr<integer_matrix>> all;
    for (planned_matrix* matrix : matrices) {
      matrix->integers = std::make_shared<integer_matrix>(matrix->values(), matrix->how, scales,
                                                          offsets[all.size()]);
      all.push_back(matrix->integers);
    }
    const std::vector<conversion_loss> losses = measure_all(all, options_.work);
    for (std::size_t at = 0; at < matrices.size(); ++at) {
      matrices[at]->loss = losses[at];
      for (const auto& next : matrices[at]->members) next.stored->report.loss = losses[at];
    }
  }

  using table_key = std::tuple<std::size_t, std::size_t, int, std::string>;

  graph_index& index_;
  const convert_options& options_;
  glob_set narrow_;
  bool has_embedding_ = false;
  std::vector<planned_matrix> matrices_;
  std::map<table_key, std::size_t> tables_; // their places in `matrices_`
};

} // namespace fewbits::rewriter::detail
