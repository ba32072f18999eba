// Writes weights as a C++ header: constant arrays, and a view of each matrix.
#include "driver.hpp"
#include "export/exported.hpp"
#include "export/integer_layers.hpp"
#include "judge.hpp"
#include "rules.hpp"

#include <fewbits/export.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {
namespace {

/// The options with their types complete, but for any groups that they leave open. Throws a usage
/// error if they make no sense.
export_options validated(export_options options) {
  if (!is_namespace_name(options.name_space)) {
    fail("usage", text(quote(options.name_space), " cannot be the name of a namespace"),
         text("Give ", control::name_space, " one such as models::digits."));
  }
  std::vector<scheme> types;
  if (options.to) {
    options.to = with_any_scaling(*options.to, options.scale, options.block_size);
    types.push_back(*options.to);
  }
  for (const type_rule& rule : options.rules) types.push_back(rule.to);
  if ((!options.to && options.scale != scaling::automatic) || (types.empty() && options.rule)) {
    fail("usage", "scales need a type", text("Add ", control::to, "."));
  }
  const bool has_scales =
      std::any_of(types.begin(), types.end(), [](const scheme& to) { return to.has_scales(); });
  for (const scheme& type : types) {
    const scheme held = type.has_blocks() ? type : matrix_scheme(type, scaling::automatic, 0);
    if (held.scales == scale_format::float64) {
      fail("usage", "a header holds no doubles", "Leave out scales:float64.");
    }
    if (is_grouped(held) || !has_scales) require_rule_applies(held, options.rule);
  }
  return options;
}

void require_room(std::uint64_t bytes) {
  constexpr std::uint64_t most_bytes = 256'000'000;
  if (bytes <= most_bytes) return;
  fail("too-large",
       text("the arrays would take ", size_text(bytes), " or more, and a header holds at most ",
            size_text(most_bytes)),
       "Choose fewer bits, or have the program load a checkpoint.");
}

/// A tensor on its way into a header.
class export_plan : public exported {
public:
  /// Without a type to give it, `left` says why.
  export_plan(const named_weight& weight, const std::optional<scheme>& to,
              const std::optional<reason>& left)
      : exported{&weight, {length_of(weight.order.rows), length_of(weight.order.columns)}} {
    report.name = weight.name;
    report.from = weight.values.type;
    report.shape = weight.order.shape;
    report.bytes_before = weight.bytes;
    report.layer = weight.layer;
    report.left = left;
    // linalg takes no doubles.
    scheme lossless = scheme::plain(report.from == dtype::float64 ? dtype::float32 : report.from);
    if (weight.scaled) report.was = format_of(weight.scaled->held());
    if (weight.scaled && !weight.is_vector) {
      lossless =
          lossless_scheme(scaled_.emplace(weight), size, to ? dtype::float16 : dtype::float32);
    }
    // Integers stay so, however few share a scale, if a layer of integers can use them.
    if (scaled_ && !weight.quantized_layers.empty() && !lossless.has_scales() &&
        scaled_->held().is_integer) {
      lossless = scaled_->held().with_scales(dtype::float32);
    }
    choices_.schemes = {lossless};
    if (to && !asks_for(*to, lossless)) choices_ = choices_for(with_groups(*to), lossless, size);
    if (!to && scaled_ && !is_grouped(lossless)) {
      report.fallback = {"shape", "it takes less room in floats than with its scales"};
    }
    choose(choices_.misfit);
  }

  /// Fills the arrays, now or when the driver gets to it.
  void fill(driver& encoders, std::optional<scale_rule> rule) {
    writable_matrix_view view = bytes.fit(layout_in_header(held, size));
    loss_ = {};
    if (scaled_ && is_repacked()) {
      scaled_->repack_to(view);
      tensor_scale = view.tensor_scale;
      tensor_divisor = view.tensor_divisor;
      return;
    }
    encoding_job job{arranged_values(source->values, source->order), {view}, {rule}};
    job.on_done = [this](const conversion_loss& loss, float scale) {
      loss_ = loss;
      tensor_scale = scale;
    };
    encoders.add({std::move(job)}, source->values.bytes.size);
  }

  /// Whether the arrays may stay. If they are damaged, it takes the next scheme.
  bool accept() {
    const std::optional<reason> damage = is_last() ? std::nullopt : damage_in(loss_, held);
    if (!report.left) report.loss = loss_;
    if (damage) {
      ++choice_;
      choose(damage);
    } else if (!report.left || held != scheme::plain(report.from)) {
      report.format = format_of(held);
    }
    return !damage;
  }

  [[nodiscard]] bool is_requantized() const {
    const scheme own = source->scaled ? source->scaled->held() : scheme(report.from);
    return own.bits <= 8 && held.bits <= 8 && !is_last() && !is_repacked();
  }

  /// Whether it has the model's own elements and scales.
  [[nodiscard]] bool is_repacked() const { return scaled_ && scaled_->can_become(held); }

  weight_report report;

private:
  [[nodiscard]] bool is_last() const { return choice_ + 1 == choices_.schemes.size(); }

  /// A type that says nothing of its scales is content with any that a weight has.
  static bool asks_for(const scheme& to, const scheme& own) {
    const bool is_open = to.block == 0 && to.scales == scale_format::float32;
    return to == own || (is_open && to.has_elements_of(own) && to.offset == own.offset);
  }

  /// The weight's own groups if those lose nothing, or else the usual ones.
  [[nodiscard]] scheme with_groups(const scheme& to) const {
    if (!scaled_ || !to.has_scales() || to.block != 0 || !scaled_->held().has_scales())
      return with_usual_groups(to);
    const scheme own = to.per_tile(scaled_->held().block_rows, scaled_->held().block);
    return scaled_->can_become(own) ? own : with_usual_groups(to);
  }

  /// `why` is what has ruled out the scheme before.
  void choose(const std::optional<reason>& why) {
    held = choices_.schemes[choice_];
    report.bytes_after = bytes_in_header(held, size);
    if (!report.fallback) report.fallback = why;
    if (why && is_last()) report.left = std::exchange(report.fallback, std::nullopt);
  }

  std::optional<scaled_weight> scaled_;
  scheme_choices choices_;
  std::size_t choice_ = 0;
  conversion_loss loss_;
};

std::vector<export_plan> plans_for(const named_weights& weights, const export_options& options) {
  std::uint64_t count = 0;
  for (const named_weight& weight : weights.floats) count += element_count(weight.order.shape);
  require_room(scheme::int4().element_bytes(count)); // Planning may look at every value's place.

  glob_set keep(options.keep);
  rule_set rules(options.rules);
  for (const std::string& name : weights.other_names) keep.note(name);
  std::vector<export_plan> plans;
  plans.reserve(weights.floats.size());
  for (const named_weight& weight : weights.floats) {
    std::vector<std::string> names = weight.aliases;
    names.push_back(weight.name);
    bool is_kept = false;
    for (const std::string& name : names) is_kept |= keep.note(name) != options.keep.size();
    const type_rule* const rule = rules.first_for(names);
    const std::optional<scheme> to = rule != nullptr ? rule->to : options.to;
    std::optional<reason> left;
    if (!to) {
      left = {"unchanged", "no type was asked for"};
    } else if (is_kept) {
      left = kept_by_user();
    } else if (weight.is_vector) {
      left = {"one-dimensional", "it is no matrix"};
    } else if (!weight.is_factor && rule == nullptr) {
      left = {"no-layer",
              text("it is no layer's weight, so only ", control::rules, " converts it")};
    }
    plans.emplace_back(weight, left ? std::nullopt : to, left);
  }
  throw_errors(unmatched_globs(control::keep, keep, "tensor"));
  rules.require_matches("weight");
  return plans;
}

/// Fills every tensor's arrays, and then again for those that their scheme has damaged.
void fill_undamaged(std::vector<export_plan>& plans, const export_options& options) {
  std::vector<export_plan*> pending;
  pending.reserve(plans.size());
  for (export_plan& plan : plans) pending.push_back(&plan);
  while (!pending.empty()) {
    std::uint64_t to_write = 0, to_read = 0;
    for (const export_plan& plan : plans) to_write += plan.report.bytes_after;
    require_room(to_write);
    for (const export_plan* plan : pending) to_read += plan->source->values.bytes.size;
    driver encoders("measuring", to_read, options.work);
    for (export_plan* plan : pending) plan->fill(encoders, options.rule);
    encoders.finish();
    std::vector<export_plan*> damaged;
    for (export_plan* plan : pending) {
      if (!plan->accept()) damaged.push_back(plan);
    }
    pending = std::move(damaged);
  }
}

std::vector<finding> export_warnings(const named_weights& weights,
                                     const std::vector<export_plan>& plans,
                                     const std::vector<std::string>& float_layers) {
  std::vector<std::string> requantized, repeated;
  for (const export_plan& plan : plans) {
    if (plan.is_requantized()) requantized.push_back(plan.source->name);
    if (plan.source->is_repeat) repeated.push_back(plan.source->name);
  }
  std::vector<finding> warnings;
  const auto warn = [&warnings](const std::vector<std::string>& names, const char* code,
                                const char* fault, std::string advice) {
    if (names.empty()) return;
    warnings.push_back({severity::warning, code,
                        text("tensor ", first_and_more(names.front(), names.size()), ": ", fault),
                        std::move(advice)});
  };
  warn(requantized, "requantized", "it is quantised already, so its errors add up",
       text("Export the original model, if you have it, or leave out ", control::to, "."));
  warn(repeated, "read-twice", "operators read it in different ways, and each way has a matrix",
       "The first has the plain name. The header's comments say which node the others are for.");
  warn(weights.others, "not-exported",
       "it is omitted, as it is neither dense floats nor quantised in a known way, or the model "
       "computes its weight from it",
       "If it is a weight, export the model from before it was quantised, with its constants "
       "folded.");
  warn(float_layers, "no-integer-layer",
       "its product has quantised activations, but gets no layer of integers",
       "That needs activations of 8 bits with one scale, and the model's own 8-bit weights with at "
       "most a scale for each output.");
  return warnings;
}

} // namespace

export_report write_header(const named_weights& weights, const model_origin& origin,
                           const fs::path& path, const export_options& options) {
  const export_options complete = validated(options);
  const file_place place = place_for_file(file_kinds::header, path, origin);
  std::vector<export_plan> plans = plans_for(weights, complete);
  fill_undamaged(plans, complete);

  export_report report;
  report.left_out = weights.others;
  report.symbols.resize(plans.size());
  identifiers names;
  for (const bool repeats : {false, true}) { // A repeat takes no other tensor's name.
    for (std::size_t at = 0; at < plans.size(); ++at) {
      const named_weight& weight = *plans[at].source;
      if (weight.is_repeat == repeats) report.symbols[at] = names.make(weight.name);
    }
  }

  transaction file(place);
  file.append(transaction::head,
              payload_in_memory(text(header_start, options.name_space, header_storage)));
  std::vector<std::string> float_layers = weights.obscure_layers;
  for (std::size_t at = 0; at < plans.size(); ++at) {
    const named_weight& weight = *plans[at].source;
    std::vector<integer_layer_source> layers;
    for (const quantized_layer& layer : weight.quantized_layers) {
      auto made =
          plans[at].is_repacked() ? integer_layer_source::of(plans[at], layer) : std::nullopt;
      made ? layers.push_back(std::move(*made)) : float_layers.push_back(weight.name);
    }
    append_source(file, plans[at], report.symbols[at]);
    for (const integer_layer_source& layer : layers) {
      const std::string symbol = names.make(report.symbols[at] + "_layer");
      report.data_bytes += layer.append_to(file, symbol, report.symbols[at]);
      report.layers.push_back({symbol, layer.described().first_node, layer.described().last_node});
    }
    report.data_bytes += plans[at].report.bytes_after;
    report.weights.push_back(plans[at].report);
  }
  report.warnings = export_warnings(weights, plans, float_layers);
  file.append(transaction::head, payload_in_memory(header_end));
  file.write(options.work);
  file.commit();
  return report;
}

} // namespace fewbits::rewriter::detail
