// The keys of a folder's tokenizer and of its chat templates.
#pragma once

#include "splitting.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <regex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail {

/// Its folder's, or in the Hugging Face cache its repository's. To llama.cpp, "phi-3" or "phi3"
/// within it means that special tokens take the spaces after them.
inline std::string name_of_model(const fs::path& folder, bool should_strip) {
  const fs::path whole = fs::weakly_canonical(fs::absolute(folder));
  std::string name = whole.filename().string();
  if (whole.parent_path().filename() == "snapshots" && is_in_download_cache(whole)) {
    name = whole.parent_path().parent_path().filename().string();
    name.erase(0, name.rfind("--") + 2);
  }
  const std::regex sign("(phi)-?3", std::regex::icase);
  if (!should_strip) return std::regex_replace(name, sign, "$1 3");
  return std::regex_search(name, sign) ? name : name + " (Phi-3)";
}

class tokenizer_writer {
public:
  tokenizer_writer(const contents& source, const decoder_config& config)
      : source_(source), config_(config), origin_{source.origin.path, {}, {}, {}}, folder_(origin_),
        settings_(read<document>("tokenizer_config.json", read_document)),
        specials_(read<document>("special_tokens_map.json", read_document)),
        json_(read<tokenizer_document>("tokenizer.json",
                                       [](auto& file) { return tokenizer_document(file); })) {}

  void add_to(gguf_keys& keys, std::vector<finding>& warnings) {
    const document& model = member(json_.rest, "model");
    is_byte_level_ = !json_.rest.is_null() && member(model, "byte_fallback") != true;
    if (!json_.rest.is_null()) require_plain_bpe(model);
    keys.set("tokenizer.ggml.model", is_byte_level_ ? "gpt2" : "llama");
    keys.set("tokenizer.ggml.pre", is_byte_level_ ? byte_level_splitting(json_.rest) : "default");
    if (is_byte_level_) {
      tokens_ = std::move(json_.tokens);
      keys.set_array("tokenizer.ggml.merges", value_type::string, json_.first_halves.size(),
                     json_.merges);
    } else {
      keys.set("tokenizer.ggml.add_space_prefix", read_pieces());
    }
    const std::size_t own = tokens_.size();
    take_added_tokens();
    add_special_ids(keys);
    add_tokens(keys, own, warnings);
    add_templates(keys);
  }

private:
  template <class Result, class Read>
  Result read(const std::string& name, const Read& parse) {
    if (!is_taken(source_.folder() / name)) return {};
    const auto file = folder_.open(name, "the model");
    return about_file(source_.folder() / name, [&] { return parse(*file); });
  }

  static void require_plain_bpe(const document& model) {
    if (!member(model, "type").is_null() && member(model, "type") != "BPE")
      fail_lost_setting("model.type", member(model, "type"));
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!string_in(member(model, key)).empty()) fail_lost_setting(key, member(model, key));
    }
  }

  /// Returns whether a space goes before a text. tokenizer.json knows that best.
  bool read_pieces() {
    using maybe_model = std::optional<sentencepiece_model>;
    auto pieces =
        read<maybe_model>("tokenizer.model", [](auto& file) { return maybe_model(file); });
    if (!pieces && json_.rest.is_null()) {
      fail("data-missing", "the folder has no tokenizer.json or tokenizer.model",
           "Put the model's tokenizer in it.");
    }
    if (!pieces) score_by_merges(json_);
    tokens_ = std::move(pieces ? pieces->tokens : json_.tokens);
    json_.tokens = std::vector<token>();
    const auto is_byte = [](const token& next) { return next.kind == token_kind::byte; };
    if (std::count_if(tokens_.begin(), tokens_.end(), is_byte) < 255)
      fail_lost_setting("byte_fallback", false);
    const document& told = member(settings_, "add_prefix_space");
    return !pieces || !json_.rest.is_null() ? adds_space(json_.rest)
           : told.is_boolean()              ? told == true
                                            : pieces->adds_space;
  }

  void take_added(const document& id, const document& entry) {
    const std::string_view spelling =
        string_in(entry.is_object() ? member(entry, "content") : entry);
    token& own = token_at(tokens_, id);
    if (own.spelling != spelling) own = {std::string(spelling), -1000};
    const bool is_special =
        member(entry, "special") == true || (!entry.is_object() && own.kind == token_kind::control);
    if (own.kind != token_kind::unknown)
      own.kind = is_special ? token_kind::control : token_kind::added;
    if (member(entry, "lstrip") == true || member(entry, "rstrip") == true)
      stripping_.emplace(spelling);
  }

  /// From the oldest kind of file to the newest, which has the last word.
  void take_added_tokens() {
    const auto oldest = read<document>("added_tokens.json", read_document);
    for (const auto& [spelling, id] : oldest.items()) take_added(id, spelling);
    for (const document& entry : member(json_.rest, "added_tokens"))
      take_added(member(entry, "id"), entry);
    for (const auto& [digits, entry] : member(settings_, "added_tokens_decoder").items()) {
      const std::optional<std::uint64_t> id = parse_count(digits);
      take_added(id ? document(*id) : document(), entry);
    }
  }

  [[nodiscard]] std::optional<std::uint32_t> id_of(std::string_view spelling) const {
    for (std::size_t id = 0; id < std::min<std::size_t>(tokens_.size(), config_.vocabulary); ++id) {
      if (!spelling.empty() && tokens_[id].spelling == spelling) return std::uint32_t(id);
    }
    return std::nullopt;
  }

  /// The one that the tokenizer names, and then any that the model's configs number.
  std::vector<std::uint32_t> ids_of(const char* kind, const document& generation) const {
    std::vector<std::uint32_t> ids;
    const auto add = [&](std::optional<std::uint64_t> id) {
      if (id && *id < config_.vocabulary && std::count(ids.begin(), ids.end(), *id) == 0)
        ids.push_back(std::uint32_t(*id));
    };
    for (const document* file : {&settings_, &specials_}) {
      const document& named = member(*file, text(kind, "_token"));
      add(id_of(string_in(named.is_object() ? member(named, "content") : named)));
    }
    for (const document* file : {&source_.config, &config_.all, &generation}) {
      for (const document& id : member(*file, text(kind, "_token_id"))) {
        if (id.is_number_unsigned()) add(count_in(id));
      }
    }
    return ids;
  }

  /// The tokens that go before a text and after it, if tokenizer.json has a template for that.
  [[nodiscard]] std::optional<std::array<std::optional<std::uint32_t>, 2>>
  ends_in_template() const {
    for (const document& step : steps_of(member(json_.rest, "post_processor"))) {
      if (member(step, "type") == "ByteLevel") continue;
      if (member(step, "type") != "TemplateProcessing") fail_lost_setting("post_processor", step);
      std::array<std::optional<std::uint32_t>, 2> ends;
      std::size_t side = 0;
      for (const document& item : member(step, "single")) {
        if (item.contains("Sequence")) {
          side = 1;
          continue;
        }
        if (ends[side]) fail_lost_setting("post_processor", step);
        ends[side] = id_of(string_in(member(member(item, "SpecialToken"), "id")));
        if (!ends[side]) fail_lost_setting("post_processor", step);
      }
      return ends;
    }
    return std::nullopt;
  }

  void add_special_ids(gguf_keys& keys) {
    const auto generation = read<document>("generation_config.json", read_document);
    std::vector<std::uint32_t> starts = ids_of("bos", generation),
                               stops = ids_of("eos", generation);
    const auto ends = ends_in_template();
    const auto put_first = [](std::vector<std::uint32_t>& ids, std::optional<std::uint32_t> id) {
      if (id)
        ids.erase(std::remove(ids.begin(), ids.end(), *id), ids.end()),
            ids.insert(ids.begin(), *id);
      return id.has_value();
    };
    const document& told = member(settings_, "add_bos_token");
    const bool is_usual = json_.rest.is_null() && !config_.is("phi3");
    keys.set("tokenizer.ggml.add_bos_token",
             ends ? put_first(starts, ends->front())
                  : !starts.empty() && (told.is_boolean() ? told == true : is_usual));
    keys.set("tokenizer.ggml.add_eos_token",
             ends ? put_first(stops, ends->back())
                  : !stops.empty() && member(settings_, "add_eos_token") == true);
    const auto set = [&keys](const char* name, const std::vector<std::uint32_t>& ids,
                             std::size_t which = 0) {
      if (which < ids.size()) keys.set(text("tokenizer.ggml.", name, "_token_id"), ids[which]);
    };
    set("bos", starts);
    set("eos", stops);
    set("eot", stops, 1); // llama.cpp stops at these two as well.
    set("eom", stops, 2);
    set("unknown", ids_of("unk", generation));
    set("padding", ids_of("pad", generation));
  }

  /// The first `own` are not added ones. There must be a token for each row of the embedding.
  void add_tokens(gguf_keys& keys, std::size_t own, std::vector<finding>& warnings) {
    if (own > config_.vocabulary || config_.vocabulary > most_tokens) {
      fail("tokenizer",
           text("the tokenizer has ", own, " tokens, and the model ", config_.vocabulary),
           "Check that they are of one model.");
    }
    if (tokens_.size() > config_.vocabulary) {
      warnings.push_back(
          {severity::warning, "tokenizer",
           text("the model has no rows for the added tokens from ",
                quote(tokens_[config_.vocabulary].spelling), " on, so they are omitted"),
           "They are plain text to the GGUF file."});
    }
    tokens_.resize(config_.vocabulary);
    add_name(keys, warnings);
    std::string spellings, kinds, scores;
    std::vector<std::string_view> sorted;
    for (std::size_t id = 0; id < tokens_.size(); ++id) {
      token& next = tokens_[id];
      if (next.kind == token_kind::none) next = {text("[PAD", id, "]"), -1000, token_kind::unused};
      // llama.cpp looks for an added token before it marks the spaces.
      for (std::size_t at = 0; !is_byte_level_ && next.kind == token_kind::added &&
                               (at = next.spelling.find(space_mark)) != std::string::npos;) {
        next.spelling.replace(at, space_mark.size(), " ");
      }
      append_value(spellings, next.spelling);
      append_value(kinds, std::int32_t(next.kind));
      append_value(scores, next.score);
      sorted.push_back(next.spelling);
    }
    std::sort(sorted.begin(), sorted.end());
    if (const auto twice = std::adjacent_find(sorted.begin(), sorted.end());
        twice != sorted.end()) {
      fail_tokenizer(text("the token ", quote(*twice), " has two ids, which llama.cpp refuses"));
    }
    keys.set_array("tokenizer.ggml.tokens", value_type::string, tokens_.size(), spellings);
    keys.set_array("tokenizer.ggml.token_type", value_type::int32, tokens_.size(), kinds);
    if (!is_byte_level_)
      keys.set_array("tokenizer.ggml.scores", value_type::float32, tokens_.size(), scores);
  }

  /// GGUF has no key for the tokens that take the spaces beside them. llama.cpp goes by the name.
  void add_name(gguf_keys& keys, std::vector<finding>& warnings) const {
    const bool will_strip = !stripping_.empty() && config_.is("phi3") && id_of("<s>") &&
                            id_of("</s>") && id_of("<unk>") && id_of("<|endoftext|>");
    keys.set("general.name", name_of_model(source_.folder(), will_strip));
    if (stripping_.empty() || will_strip) return;
    warnings.push_back(
        {severity::warning, "tokenizer",
         text("llama.cpp will keep the spaces that lstrip or rstrip takes from beside ",
              first_and_more(*stripping_.begin(), stripping_.size())),
         "Put no spaces beside them in a prompt."});
  }

  void add_templates(gguf_keys& keys) {
    std::map<std::string, std::string> templates;
    const auto for_processors = read<document>("chat_template.json", read_document);
    for (const document* file : {&for_processors, &std::as_const(settings_)}) {
      const document& given = member(*file, "chat_template");
      if (given.is_string()) templates["default"] = string_in(given);
      for (std::size_t at = 0; given.is_array() && at < given.size(); ++at) {
        templates[std::string(string_in(member(given[at], "name")))] =
            string_in(member(given[at], "template"));
      }
    }
    const auto take_file = [&](const std::string& name, const std::string& file) {
      const auto words =
          read<std::string>(file, [](auto& found) { return found.start(largest_document); });
      // Python reads text with any ends of lines as having newlines.
      if (!words.empty()) templates[name] = with_newlines(words);
    };
    take_file("default", "chat_template.jinja");
    for (const fs::path& path :
         paths_named(source_.folder() / "additional_chat_templates", "*.jinja")) {
      take_file(path.stem().string(), "additional_chat_templates/" + path.filename().string());
    }
    std::vector<std::string> names;
    for (const auto& [name, words] : templates) {
      keys.set(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name,
               words);
      if (name != "default") names.push_back(name);
    }
    if (!names.empty()) keys.set_all("tokenizer.chat_templates", names);
  }

  static std::string with_newlines(std::string words) {
    for (std::size_t at = 0; (at = words.find("\r\n", at)) != std::string::npos;)
      words.erase(at, 1);
    return starts_with(words, "\xef\xbb\xbf") ? words.substr(3) : words;
  }

  const contents& source_;
  const decoder_config& config_;
  model_origin origin_;
  data_folder folder_;
  document settings_, specials_;
  tokenizer_document json_;
  bool is_byte_level_ = false;
  std::vector<token> tokens_;
  std::set<std::string> stripping_;
};

} // namespace fewbits::safetensors::detail
