// Chooses each matrix's type, so that the model loses least within a size. The choice is spelt as
// rules, after the user's own.
#pragma once

#include "../weights/rules.hpp"
#include "sensitivity.hpp"

#include <fewbits/models/globs.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace fewbits::safetensors::detail::language {

class size_budget {
public:
  /// Throws, and says what the least size is, if the model cannot be small enough.
  size_budget(const checkpoint& source, const decoder& model, const fs::path& output,
              const convert_options& options)
      : source_(source), n_(model), output_(output), asked_(options),
        is_gguf_(has_gguf_name(output)) {
    if (is_gguf_) asked_.mix.clear();
    if (is_gguf_ || !is_grouped(asked_.to))
      asked_.to = is_gguf_ ? scheme::gguf(block_type::q8_0) : scheme::int4();
    find_units(dry_run(asked_));
    least_bytes_ = dry_run(with_choices()).output_bytes;
    if (least_bytes_ <= options.max_bytes) return;
    fail("limit",
         text("the model cannot be smaller than ", least_bytes_, " bytes (",
              size_text(least_bytes_), "), and ", control::max_size, " is ", options.max_bytes),
         is_gguf_
             ? "Allow at least that."
             : "Allow at least that, or write a .gguf file, which can quantise the embedding too.");
  }

  /// The options that give the best model.
  convert_options choose(const text_list& texts, crew& team) {
    loss_estimator(n_, trials_, team).run(texts);
    // Headers and padding depend a little on the choice, and a type may prove to damage a tensor.
    for (std::uint64_t spare = asked_.max_bytes - least_bytes_;;) {
      const std::uint64_t spent = spend(spare);
      convert_options chosen = with_choices();
      const std::uint64_t size = dry_run(chosen).output_bytes;
      if (size <= asked_.max_bytes) return chosen;
      spare = spent - std::min(spent, size - asked_.max_bytes);
    }
  }

private:
  /// Matrices that get one type, since loaders join them.
  struct unit {
    std::vector<const projection*> members;
    std::size_t choice = 0; ///< Among their schemes.
  };

  [[nodiscard]] convert_report dry_run(convert_options options) const {
    options.dry_run = true;
    return convert_with(source_, output_, options);
  }

  [[nodiscard]] const std::string& name_of(const projection& w) const {
    return is_gguf_ ? w.gguf_name : w.source->name;
  }

  /// The smallest comes first.
  [[nodiscard]] std::vector<scheme> schemes_for(const projection& w,
                                                const weight_report* planned) const {
    const bool has_blocks_already = planned == nullptr && w.matrix.held.has_blocks();
    const scheme usual = planned != nullptr && planned->format ? planned->format->scheme : scheme();
    if (!is_grouped(usual) && !has_blocks_already) return {};
    if (!is_gguf_) {
      if (usual.bits != 4) return {usual};
      scheme wider = usual.is_integer ? scheme::int8().per_block(usual.block)
                                      : scheme::scaled(dtype::float8_e4m3fn).per_channel();
      wider.offset = usual.offset;
      return {usual, wider.with_scales(usual.is_integer ? usual.scale_type() : dtype::bfloat16)};
    }
    using type = block_type;
    std::vector<scheme> all;
    for (const type next :
         {type::q2_k, type::q3_k, type::iq4_xs, type::iq4_nl, type::q4_k, type::q4_1, type::q5_0,
          type::q5_k, type::q5_1, type::q6_k, type::q8_0}) {
      if (w.matrix.columns() % scheme::gguf(next).block == 0) all.push_back(scheme::gguf(next));
    }
    return all;
  }

  void find_units(const convert_report& survey) {
    std::map<std::string, const weight_report*> planned;
    for (const weight_report& next : survey.weights) planned[next.name] = &next;
    rule_set rules(asked_.rules);
    const auto add = [&](const std::vector<const projection*>& members) {
      trials_by_tensor found;
      for (const projection* w : members) {
        const std::string &own = w->source->name, &name = name_of(*w);
        if (rules.first_for(
                {own, name, std::string(module_of(own)), std::string(module_of(name))}) != nullptr)
          return;
        found[w->source].schemes = schemes_for(*w, planned[name]);
        if (found[w->source].schemes.size() < 2) return;
      }
      trials_.merge(found);
      units_.push_back({members});
    };
    const auto add_joined = [&](const std::vector<const projection*>& members) {
      if (!is_gguf_) return add(members);
      for (const projection* w : members) add({w});
    };
    add({&n_.embedding});
    if (!n_.is_tied()) add({&n_.head});
    for (const layer& w : n_.blocks) {
      add_joined({&w.query, &w.key, &w.value});
      add({&w.out});
      add_joined({&w.gate, &w.up});
      add({&w.down});
    }
  }

  struct cost {
    std::int64_t bytes = 0;
    double loss = 0;
  };

  [[nodiscard]] cost cost_of(const unit& next, std::size_t choice) const {
    cost sum;
    for (const projection* w : next.members) {
      const scheme_trials& tried = trials_.at(w->source);
      const matrix_view shape(tried.schemes[choice], w->matrix.rows(), w->matrix.columns(),
                              nullptr);
      sum.bytes +=
          std::int64_t(shape.element_bytes() + shape.scale_bytes() + shape.zero_point_bytes());
      sum.loss += tried.losses[choice];
    }
    return sum;
  }

  /// From the smallest types, it makes the change that gains most for its bytes, until none fits.
  /// Returns how many it has spent.
  std::uint64_t spend(std::uint64_t spare) {
    for (unit& next : units_) next.choice = 0;
    for (std::uint64_t spent = 0; spare != 0;) {
      unit* best = nullptr;
      std::size_t best_choice = 0;
      std::uint64_t best_bytes = 0;
      double best_gain = 0;
      for (unit& next : units_) {
        const cost now = cost_of(next, next.choice);
        for (std::size_t choice = next.choice + 1;
             choice < trials_.at(next.members[0]->source).schemes.size(); ++choice) {
          const cost then = cost_of(next, choice);
          const auto bytes = std::uint64_t(then.bytes - now.bytes);
          const double gain = (now.loss - then.loss) / double(bytes + 1);
          if (bytes > spare - spent || !(gain > best_gain)) continue;
          std::tie(best, best_choice, best_bytes, best_gain) =
              std::tuple(&next, choice, bytes, gain);
        }
      }
      if (best == nullptr) return spent;
      best->choice = best_choice;
      spent += best_bytes;
    }
    return 0;
  }

  /// A GGUF file is named for the type that most of its weights have.
  [[nodiscard]] convert_options with_choices() const {
    convert_options made = asked_;
    std::map<block_type, std::uint64_t> counts;
    for (const unit& next : units_) {
      for (const projection* w : next.members) {
        scheme held = trials_.at(w->source).schemes[next.choice];
        if (!is_gguf_ && next.choice == 0) continue;
        // The container gives the scales their type.
        if (!is_gguf_) held = held.with_scales(dtype::float32);
        made.rules.push_back({rewriter::glob_for(name_of(*w)), held});
        const std::uint64_t count = counts[held.blocks] += w->matrix.rows() * w->matrix.columns();
        if (is_gguf_ && count >= counts[made.to.blocks]) made.to = held;
      }
    }
    return made;
  }

  const checkpoint& source_;
  const decoder& n_;
  fs::path output_;
  convert_options asked_;
  bool is_gguf_;
  std::vector<unit> units_;
  trials_by_tensor trials_;
  std::uint64_t least_bytes_ = 0;
};

} // namespace fewbits::safetensors::detail::language
