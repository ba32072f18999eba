// Writes weights as a C++ header: constant arrays, and a linalg view of each matrix.
#include "../support/globs.hpp"
#include "driver.hpp"
#include "exported.hpp"
#include "judge.hpp"

#include <fewbits/export.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

static exported plan_export(const named_weight& weight, const std::optional<scheme>& to,
                            const export_options& options) {
  exported plan{&weight, weight.shape};
  // A float8 weight has its scales in a tensor of their own, which it must go on matching.
  const bool is_wide = size_of(weight.values.type) > 1;
  plan.is_transposed = weight.has_row_per_input && is_wide;
  if (plan.is_transposed) std::swap(plan.shape[0], plan.shape[1]);
  plan.rows = plan.has_view() ? static_cast<std::size_t>(plan.shape[0]) : 1;
  plan.columns = element_count(plan.shape) / plan.rows;
  weight_report& report = plan.report;
  report.name = weight.name;
  report.from = weight.values.type;
  report.shape = plan.shape;
  report.bytes_before = weight.values.bytes.size;
  if (!to) {
    report.left = {"unchanged", "no type was asked for"};
  } else if (matches_any(options.keep, weight.name)) {
    report.left = kept_by_user();
  } else if (!plan.has_view()) {
    report.left = {"one-dimensional", "it is no matrix"};
  } else if (to->has_scales()) {
    report.left = misfit(*to, plan.rows, plan.columns);
  }
  if (report.left || !to) {
    plan.keep_type();
  } else {
    plan.set_format(*to);
  }
  return plan;
}

static void encode_exported(const std::vector<exported*>& plans, std::optional<scale_rule> rule,
                            const work_options& work) {
  std::uint64_t total = 0;
  for (const exported* plan : plans) total += plan->report.bytes_before;
  driver encoders("measuring", total, work);
  for (exported* plan : plans) {
    const writable_matrix_view shape(plan->held, plan->rows, plan->columns, nullptr);
    plan->elements.resize(shape.element_bytes());
    plan->scales.resize(shape.scale_bytes());
    encoding_job job{{plan->source->values, plan->rows, plan->columns, plan->is_transposed},
                     {shape.over<void>(plan->elements.data(), plan->scales.data(), nullptr)},
                     {rule}};
    job.on_done = [plan](const conversion_loss& loss, float tensor_scale) {
      if (!plan->report.left) plan->report.loss = loss;
      plan->tensor_scale = tensor_scale;
    };
    encoders.add({std::move(job)}, plan->report.bytes_before);
  }
  encoders.finish();
}

/// Encodes every tensor. Those that their format damages are encoded again, in their own type.
static void encode_undamaged(std::vector<exported>& plans, std::optional<scale_rule> rule,
                             const work_options& work) {
  std::vector<exported*> all;
  all.reserve(plans.size());
  for (exported& plan : plans) all.push_back(&plan);
  encode_exported(all, rule, work);

  std::vector<exported*> damaged;
  for (exported& plan : plans) {
    weight_report& report = plan.report;
    if (!report.loss) continue; // It was left from the start.
    report.left = damage_in(*report.loss, plan.held);
    if (report.left) {
      plan.keep_type();
      damaged.push_back(&plan);
    } else {
      report.format = format_of(plan.held);
    }
  }
  encode_exported(damaged, rule, work);
}

/// The format that is asked for, if any. Throws a usage error if the options make no sense.
static std::optional<scheme> scheme_of(const export_options& options) {
  if (!is_namespace_name(options.name_space)) {
    fail("usage", text(quote(options.name_space), " cannot be the name of a namespace"),
         text("Give ", control::name_space, " one such as models::digits."));
  }
  if (!options.to) {
    if (options.scale == scaling::automatic && !options.rule) return std::nullopt;
    fail("usage", "scales need a type", text("Add ", control::to, "."));
  }
  const scheme to = matrix_scheme(*options.to, options.scale, options.block_size);
  if (to.block_rows != 1) {
    fail("usage", "linalg has no view with a scale per tensor or tile",
         text("Use ", control::scale, " channel, or ", control::blocks_of_32, "."));
  }
  require_rule_applies(to, options.rule);
  return to;
}

/// What cannot be exported as it is. Throws if the request cannot be met.
static std::vector<finding> export_warnings(const named_weights& weights,
                                            const export_options& options) {
  std::vector<finding> warnings;
  const auto& floats = weights.floats;
  const auto scaled =
      std::find_if(floats.begin(), floats.end(), [](auto& next) { return next.was_scaled; });
  if (scaled != floats.end()) {
    const std::string message = text("tensor ", quote(scaled->name), " is quantised already");
    if (!options.to) fail("requantized", message, text("Choose its type with ", control::to, "."));
    if (options.to->has_scales()) {
      warnings.push_back({severity::warning, "requantized", message + ", so its errors add up",
                          "Export the original model, if you have it."});
    }
  }
  if (!weights.others.empty()) {
    warnings.push_back(
        {severity::warning, "not-exported",
         text("tensor ", first_and_more(weights.others.front(), weights.others.size()),
              ": only dense floats are exported"),
         "If those are weights, export the model from before it was quantised."});
  }
  for (const std::string& glob : options.keep) {
    const auto is_match = [&glob](auto& next) { return matches_glob(glob, next.name); };
    if (std::any_of(floats.begin(), floats.end(), is_match)) continue;
    throw error(unmatched_glob(control::keep, glob, "tensor"));
  }
  return warnings;
}

export_report write_header(const named_weights& weights, const model_origin& origin,
                           const fs::path& path, const export_options& options) {
  const std::optional<scheme> to = scheme_of(options);
  const file_place place = place_for_file(file_kinds::header, path, origin);
  export_report report;
  report.warnings = export_warnings(weights, options);

  std::vector<exported> plans;
  std::uint64_t planned_bytes = 0;
  for (const named_weight& weight : weights.floats) {
    if (element_count(weight.shape) == 0) continue;
    planned_bytes += plans.emplace_back(plan_export(weight, to, options)).report.bytes_after;
  }
  constexpr std::uint64_t most_bytes = 256'000'000;
  if (planned_bytes > most_bytes) {
    fail("too-large",
         text("the arrays would take ", size_text(planned_bytes), ", and a header holds at most ",
              size_text(most_bytes)),
         "Choose a narrower type, or have the program load a checkpoint.");
  }

  encode_undamaged(plans, options.rule, options.work);

  transaction file(place);
  file.append(transaction::head,
              payload_in_memory(text(header_start, options.name_space, header_storage)));
  identifiers names;
  for (exported& plan : plans) {
    append_source(file, plan, report.symbols.emplace_back(names.make(plan.source->name)));
    report.data_bytes += plan.report.bytes_after;
    report.weights.push_back(std::move(plan.report));
  }
  file.append(transaction::head, payload_in_memory(header_end));
  file.write(options.work);
  file.commit();
  return report;
}

} // namespace fewbits::rewriter::detail
