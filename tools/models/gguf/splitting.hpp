// Which of llama.cpp's ways to cut text up is the one that tokenizer.json describes. It has no
// others, and with the wrong one a model runs, and is worse.
#pragma once

#include "vocabulary.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// SentencePiece's space.
inline constexpr std::string_view space_mark = "\xe2\x96\x81";

/// The steps of a normalizer, a pre-tokenizer or a post-processor, out of any sequences.
inline std::vector<document> steps_of(const document& part) {
  if (!part.is_object()) return {};
  if (member(part, "type") != "Sequence") return {part};
  std::vector<document> steps;
  for (const char* list : {"normalizers", "pretokenizers", "processors"}) {
    for (const document& inner : member(part, list)) {
      for (document& next : steps_of(inner)) steps.push_back(std::move(next));
    }
  }
  return steps;
}

/// Byte-level steps as one line: "digits", "words" for GPT-2's pattern, or another pattern.
inline std::string outline_of_splits(const std::vector<document>& steps) {
  std::string outline;
  for (const document& step : steps) {
    const std::string_view type = string_in(member(step, "type")),
                           behaviour = string_in(member(step, "behavior"));
    const bool keeps_matches =
        behaviour == (member(step, "invert") == true ? "Removed" : "Isolated");
    if (type == "Digits" && member(step, "individual_digits") == true) {
      outline += "digits;";
    } else if (type == "ByteLevel" && member(step, "add_prefix_space") != true) {
      outline += member(step, "use_regex") == false ? "bytes" : "words;bytes";
    } else if (type == "Split" && keeps_matches) {
      outline += text(string_in(member(member(step, "pattern"), "Regex")), ";");
    } else {
      outline += "other;";
    }
  }
  return outline;
}

/// The name for tokenizer.ggml.pre.
inline std::string_view byte_level_splitting(const document& tokenizer) {
  for (const document& step : steps_of(member(tokenizer, "normalizer"))) {
    // llama.cpp takes text as it comes, which is nearly always in that form.
    if (member(step, "type") != "NFC") fail_lost_setting("normalizer", step);
  }
  const std::string endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                    lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const auto rest = [](const char* digits, const char* slash) {
    return text(R"(|\p{N})", digits, R"(| ?[^\s\p{L}\p{N}]+[\r\n)", slash,
                R"(]*|\s*[\r\n]+|\s+(?!\S)|\s+;bytes)");
  };
  const std::string words = text(endings, "|", lead, R"(\p{L}+)");
  const auto by_case = [&](const std::string& end) {
    return text(lead, upper, "*", lower, "+", end, "|", lead, upper, "+", lower, "*", end);
  };
  struct splitting {
    std::string_view name;
    std::string outline;
    bool takes_whole_words; ///< A word that is a token is not merged from its bytes.
  };
  const std::array<splitting, 7> known{
      {{"gpt-2", "words;bytes", false},
       {"smollm", "digits;words;bytes", false},
       {"llama-bpe", words + rest("{1,3}", ""), true},
       {"dbrx", words + rest("{1,3}", ""), false},
       {"qwen2", words + rest("", ""), false},
       {"tekken", by_case("") + rest("", "/"), true},
       {"gpt-4o", by_case(endings + "?") + rest("{1,3}", "/"), false}}};
  const std::string outline = outline_of_splits(steps_of(member(tokenizer, "pre_tokenizer")));
  const bool takes_whole_words = member(member(tokenizer, "model"), "ignore_merges") == true;
  const splitting* alike = nullptr;
  for (const splitting& next : known) {
    if (next.outline == outline && next.takes_whole_words == takes_whole_words) return next.name;
    if (next.outline == outline) alike = &next;
  }
  // The merges of these two large vocabularies make each of their words, so either way is the same.
  if (alike != nullptr && is_listed(alike->name, "tekken gpt-4o")) return alike->name;
  if (alike != nullptr) fail_lost_setting("ignore_merges", takes_whole_words);
  constexpr std::size_t longest = 400;
  fail("pre-tokenizer",
       text("this pre_tokenizer is none that fewbits knows llama.cpp to have: ",
            member(tokenizer, "pre_tokenizer")
                .dump(-1, ' ', true, document::error_handler_t::replace)
                .substr(0, longest)),
       text("It knows ", with_commas(known, [](const splitting& next) { return next.name; }),
            ". For another, make a 16-bit file with llama.cpp's converter, and convert that."));
}

/// Whether a tokenizer in SentencePiece's manner puts a space before a text.
inline bool adds_space(const document& tokenizer) {
  bool adds = false, marks_spaces = false;
  for (const char* part : {"normalizer", "pre_tokenizer"}) {
    for (const document& step : steps_of(member(tokenizer, part))) {
      const std::string_view type = string_in(member(step, "type"));
      const bool is_about_spaces = member(member(step, "pattern"), "String") == " ";
      if (type == "Prepend" && string_in(member(step, "prepend")) == space_mark) {
        adds = true;
      } else if (type == "Replace" && is_about_spaces &&
                 string_in(member(step, "content")) == space_mark) {
        marks_spaces = true;
      } else if (type == "Metaspace" && string_in(member(step, "replacement")) == space_mark &&
                 member(step, "split") == false) {
        adds = adds || member(step, "prepend_scheme") != "never";
        marks_spaces = true;
      } else if (type != "Split" || !is_about_spaces || !marks_spaces) { // Those are gone by then.
        fail_lost_setting(part, step);
      }
    }
  }
  if (!marks_spaces) fail_lost_setting("byte_fallback", true);
  return adds;
}

/// llama.cpp joins whichever neighbours make the token of the best score, so a token scores by its
/// first merge. That is the same only if the merges have every way to make it, as those do that
/// came from a SentencePiece model.
inline void score_by_merges(tokenizer_document& read) {
  std::vector<token*> sorted;
  for (token& next : read.tokens) {
    next.score = -1e9F;
    if (is_named(next.spelling, "<0x[0-9A-F][0-9A-F]>") && next.spelling.size() == 6)
      next.kind = token_kind::byte;
    if (next.kind == token_kind::normal) sorted.push_back(&next);
  }
  std::sort(sorted.begin(), sorted.end(),
            [](auto* a, auto* b) { return a->spelling < b->spelling; });
  const auto find = [&sorted](std::string_view spelling) {
    const auto found = std::partition_point(sorted.begin(), sorted.end(),
                                            [&](auto* next) { return next->spelling < spelling; });
    return found != sorted.end() && (*found)->spelling == spelling ? *found : nullptr;
  };
  float score = 0;
  read.for_each_merge([&](std::string_view first, std::string_view second) {
    if (token* const made = find(text(first, second))) made->score = std::max(made->score, score);
    --score;
  });
  std::size_t ways = 0;
  for (const token* next : sorted) {
    const std::string_view whole = next->spelling;
    for (std::size_t cut = 1; next->score != -1e9F && cut < whole.size(); ++cut) {
      ways += find(whole.substr(0, cut)) != nullptr && find(whole.substr(cut)) != nullptr ? 1U : 0U;
    }
  }
  if (ways > read.first_halves.size()) {
    fail_lost_setting("merges", "a list that scores cannot stand for",
                      "If the model has a tokenizer.model, put that in the folder.");
  }
}

} // namespace fewbits::safetensors::detail
