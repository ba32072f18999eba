// Reads and writes recipes.
#include "../files/side_file.hpp"
#include "../support/globs.hpp"
#include "../weights/schemes.hpp"

#include <fewbits/onnx/recipe.hpp>
#include <fewbits/scaled/scheme_text.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail::recipes {

constexpr const char* format = "fewbits-recipe";
constexpr std::uint64_t version = 2; // which brought integers
constexpr std::uint64_t largest_file = 100'000'000;

using name_list = std::vector<std::string> convert_options::*;
inline constexpr std::array<std::pair<const char*, name_list>, 5> lists{
    {{"convert_io", &convert_options::convert_io},
     {"keep_ops", &convert_options::keep_ops},
     {"keep", &convert_options::keep},
     {"keep_compute", &convert_options::keep_compute},
     {"narrow", &convert_options::narrow}}};

[[noreturn]] inline void refuse(const std::string& problem) {
  fail("recipe", problem, "Name a recipe that tuning has saved, in UTF-8, or mend this one.");
}

inline nlohmann::json parse(const std::filesystem::path& path) {
  const input_file file(path);
  if (file.size() > largest_file) refuse("a recipe has at most 100 MB");
  // The parser itself would keep the last of two members that have one key.
  std::set<std::string> keys;
  const auto require_new_key = [&keys](int depth, auto event, const nlohmann::json& parsed) {
    if (depth == 1 && event == nlohmann::json::parse_event_t::key &&
        !keys.insert(parsed.get<std::string>()).second) {
      fail("recipe", text("the recipe has the key ", quote(parsed.get<std::string>()), " twice"),
           "Give it once, with all its values.");
    }
    return true;
  };
  try {
    return nlohmann::json::parse(file.read(0, static_cast<std::size_t>(file.size())),
                                 require_new_key);
  } catch (const nlohmann::json::exception& problem) {
    refuse("this is not valid JSON: " + json_fault(problem));
  }
}

inline void require_known_version(const nlohmann::json& recipe) {
  if (!recipe.contains("format") || recipe["format"] != format) {
    refuse(text("this is not a recipe: its \"format\" is not \"", format, "\""));
  }
  if (!recipe.contains("version") || !recipe["version"].is_number_unsigned() ||
      recipe["version"] == 0) {
    refuse("the recipe's \"version\" must be a whole number from 1 up");
  }
  const auto found = recipe["version"].get<std::uint64_t>();
  if (found <= version) return;
  fail("recipe-version",
       text("the recipe has version ", found, ", and this fewbits reads up to version ", version),
       "Use a later fewbits, or tune the model again.");
}

inline std::vector<std::string> read_list(const std::string& key, const nlohmann::json& value) {
  const auto is_text = [](const nlohmann::json& entry) { return entry.is_string(); };
  if (!value.is_array() || !std::all_of(value.begin(), value.end(), is_text)) {
    refuse(quote(key) + " must be a list of strings");
  }
  auto entries = value.get<std::vector<std::string>>();
  // A glob understands \xNN itself, but an operator's type is no glob.
  if (key == "keep_ops") {
    std::transform(entries.begin(), entries.end(), entries.begin(), with_bytes_restored);
  }
  return entries;
}

inline type_rule read_rule(const std::string& entry) {
  const std::size_t sign = entry.rfind('=');
  const std::optional<scheme> to =
      sign != std::string::npos ? scheme::parse(entry.substr(sign + 1)) : std::nullopt;
  if (!to) refuse(text("the rule ", quote(entry), " is not GLOB=TYPE"));
  return {entry.substr(0, sign), *to};
}

inline void read_member(const std::string& key, const nlohmann::json& value, bool has_integers,
                        convert_options& options) {
  const auto require = [&key](bool holds, const char* kind) {
    if (!holds) refuse(text(quote(key), " must be ", kind));
  };
  const std::string word = value.is_string() ? value.get<std::string>() : "";
  const auto list = std::find_if(lists.begin(), lists.end(),
                                 [&key](const auto& next) { return key == next.first; });
  if (list != lists.end()) {
    options.*list->second = read_list(key, value);
  } else if (key == "to") {
    options.to = scheme::parse(word).value_or(dtype::float32);
    options.compute = can_compute_in(options.to);
    require(options.compute || (has_integers && options.to.is_integer),
            has_integers ? "float16, bfloat16, int8 or int4" : "float16 or bfloat16 in version 1");
  } else if (key == "rules" && has_integers) {
    for (const std::string& entry : read_list(key, value))
      options.rules.push_back(read_rule(entry));
  } else if (key == "activations" && has_integers) {
    require(word == "dynamic", "\"dynamic\"");
    options.dynamic_activations = true;
  } else if (key == "freeze_inputs") {
    require(value.is_boolean(), "true or false");
    value.get_to(options.freeze_inputs);
  } else if (key == "min_elements") {
    require(value.is_number_unsigned(), "a whole number, with no point or quotation marks");
    value.get_to(options.min_elements);
  } else if (key == "saturation") {
    for (const auto& [name, policy] : saturation_names) {
      if (word == name) options.saturation = policy;
    }
    require(options.saturation.has_value(), "none, finite or keep_inf");
  } else if (key != "format" && key != "version") {
    refuse(text("a recipe", has_integers ? "" : " of version 1", " has no key ", quote(key)));
  }
}

} // namespace detail::recipes

void save_recipe(const tune_report& report, const std::filesystem::path& path,
                 const output_sources& sources) {
  using namespace detail;
  const convert_options& options = report.replay;
  // A recipe that version 1 can hold is written so, for the releases that read no other.
  nlohmann::ordered_json recipe{{"format", recipes::format},
                                {"version", options.to.is_integer ? recipes::version : 1},
                                {"to", to_string(options.to).c_str()},
                                {"freeze_inputs", options.freeze_inputs},
                                {"min_elements", options.min_elements}};
  for (const auto& [name, policy] : saturation_names) {
    if (options.saturation == policy) recipe["saturation"] = name;
  }
  for (const auto& [key, list] : recipes::lists) {
    nlohmann::ordered_json& entries = recipe[key] = nlohmann::ordered_json::array();
    for (const std::string& entry : options.*list) entries.push_back(with_bytes_spelt(entry));
  }
  if (options.dynamic_activations) recipe["activations"] = "dynamic";
  for (const type_rule& rule : options.rules) {
    recipe["rules"].push_back(text(with_bytes_spelt(rule.glob), "=", to_string(rule.to).c_str()));
  }
  write_side_file(place_for_side_file(file_kinds::recipe, path, sources),
                  payload_in_memory(recipe.dump(1) + "\n"));
}

convert_options read_recipe(const std::filesystem::path& path) {
  using namespace detail;
  return about_file(path, [&] {
    const nlohmann::json recipe = recipes::parse(path);
    recipes::require_known_version(recipe);
    if (!recipe.contains("to")) recipes::refuse("the recipe has no \"to\"");
    convert_options options;
    for (const auto& member : recipe.items()) {
      recipes::read_member(member.key(), member.value(), recipe["version"] != 1, options);
    }
    try {
      validate(options);
    } catch (const error& fault) {
      recipes::refuse(fault.findings().front().message);
    }
    return options;
  });
}

} // namespace fewbits::rewriter
