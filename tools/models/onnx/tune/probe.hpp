// One session that shows what each weight's rounding alone does to the outputs.
//
// Every weight becomes an input whose default is the weight itself, so a run can be given the
// rounded values of one. The operand of each product goes through an operator of our own, which
// can round it as the dynamic form does. So a trial costs one run, and no loading.
#pragma once

#include "../check/graph_rules.hpp"
#include "../run/noise.hpp"
#include "../run/runtime.hpp"
#include "../storage/pass.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail::tuning {

/// The MaybeQuantize nodes of one session. Each has the number of its product's matrix.
class quantizing_operator final : public own_operator {
public:
  static constexpr std::size_t none = ~std::size_t{0};

  std::size_t chosen = none;          // the matrix whose operands are rounded
  std::vector<std::uint64_t> rows;    // by matrix: how many its products have had in all
  std::vector<std::uint64_t> batches; // and in how many calls

  quantizing_operator(const ort_library& ort, std::size_t count)
      : own_operator(ort, "MaybeQuantize", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT), rows(count),
        batches(count) {}

private:
  void compute(std::size_t matrix, const call& now) override {
    const integers dims = now.input_shape();
    const std::size_t count = element_count(dims);
    const auto* const source = now.input<float>();
    float* const target = now.output(dims);
    if (count == 0 || dims.empty()) return;
    const auto length = static_cast<std::size_t>(dims.back());
    rows[matrix] += count / length;
    ++batches[matrix];
    std::copy_n(source, count, target);
    if (matrix != chosen) return;
    // Each row is brought to 1, and the runtime then has 255 steps, from -1 if need be.
    const float steps = *std::min_element(source, source + count) < 0 ? 127.5F : 255;
    for (float* row = target; row != target + count; row += length) {
      const auto [lowest, highest] = std::minmax_element(row, row + length);
      const float step = std::max(*highest, -*lowest) / steps;
      if (step == 0) continue;
      std::transform(row, row + length, row,
                     [step](float x) { return std::nearbyint(x / step) * step; });
    }
  }
};

class probe {
public:
  /// For the weights as `convert` would narrow them under `narrowest`.
  probe(model copy, const convert_options& narrowest, const session_options& how) {
    graph_index index(copy);
    require_valid(index);
    if (narrowest.freeze_inputs) freeze_defaults(index);
    keep_rules keep(index, narrowest);
    const storage_plan plan = plan_storage(index, narrowest, keep);
    raise_ir_version(index, first_ir_with_defaults);
    quantizing_ = std::make_unique<quantizing_operator>(ort_library::at(how.runtime.library),
                                                        plan.matrices.size());
    for (std::size_t number = 0; number < plan.matrices.size(); ++number) {
      const planned_matrix& matrix = plan.matrices[number];
      for (const auto& [stored, readers] : matrix.members) {
        const bool is_turned = readers.values.is_transposed != matrix.lies_in_columns();
        trial& next = add(index, *stored, matrix.bytes, is_turned);
        if (!matrix.is_dynamic()) continue;
        next.matrix = number;
        for (graph_node* product : readers.products) {
          builder build(index, *product->scope, product->input(0)->name);
          graph_index::set_input(*product, 0, quantizing_->emit(build, product->input(0), number));
        }
      }
    }
    for (const weight& next : plan.weights) {
      if (next.is_narrowed() && next.narrow) add(index, next, *next.narrow, false);
    }
    noise_ = noise_operator::for_model(index, how.runtime, how.noise_seed.value_or(0));
    if (noise_) noise_->install(index);
    index.commit();
    quantizing_->import_domain(copy.skeleton);
    runtime_options on_cpu = how.runtime;
    on_cpu.provider = "cpu";
    const std::initializer_list<const own_operator*> operators{quantizing_.get(), noise_.get()};
    session_ = std::make_unique<ort_session>(copy, on_cpu, optimizer::off, operators);
  }

  /// What takes the place of the weights of these names in a run.
  struct rounded_weights {
    tensor_list tensors{};
    std::size_t matrix = quantizing_operator::none;
  };

  [[nodiscard]] rounded_weights round(const std::vector<std::string>& names) const {
    rounded_weights made;
    for (const std::string& name : names) {
      for (auto [next, end] = trials_.equal_range(name); next != end; ++next) {
        const trial& found = next->second;
        made.tensors.push_back(found.input);
        made.tensors.back().set_raw_data(found.restored.read_all());
        made.matrix = found.matrix;
      }
    }
    return made;
  }

  [[nodiscard]] tensor_list run(tensor_list sample, const rounded_weights& rounded) {
    sample.insert(sample.end(), rounded.tensors.begin(), rounded.tensors.end());
    quantizing_->chosen = rounded.matrix;
    if (noise_) noise_->restart();
    return session_->run(std::move(sample));
  }

  /// How many rows a weight has been multiplied by at a time, or 0 if that was not counted.
  [[nodiscard]] double batch_of(const std::string& name) const {
    const auto found = trials_.find(name);
    if (found == trials_.end() || found->second.matrix == quantizing_operator::none) return 0;
    const std::size_t matrix = found->second.matrix;
    return static_cast<double>(quantizing_->rows[matrix]) /
           static_cast<double>(std::max<std::uint64_t>(quantizing_->batches[matrix], 1));
  }

private:
  struct trial {
    onnx::TensorProto input; // with no values
    payload restored;
    std::size_t matrix = quantizing_operator::none;
  };

  /// Moves a weight to the inputs. The integers lie the other way round if it `is_turned`.
  trial& add(graph_index& index, const weight& stored, const staged_matrix& staged,
             bool is_turned) {
    graph_value& value = *stored.value;
    // The plan has inlined any function that a matrix is read in. One that holds another weight
    // cannot see the inputs, so that weight's trial shows no error.
    graph_value* const input =
        builder(index, index.main(), value.name).constant("input", stored.tensor);
    graph_index::add_input(*input, input->type);
    if (value.scope->root->is_main()) graph_index::redirect_uses(value, *input);
    if (!value.is_used()) remove_constant(index, value);

    const auto held = std::make_shared<const stored_matrices>(
        stored_matrices{staged.layout, staged.elements, staged.scales, staged.zero_points});
    payload restored = decoded_payload(held, stored.report.from);
    if (is_turned) {
      restored = row_major_payload(
          {{restored, stored.report.from}, held->view.columns(), held->view.rows(), true});
    }
    onnx::TensorProto tensor = empty_tensor(stored.tensor.data_type(), stored.report.shape);
    tensor.set_name(input->name);
    return trials_.emplace(stored.report.name, trial{std::move(tensor), std::move(restored)})
        ->second;
  }

  std::multimap<std::string, trial> trials_; // by the name of the weight
  std::unique_ptr<quantizing_operator> quantizing_;
  std::unique_ptr<noise_operator> noise_;
  std::unique_ptr<ort_session> session_;
};

} // namespace fewbits::rewriter::detail::tuning
