// A tokenizer's tokens, from SentencePiece's file or from tokenizer.json.
#pragma once

#include "families.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// As SentencePiece and GGUF number them.
enum class token_kind : std::int32_t { none, normal, unknown, control, added, unused, byte };

struct token {
  std::string spelling;
  float score = 0;
  token_kind kind = token_kind::none;
};

/// More than any model has, so that an id cannot ask for all the memory.
inline constexpr std::size_t most_tokens = 1U << 22;

[[noreturn]] inline void fail_tokenizer(const std::string& fault) {
  fail("tokenizer", fault, "Download the tokenizer's files again.");
}

inline token& token_at(std::vector<token>& tokens, const document& id) {
  if (!id.is_number_unsigned() || count_in(id) >= most_tokens)
    fail_tokenizer("a token's id is no number below 2^22");
  tokens.resize(std::max<std::size_t>(tokens.size(), count_in(id) + 1));
  return tokens[count_in(id)];
}

/// Calls visit(field, its number, its bytes) for each field of a protobuf message. A field has one
/// of the two.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  const auto take = [&message](std::uint64_t size) {
    if (size > message.size()) fail_tokenizer("this is no SentencePiece model, or is cut short");
    const std::string_view taken = message.substr(0, size);
    message.remove_prefix(size);
    return taken;
  };
  const auto varint = [&take] {
    std::uint64_t number = 0, byte = 0x80;
    for (unsigned shift = 0; byte >= 0x80 && shift < 64; shift += 7) {
      byte = little_endian(take(1));
      number |= (byte & 0x7fU) << shift;
    }
    return number;
  };
  while (!message.empty()) {
    const std::uint64_t tag = varint(), wire = tag % 8;
    const std::uint64_t number = wire == 0 || wire == 2 ? varint()
                                 : wire == 5            ? 4
                                 : wire == 1            ? 8
                                                        : ~0ULL;
    visit(tag / 8, wire == 0 ? number : 0, take(wire == 0 ? 0 : number));
  }
}

struct sentencepiece_model {
  std::vector<token> tokens;
  bool adds_space = true;

  explicit sentencepiece_model(const input_file& file) {
    refuse_lfs_pointer(file);
    bool is_bpe = false, maps_characters = false, trims_spaces = true;
    const auto read_part = [&](std::uint64_t part, std::uint64_t, std::string_view inner) {
      if (part == 1) tokens.push_back({"", 0, token_kind::normal});
      if (part > 3) return;
      for_each_field(inner, [&](std::uint64_t field, std::uint64_t number, std::string_view bytes) {
        const std::uint64_t path = 100 * part + std::min<std::uint64_t>(field, 99);
        if (path == 101) tokens.back().spelling = bytes;
        if (path == 102)
          tokens.back().score =
              fewbits::detail::bit_cast<float>(std::uint32_t(little_endian(bytes)));
        if (path == 103) tokens.back().kind = token_kind(std::clamp<std::uint64_t>(number, 1, 6));
        if (path == 203) is_bpe = number == 2;
        if (path == 302) maps_characters = !bytes.empty();
        if (path == 303) adds_space = number != 0;
        if (path == 304) trims_spaces = number != 0;
      });
    };
    for_each_field(file.start(largest_document), read_part);
    if (tokens.empty()) fail_tokenizer("this SentencePiece model has no tokens");
    if (!is_bpe) fail_lost_setting("model_type", "not BPE");
    if (maps_characters)
      fail_lost_setting("precompiled_charsmap", "a table of characters to replace");
    if (trims_spaces) fail_lost_setting("remove_extra_whitespaces", true);
  }
};

/// tokenizer.json. Its vocabulary and its merges are taken as they are parsed: as a document they
/// would need hundreds of megabytes.
struct tokenizer_document {
  document rest;
  std::vector<token> tokens;
  std::string merges; ///< As GGUF spells strings, each with a space between its halves.
  std::vector<std::uint32_t> first_halves; ///< The length of each merge's.

  tokenizer_document() = default;

  explicit tokenizer_document(const input_file& file) {
    refuse_lfs_pointer(file);
    std::string outer, inner, word;
    bool has_half = false;
    const auto take = [&](int depth, document::parse_event_t event, document& parsed) {
      using events = document::parse_event_t;
      constexpr int deepest = 100;
      if (depth > deepest)
        fail("limit", "the JSON is nested more than 100 deep", "Check the file.");
      if (event == events::key && depth <= 3)
        (depth == 1 ? outer : depth == 2 ? inner : word) = string_in(parsed);
      if (depth < 2 || outer != "model" || !is_listed(inner, "vocab merges")) return true;
      if (event == events::value && inner == "vocab" && depth == 3) {
        token_at(tokens, parsed) = {word, 0, token_kind::normal};
      } else if (event == events::value && inner == "merges" && depth == 3) {
        add_merge(string_in(parsed), string_in(parsed).find(' '));
      } else if (event == events::value && inner == "merges" && depth == 4) {
        if (has_half) add_merge(text(word, " ", string_in(parsed)), word.size());
        word = string_in(parsed);
        has_half = !has_half;
      }
      return event != events::key || depth != 2; // Nothing under a key that is dropped is kept.
    };
    try {
      rest = document::parse(file.start(largest_document), take);
    } catch (const document::exception& problem) {
      fail_tokenizer("this is not valid JSON: " + json_fault(problem));
    }
  }

  /// Calls visit(first half, second half) for each merge, in order.
  template <class Visit>
  void for_each_merge(const Visit& visit) const {
    gguf::detail::cursor in(merges.data(), merges.data() + merges.size());
    for (const std::uint32_t length : first_halves) {
      const std::string_view both = in.string();
      visit(both.substr(0, length), both.substr(length + 1));
    }
  }

private:
  void add_merge(std::string_view both, std::size_t space) {
    if (space == std::string_view::npos)
      fail_tokenizer(text("the merge ", quote(both), " has no two halves"));
    append_value(merges, both);
    first_halves.push_back(std::uint32_t(space));
  }
};

} // namespace fewbits::safetensors::detail
