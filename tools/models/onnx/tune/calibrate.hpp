// Converts a model with its matrices calibrated on samples, and checks that on others.
#pragma once

#include "../../weights/calibrated/findings.hpp"
#include "../run/made_up_shapes.hpp"
#include "../run/preparation.hpp"
#include "../storage/products.hpp"
#include "listener.hpp"

#include <fewbits/onnx/calibrate.hpp>
#include <fewbits/onnx/compare.hpp>
#include <fewbits/onnx/convert.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail {

struct named_samples {
  std::vector<tensor_list> samples;
  std::vector<std::string> names;
};

/// Stages the weights again, as many at a time as have room for their statistics.
class weight_calibrator {
public:
  std::set<std::string> unreached;

  weight_calibrator(const named_samples& used, const runtime_options& runtime)
      : used_(used), runtime_(runtime), team_("calibrating", runtime.work) {
    // The runtime's sums depend on its number of threads, so that is always its own choice.
    runtime_.work = {0, team_.options().on_progress};
  }

  void operator()(graph_index& index, const std::vector<product_weight>& weights) {
    if (weights.empty()) {
      fail("usage",
           "there is nothing to calibrate, since no weight of a MatMul or a Gemm gets scales for "
           "its channels or blocks",
           text("Give ", control::to, " int4, int8 or a float8 type, or leave out ",
                control::calibrate, "."));
    }
    std::vector<round> rounds(1);
    for (const product_weight& next : weights) {
      if (!rounds.back().take(next)) rounds.emplace_back().take(next);
    }
    team_.expect(rounds.size() * 2 * used_.samples.size());
    for (round& next : rounds) {
      listen(index, next.posts);
      stage_again(next);
      next = {};
      team_.advance(used_.samples.size());
    }
  }

private:
  /// A product's operand, whether that is transposed, and the branch or loop that the product is
  /// in.
  using operand = std::tuple<const graph_value*, bool, const graph_scope*>;

  struct round {
    std::vector<listener::post> posts;
    std::map<std::set<operand>, std::size_t> by_inputs;
    std::vector<std::pair<const product_weight*, std::size_t>> members; ///< Each with its post.
    std::uint64_t bytes = 0;

    /// Returns false if it has no room.
    bool take(const product_weight& next) {
      constexpr std::uint64_t most_bytes = 512U << 20;
      std::set<operand> inputs;
      std::vector<graph_node*> products;
      for (graph_node* node : next.products) {
        if (inputs
                .emplace(node->input(0), int_attribute(*node->proto, "transA", 0) != 0, node->scope)
                .second)
          products.push_back(node);
      }
      if (by_inputs.count(inputs) == 0) {
        const std::uint64_t more = sizeof(float) * next.inputs() * next.inputs();
        if (bytes != 0 && bytes + more > most_bytes) return false;
        bytes += more;
        by_inputs.emplace(inputs, posts.size());
        posts.push_back({products, input_statistics(next.inputs())});
      }
      members.emplace_back(&next, by_inputs.at(inputs));
      return true;
    }
  };

  void listen(graph_index& index, std::vector<listener::post>& posts) {
    listener ears(ort_library::at(runtime_.library), posts, team_.options().threads);
    model copy = ears.installed_in(index);
    const model_interface expected(copy.skeleton);
    const preparation prepared =
        prepare_to_run(copy, {runtime_, /*true_rounding=*/false, false, /*noise_seed=*/0});
    const ort_session session(std::move(copy), runtime_, optimizer::off,
                              {&ears, prepared.noise.get()});
    for (std::size_t at = 0; at < used_.samples.size(); ++at) {
      about_file(used_.names[at], [&] {
        static_cast<void>(session.run(expected.fit(used_.samples[at])));
        ears.check();
      });
      team_.advance(1);
    }
  }

  void stage_again(round& all) {
    std::vector<staging_job> jobs;
    std::vector<const product_weight*> reached;
    for (std::size_t number = 0; number < all.posts.size(); ++number) {
      metric_cache metrics(std::move(all.posts[number].heard), team_);
      for (const auto& [next, post] : all.members) {
        if (post != number) continue;
        const shared_metric metric = metrics.of(next->held());
        if (!metric) {
          for (const weight_report* report : next->reports) unreached.insert(report->name);
          continue;
        }
        jobs.push_back({*next->staged->job, std::nullopt, next->is_turned});
        jobs.back().inputs = {metric};
        reached.push_back(next);
      }
    }
    std::vector<staged_matrix> staged = stage(std::move(jobs), team_.options());
    for (std::size_t at = 0; at < staged.size(); ++at) {
      for (weight_report* report : reached[at]->reports) {
        report->loss = staged[at].loss;
        report->is_calibrated = true;
      }
      *reached[at]->staged = std::move(staged[at]);
    }
  }

  const named_samples& used_;
  runtime_options runtime_;
  crew team_;
};

/// Refuses NaN, and ids that a table lacks. A Gather would count a negative one from the end.
inline void require_usable(const named_samples& all, model subject) {
  graph_index index(subject);
  require_valid(index);
  infer_types(index);
  const model_interface expected(subject.skeleton);
  const auto check = [&index](const onnx::TensorProto& tensor) {
    if (!is_numeric_type(tensor.data_type())) return;
    std::vector<double> values(element_count(tensor));
    read_doubles(tensor, 0, values.size(), values.data());
    const std::int64_t rows = tokens_of(*index.main().find(tensor.name()));
    for (const double value : values) {
      if (std::isnan(value))
        fail("not-finite", text("input ", quote(tensor.name()), " has NaN"),
             "Calibrate with samples that have none.");
      if (rows == 0 || (value >= 0 && value < double(rows))) continue;
      fail("token",
           text("input ", quote(tensor.name()), formatted(" has the id %.0f", value),
                ", and its table's are 0 to ", rows - 1),
           "Make the samples with this model's own tokenizer.");
    }
  };
  for (std::size_t at = 0; at < all.samples.size(); ++at) {
    about_file(all.names[at], [&] {
      for (const onnx::TensorProto& tensor : expected.fit(all.samples[at])) check(tensor);
    });
  }
}

/// Of the first output that holds floats or, failing that, of the first.
inline output_error error_on(const named_samples& held_out, const model& original,
                             const model& converted, const runtime_options& runtime,
                             std::string& output) {
  compare_options how;
  how.session.runtime = runtime;
  how.session.runtime.work.threads = 0;
  how.sample_names = held_out.names;
  const std::vector<difference> all = compare(original, converted, held_out.samples, how).outputs;
  const auto of_floats =
      std::find_if(all.begin(), all.end(), [](const difference& next) { return !next.is_label; });
  if (all.empty()) return {};
  output = (of_floats != all.end() ? *of_floats : all.front()).name;
  if (of_floats == all.end()) return {std::nullopt, all.front().top1()};
  if (output.find("logit") == std::string::npos)
    return {std::nullopt, std::nullopt, of_floats->relative_error()};
  return {of_floats->kl(), of_floats->top1(), of_floats->relative_error()};
}

inline double badness_of(const output_error& error) {
  return error.kl.value_or(error.relative_error.value_or(1 - error.top1.value_or(1)));
}

inline void warn_of_uncalibrated(convert_report& report, const std::set<std::string>& unreached) {
  const auto warn = [&](bool is_unreached, const char* cause, const char* advice) {
    std::vector<std::string> names;
    for (const weight_report& next : report.weights) {
      const bool is_table = !next.activations && next.stays_narrow == true;
      if (!next.format || !next.format->scheme.has_scales() || next.is_calibrated || is_table)
        continue;
      if ((unreached.count(next.name) != 0) == is_unreached) names.push_back(next.name);
    }
    if (names.empty()) return;
    report.warnings.push_back({severity::warning, "not-calibrated",
                               text(first_and_more(names.front(), names.size()),
                                    " got the usual search, because ", cause),
                               advice});
  };
  warn(true, "no sample reached its product", "Add samples that take its branch.");
  warn(false, "it is not a matrix that MatMul or Gemm reads, always the same way round",
       "Convolutions, lookups and fused operators such as Attention are not calibrated. Calibrate "
       "a model before it is optimised.");
}

} // namespace detail

convert_report calibrate(model& source, const sample_set& inputs, const convert_options& options,
                         const runtime_options& runtime) {
  using namespace detail;
  if (options.compute || options.to == dtype::float32) {
    fail("usage", text(control::calibrate, " is for weights that are stored with scales"),
         "Leave it out.");
  }
  const std::size_t count = inputs.samples.size();
  if (count == 0) {
    fail("usage", "an ONNX model is calibrated on samples, and there are none",
         text("Give some real ones, with ", control::real_inputs, "."));
  }
  // Every fourth is held out, counting from the last, up to so many.
  constexpr std::size_t most_held_out = 16;
  const std::size_t step = std::max<std::size_t>(block_count(count, most_held_out), 4);
  named_samples used, held_out;
  for (std::size_t at = 0; at < count; ++at) {
    named_samples& set = count > 1 && (count - 1 - at) % step == 0 ? held_out : used;
    set.samples.push_back(inputs.samples[at]);
    set.names.push_back(at < inputs.names.size() ? inputs.names[at] : text("sample ", at));
  }
  require_usable(used, source);
  require_usable(held_out, source);

  model calibrated = source, plain = source;
  weight_calibrator revise(used, runtime);
  convert_report report = convert_with(calibrated, options, std::ref(revise));
  convert_report usual = convert(plain, options);
  calibration_report how{calibration_source::samples, used.samples.size(), held_out.samples.size()};
  const named_samples& judges = count > 1 ? held_out : used;
  how.calibrated = error_on(judges, source, calibrated, runtime, how.output);
  how.plain = error_on(judges, source, plain, runtime, how.output);
  how.is_applied = badness_of(how.calibrated) <= badness_of(how.plain);
  if (how.is_applied) {
    warn_of_uncalibrated(report, revise.unreached);
  } else {
    report = std::move(usual);
    report.warnings.push_back(calibration_lost(how));
  }
  source = std::move(how.is_applied ? calibrated : plain);
  report.calibration = how;
  return report;
}

} // namespace fewbits::rewriter
