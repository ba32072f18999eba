// Defines `convert`, which calibrates if it is asked to.
#pragma once

#include "../weights/calibrated/findings.hpp"
#include "budget.hpp"
#include "importance.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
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
                         "Check that the file is for this model.", warnings);
      });
  warnings.append_to(report.warnings);
  note_calibration(report, done, {rewriter::calibration_source::imatrix});
  return report;
}

/// Which texts give the statistics, and which are held out to judge the result.
class text_plan {
public:
  text_list used, held_out;

  text_plan(const decoder& n, const token_lists& inputs, std::vector<finding>& warnings) {
    constexpr std::size_t in_round = 64, most_rounds = 4;
    if (!inputs.empty())
      share_out(given_texts(inputs, n.vocabulary(), std::min(n.longest(), longest_piece)),
                warnings);
    // H needs more tokens than it has rows.
    const std::size_t rounds =
        std::min(block_count(2 * n.inner, in_round * own_texts::usual_length), most_rounds);
    to_hold_out_ = held_out.empty() ? 8 : 0;
    const std::size_t to_use = used.empty() ? rounds * in_round : 0;
    own_.emplace(n, to_use + to_hold_out_, /*seed=*/0);
    const std::size_t length = std::min(own_texts::usual_length, n.longest());
    used_count = token_count(used) + to_use * length;
    held_out_count = token_count(held_out) + to_hold_out_ * length;
  }

  std::size_t used_count, held_out_count; ///< Of tokens.

  [[nodiscard]] std::uint64_t cost() const { return own_ ? own_->cost() : 0; }

  /// Has the model write what the user did not give, once.
  void complete(crew& team) {
    if (!own_) return;
    text_list written = own_->size() != 0 ? own_->write(team) : text_list();
    own_.reset();
    for (std::size_t at = 0; at < written.size(); ++at)
      (at < to_hold_out_ ? held_out : used).push_back(std::move(written[at]));
  }

private:
  static constexpr std::size_t longest_piece = 512, most_used = 1U << 16, most_held_out = 2048,
                               least_held_out = 256;

  /// Both sets are spread evenly over the texts.
  void share_out(const text_list& all, std::vector<finding>& warnings) {
    const std::size_t total = token_count(all);
    const std::size_t to_hold_out =
        total / 8 >= least_held_out && all.size() >= 8 ? std::min(total / 8, most_held_out) : 0;
    const double share_held_out = double(to_hold_out) / double(total);
    const double share_used = std::min(double(most_used) / double(total), 1.0);
    std::size_t seen = 0, in_use = 0, in_reserve = 0;
    for (const tokens& next : all) {
      seen += next.size();
      if (double(in_reserve) + double(next.size()) / 2 <= share_held_out * double(seen)) {
        in_reserve += held_out.emplace_back(next).size();
      } else if (double(in_use) < share_used * double(seen)) {
        in_use += used.emplace_back(next).size();
      }
    }
    if (in_use + in_reserve == total) return;
    warnings.push_back({severity::warning, "unused-array",
                        text("the inputs have ", total, " tokens, of which an even sample of ",
                             in_use + in_reserve, " was taken"),
                        "More would take long, and gain little."});
  }

  std::optional<own_texts> own_;
  std::size_t to_hold_out_ = 0;
};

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
      calibrator all(n, jobs, team);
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
