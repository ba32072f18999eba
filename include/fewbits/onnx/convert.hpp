// Converts a model, or a lone tensor.
#pragma once

#include <fewbits/onnx/base/linkage.hpp>
#include <fewbits/onnx/check/graph_rules.hpp>
#include <fewbits/onnx/compute/pass.hpp>
#include <fewbits/onnx/interface/arrays.hpp>
#include <fewbits/onnx/interface/convert.hpp>
#include <fewbits/onnx/opset/raise.hpp>
#include <fewbits/onnx/storage/store.hpp>
#include <fewbits/onnx/storage/weights.hpp>
#include <fewbits/weights/options.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

FEWBITS_API void read_floats(const onnx::TensorProto& tensor, dtype from, void* target, dtype to) {
  const auto count = static_cast<std::size_t>(element_count(tensor));
  fewbits::convert(resident_bytes(tensor).data(), from, target, to, count);
}

/// One run of `convert`.
class conversion {
public:
  conversion(model& source, const convert_options& options)
      : index_(source), options_(options), keep_(index_, options) {}

  convert_report run() && {
    report_.warnings = require_valid(index_);
    unmatched_ = keep_.unmatched(index_);
    const bool had_functions = !index_.skeleton().functions().empty();
    report_.opset.before = index_.main().opset();
    report_.ir_version.before = index_.skeleton().ir_version();
    if (options_.freeze_inputs && report_.ir_version.before >= first_ir_with_defaults) {
      freeze_inputs(index_, index_.main());
    }

    std::vector<weight> weights = options_.compute ? convert_operators() : convert_storage();
    if (!options_.compute && !options_.convert_io.empty()) {
      raise_versions(element(onnx_type(options_.to)).cast_opset);
      compute::convert_interface(index_, options_, report_);
    }

    index_.commit();
    report_.inlined_functions = had_functions && index_.skeleton().functions().empty();
    report_.warnings.insert(report_.warnings.end(), unmatched_.begin(), unmatched_.end());

    if (options_.find_ranges) report_ranges(index_.source(), weights, options_.work);
    for (weight& next : weights) report_.weights.push_back(std::move(next.report));
    warn_of_damage(report_, options_);
    report_.opset.after = index_.main().opset();
    report_.ir_version.after = index_.skeleton().ir_version();
    return std::move(report_);
  }

private:
  void raise_versions(int opset) {
    if (index_.main().opset() < opset) {
      if (must_inline_to_raise(index_, opset)) keep_.inline_calls(index_);
      raise_opset(index_, opset);
      if (!options_.convert_io.empty()) infer_types(index_);
    }
    raise_ir_version(index_, element(onnx_type(options_.to)).ir_version);
  }

  std::vector<weight> convert_operators() {
    const compute::planner studied(index_, options_, keep_);
    // A report names an inlined node as it is named now, so such a name must match too.
    const std::vector<finding> now = keep_.unmatched(index_);
    const auto matches_now = [&now](const finding& before) {
      return std::none_of(now.begin(), now.end(),
                          [&](const finding& still) { return still.message == before.message; });
    };
    unmatched_.erase(std::remove_if(unmatched_.begin(), unmatched_.end(), matches_now),
                     unmatched_.end());
    return compute::convert_operators(index_, studied, options_, keep_, report_);
  }

  std::vector<weight> convert_storage() {
    std::vector<weight> weights = find_weights(index_, options_.to);
    const weight_judge judge(index_, options_);
    for (weight& next : weights) {
      next.report.left = judge.obstacle(next, keep_);
      if (!next.report.left) next.report.left = judge.not_worthwhile(next);
    }
    judge.measure(weights, [](const weight& next) { return next.is_narrowed(); });
    int opset = 0;
    for (weight& next : weights) {
      if (next.is_narrowed()) next.report.left = judge.harm(next);
      if (next.is_narrowed())
        opset = std::max(opset, opset_to_store(options_, next.recipe->layout()));
    }
    if (opset == 0) return weights;
    if (index_.main().opset() < opset && must_inline_to_raise(index_, opset)) {
      keep_.inline_calls(index_); // which moves the weights in them
      return convert_storage();
    }
    raise_versions(opset);
    for (weight& next : weights) {
      if (next.is_narrowed()) weight_storer(index_, next).store(options_.form);
    }
    return weights;
  }

  graph_index index_;
  const convert_options& options_;
  keep_rules keep_;
  std::vector<finding> unmatched_;
  convert_report report_;
};

} // namespace detail

FEWBITS_API convert_report convert(model& source, const convert_options& options) {
  validate(options);
  convert_report report = detail::conversion(source, options).run();
  detail::require_valid_result(source);
  return report;
}

FEWBITS_API convert_report convert_weights(onnx::ModelProto& proto,
                                           const convert_options& options) {
  using namespace detail;
  for_each_tensor(proto, [](const onnx::TensorProto& tensor, tensor_site site) {
    require_sane_shape(tensor, site);
    if (!is_external(tensor)) require_resident_values(tensor, site);
  });
  model original;
  original.skeleton.Swap(&proto);
  for_each_tensor(original.skeleton, [&](auto& tensor, auto) { original.payloads.adopt(tensor); });
  const auto fill = [&proto](model& from) {
    for_each_tensor(from.skeleton, [&from](onnx::TensorProto& tensor, tensor_site) {
      const payload* values = from.payloads.find(tensor);
      if (values == nullptr) return;
      clear_values(tensor);
      tensor.set_raw_data(values->read_all());
    });
    proto = std::move(from.skeleton);
  };
  try {
    model converted = original;
    convert_report report = convert(converted, options);
    fill(converted);
    return report;
  } catch (...) {
    fill(original);
    throw;
  }
}

FEWBITS_API void convert_tensor(onnx::TensorProto& tensor, dtype to, saturation policy,
                                rounding mode) {
  using namespace detail;
  require_whole_tensor(tensor);
  const std::optional<dtype> from = element(tensor.data_type()).number;
  if (!from || onnx_type(to) == onnx::TensorProto::UNDEFINED) {
    fail("tensor-type", text("cannot convert ", describe(tensor), " to ", name_of(to)),
         "Both types must be among float32, float64, float16, bfloat16 and ONNX's float8 types.");
  }
  const std::string typed = tensor.has_raw_data() ? std::string() : resident_bytes(tensor);
  const auto count = static_cast<std::size_t>(element_count(tensor));
  std::string bytes(count * size_of(to), '\0');
  fewbits::convert((tensor.has_raw_data() ? tensor.raw_data() : typed).data(), *from, bytes.data(),
                   to, count, policy, mode);
  clear_values(tensor);
  tensor.set_raw_data(std::move(bytes));
  tensor.set_data_type(onnx_type(to));
}

} // namespace fewbits::rewriter
