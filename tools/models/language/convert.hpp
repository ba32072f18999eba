// Defines `convert`, which calibrates if it is asked to.
#pragma once

#include "../safetensors/adapter.hpp"
#include "../weights/calibrated/findings.hpp"
#include "budget.hpp"
#include "importance.hpp"
#include "text_plan.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace fewbits::safetensors {
namespace detail::language {

inline void require_sensible(const convert_options& options) {
  const auto needs_running = [&](control option) {
    if (!options.calibrate)
      fail("usage", text(option, " is for ", control::calibrate), "Give both, or neither.");
  };
  if (!options.inputs.empty()) needs_running(control::token_ids);
  if (options.max_bytes != 0) needs_running(control::max_size);
  if (options.calibrate && !options.imatrix.empty()) {
    fail("usage", text(control::calibrate, " finds all that ", control::imatrix, " has, and more"),
         "Give one of them.");
  }
}

inline void require_some_to_calibrate(const std::vector<planned_job>& jobs) {
  if (std::any_of(jobs.begin(), jobs.end(), [](const planned_job& job) { return job.quantises(); }))
    return;
  fail("usage",
       "there is nothing to calibrate, since no matrix is being rounded to a type with scales",
       text("Give ", control::to, " such a type, other than the one that the model has."));
}

inline void note_calibration(convert_report& report, const calibrated_tensors& done,
                             const rewriter::calibration_report& how) {
  for (weight_report& weight : report.weights) {
    const auto found = done.find(weight.name);
    if (found != done.end()) weight.loss = found->second;
    weight.is_calibrated = found != done.end();
  }
  report.calibration = how;
}

/// An embedding is only looked up, and so has no inputs.
inline void warn_of_the_rest(const std::vector<planned_job>& jobs, const calibrated_tensors& done,
                             const char* cause, const char* advice, finding_list& warnings) {
  for (const planned_job& job : jobs) {
    if (!job.quantises() || done.count(job.name) != 0 || contains_any(job.name, {"embd", "embed"}))
      continue;
    warnings.warn("not-calibrated", job.name, text("given the usual search, because ", cause),
                  advice);
  }
}

inline convert_report convert_by_importance(const checkpoint& source, const fs::path& output,
                                            const convert_options& options) {
  const importance_matrix importance(options.imatrix);
  calibrated_tensors done;
  finding_list warnings;
  convert_report report =
      convert_with(source, output, options, [&](std::vector<planned_job>& jobs) {
        require_some_to_calibrate(jobs);
        importance.apply_to(jobs, warnings);
        std::uint64_t total = 0;
        for (planned_job& job : jobs) {
          total += job.source.stored.bytes.size;
          if (!job.inputs.empty()) note_loss(job, done);
        }
        driver queue("calibrating", total, options.work);
        add_jobs(jobs, queue, /*counts_bytes=*/true);
        warn_of_the_rest(jobs, done, "the importance matrix has nothing for it",
                         "llama-imatrix skips the LM head unless it is asked. For any other "
                         "tensor, check that the file is for this model.",
                         warnings);
      });
  warnings.append_to(report.warnings);
  note_calibration(report, done, {rewriter::calibration_source::imatrix});
  return report;
}

inline decoder decoder_to_calibrate(const contents& model) {
  try {
    return decoder_of(model);
  } catch (const error& failure) {
    finding found = failure.findings().front();
    if (found.code != "architecture") throw;
    found.advice += text(" For another model, give ", control::imatrix,
                         " a file from llama-imatrix, or calibrate its ONNX export on samples, or "
                         "give each layer's inputs to fewbits.quantize in Python.");
    throw error(found);
  }
}

inline convert_report convert_by_running(const checkpoint& source, const fs::path& output,
                                         convert_options options) {
  const decoder n = decoder_to_calibrate(source.contents());
  std::vector<finding> warnings;
  text_plan texts(n, options.inputs, warnings);
  crew team("calibrating", options.work);
  team.expect(texts.cost() + calibrator::cost(n, texts.used_count, texts.held_out_count));
  const auto complete_texts = [&] {
    about_file(source.contents().origin.path, [&] { texts.complete(team); });
  };
  if (options.max_bytes != 0) {
    team.expect(loss_estimator::cost(n, std::min(texts.used_count, loss_estimator::most_tokens)));
    size_budget budget(source, n, output, options);
    complete_texts();
    options = budget.choose(texts.used, team);
  }

  using rewriter::calibration_source;
  rewriter::calibration_report how{options.inputs.empty() ? calibration_source::own_text
                                                          : calibration_source::token_ids,
                                   texts.used_count, texts.held_out_count};
  calibrated_tensors done;
  finding_list unreached;
  struct is_worse {};
  convert_report report;
  try {
    report = convert_with(source, output, options, [&](std::vector<planned_job>& jobs) {
      require_some_to_calibrate(jobs);
      const std::vector<planned_job> planned = jobs;
      complete_texts();
      // A loader adds the adapter to channels of their original size.
      calibrator all(n, jobs, /*may_rescale=*/!has_adapter(source.contents()), team);
      all.run(texts.used, texts.held_out);
      how.calibrated = {all.calibrated.mean_kl(), all.calibrated.top1()};
      how.plain = {all.plain.mean_kl(), all.plain.top1()};
      if (all.calibrated.kl > all.plain.kl) throw is_worse{};
      done = std::move(all.done);
      warn_of_the_rest(planned, done, "no sample reached it", "Its inputs were all zeros.",
                       unreached);
    });
  } catch (const is_worse&) {
    report = convert_with(source, output, options);
    how.is_applied = false;
    warnings.push_back(calibration_lost(how));
  }
  append(report.warnings, warnings);
  unreached.append_to(report.warnings);
  note_calibration(report, done, how);
  return report;
}

} // namespace detail::language

convert_report convert(const checkpoint& source, const std::filesystem::path& output,
                       const convert_options& options) {
  using namespace detail::language;
  require_sensible(options);
  if (options.calibrate) return convert_by_running(source, output, options);
  if (!options.imatrix.empty()) return convert_by_importance(source, output, options);
  return detail::convert_with(source, output, options);
}

} // namespace fewbits::safetensors
