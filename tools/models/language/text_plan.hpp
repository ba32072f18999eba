// Which texts give calibration its statistics, and which are held out to judge the result.
#pragma once

#include "texts.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail::language {

class text_plan {
public:
  text_list used, held_out;

  text_plan(const decoder& n, const token_lists& inputs, std::vector<finding>& warnings) {
    constexpr std::size_t in_round = 64, most_rounds = 4;
    if (!inputs.empty())
      share_out(without_repeats(
                    given_texts(inputs, n.vocabulary(), std::min(n.longest(), longest_piece))),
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

  /// A text that is held out would test nothing if a copy of it were used.
  static text_list without_repeats(text_list all) {
    std::set<tokens> seen;
    const auto is_repeat = [&seen](const tokens& next) { return !seen.insert(next).second; };
    all.erase(std::remove_if(all.begin(), all.end(), is_repeat), all.end());
    return all;
  }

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

} // namespace fewbits::safetensors::detail::language
