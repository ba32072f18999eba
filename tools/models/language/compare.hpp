// Defines what <fewbits/safetensors/language.hpp> declares.
#pragma once

#include "../safetensors/adapter.hpp"
#include "distance.hpp"

#include <fewbits/safetensors/language.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace fewbits::safetensors {

std::vector<float> logits_after(const checkpoint& model, const std::vector<std::int64_t>& tokens,
                                const work_options& work) {
  using namespace detail;
  using namespace detail::language;
  const decoder n = decoder_of(model.contents());
  if (tokens.size() > n.longest()) {
    fail("limit", text("a text of this model may have at most ", n.longest(), " tokens"),
         "Cut it.");
  }
  crew team("running", work);
  const forward_pass pass(n, team);
  passage all = passages_of(given_texts({tokens}, n.vocabulary(), n.longest())).front();
  activations a;
  pass.apply_all(all, a);
  return pass.logits(n.head, all.x, 0, all.size());
}

compare_report compare(const checkpoint& first, const checkpoint& second,
                       const compare_options& options) {
  using namespace detail;
  using namespace detail::language;
  if (options.max_kl.value_or(0) < 0 || options.min_top1.value_or(0) < 0 ||
      options.min_top1.value_or(0) > 1) {
    fail("usage", text(control::max_kl, " is from 0 up, and ", control::min_top1, " from 0 to 1"),
         "Give a fraction such as 0.9, not a percentage.");
  }
  const bool are_adapted = has_adapter(first.contents()) && has_adapter(second.contents());
  if (!are_adapted) {
    for (const checkpoint* model : {&first, &second})
      require_no_adapter(model->contents(), "it would be run without that");
  }
  const decoder one = decoder_of(first.contents()), other = decoder_of(second.contents());
  const std::string first_file = first.contents().origin.path.string();
  const std::string second_file = second.contents().origin.path.string();
  const std::size_t words = one.vocabulary(), longest = std::min(one.longest(), other.longest());
  if (words != other.vocabulary()) {
    fail("mismatch",
         text("it has ", other.vocabulary(), " tokens in its vocabulary, and the first model has ",
              words),
         "Compare two versions of one model.", second_file);
  }
  crew team("comparing", options.work);
  constexpr std::size_t own_count = 16;
  const own_texts own(one, own_count, /*seed=*/1); // Calibration has another seed.
  text_list texts;
  if (!options.inputs.empty()) texts = given_texts(options.inputs, words, longest);
  team.expect((texts.empty() ? own.size() : token_count(texts)) *
              (one.token_cost() + other.token_cost()));
  if (texts.empty()) {
    team.expect(own.cost());
    texts = about_file(first_file, [&] { return own.write(team); });
    for (tokens& next : texts) next.resize(std::min(next.size(), longest));
  }

  const forward_pass reference(one, team), candidate(other, team);
  distance apart;
  activations a;
  for (passage expected : passages_of(texts)) {
    passage found = expected;
    reference.apply_all(expected, a);
    candidate.apply_all(found, a);
    for (std::size_t row = 0; row < expected.size(); row += logits_at_once) {
      const std::size_t count = std::min(logits_at_once, expected.size() - row);
      const floats logits = reference.logits(one.head, expected.x, row, count);
      about_file(std::isfinite(dot(logits.data(), logits.data(), logits.size())) ? second_file
                                                                                 : first_file,
                 [&] {
                   apart.add(logits, candidate.logits(other.head, found.x, row, count), expected,
                             row, words, team);
                 });
      team.advance(count * (one.head_cost() + other.head_cost()));
    }
  }

  compare_report report{apart.count, apart.mean_kl(), apart.top1(),
                        std::exp(apart.first_surprise / double(apart.predicted)),
                        std::exp(apart.second_surprise / double(apart.predicted))};
  if (are_adapted) {
    report.findings.push_back(
        unapplied_adapter(first.contents(), severity::warning, "only the base models were run"));
  }
  const auto miss = [&](const char* figure, double found, control criterion, double bound) {
    report.findings.push_back(
        {severity::error, "tolerance",
         text(figure, formatted(" is %.4g, and ", found), criterion, formatted(" is %g", bound)),
         text("Use more bits, or convert with ", control::calibrate, "."), second_file});
  };
  if (options.max_kl && report.kl > *options.max_kl)
    miss("the mean KL divergence", report.kl, control::max_kl, *options.max_kl);
  if (options.min_top1 && report.top1 < *options.min_top1)
    miss("top-1 agreement", report.top1, control::min_top1, *options.min_top1);
  return report;
}

} // namespace fewbits::safetensors
