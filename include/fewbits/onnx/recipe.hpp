// A recipe: a small JSON file with which `convert` makes a tuned model again, and runs nothing.
//
//     rw::save_recipe(rw::tune(model, samples, options), "model.recipe.json");
//     rw::convert(original, rw::read_recipe("model.recipe.json"));
//
// This header needs nlohmann/json, so no front header includes it.
#pragma once

#include <fewbits/files/side_file.hpp>
#include <fewbits/onnx/interface/tune.hpp>
#include <fewbits/support/globs.hpp>
#include <fewbits/weights/names.hpp>

#include <nlohmann/json.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::rewriter {
namespace detail::recipes {

constexpr const char* format = "fewbits-recipe";
constexpr std::uint64_t version = 1;
constexpr const char* file_example = "recipe.json";
constexpr std::uint64_t largest_file = 100'000'000;

using name_list = std::vector<std::string> convert_options::*;
inline constexpr std::array<std::pair<const char*, name_list>, 5> lists{
    {{"convert_io", &convert_options::convert_io},
     {"keep_ops", &convert_options::keep_ops},
     {"keep", &convert_options::keep},
     {"keep_compute", &convert_options::keep_compute},
     {"narrow", &convert_options::narrow}}};

inline constexpr std::array<std::pair<const char*, saturation>, 3> policies{
    {{"none", saturation::none},
     {"finite", saturation::finite},
     {"keep_inf", saturation::keep_inf}}};

[[noreturn]] inline void refuse(const std::string& problem) {
  fail("recipe", problem, "Name a recipe that tuning has saved, in UTF-8, or mend this one.");
}

inline nlohmann::json parse(const std::filesystem::path& path) {
  const input_file file(path, false);
  if (file.size() > largest_file) refuse("a recipe has at most 100 MB");
  try {
    return nlohmann::json::parse(file.read(0, static_cast<std::size_t>(file.size())));
  } catch (const nlohmann::json::exception& problem) {
    const std::string_view cause = problem.what();
    refuse(text("this is not valid JSON: ", cause.substr(cause.find(' ') + 1, 200)));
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

/// Returns whether the key is one of a recipe's, and its value of the right kind.
inline bool read_member(const std::string& key, const nlohmann::json& value,
                        convert_options& options) {
  if (key == "to" && value.is_string()) {
    options.to = type_named(value.get<std::string>()).value_or(dtype::float32);
    return can_compute_in(options.to);
  }
  if (key == "freeze_inputs" && value.is_boolean())
    return value.get_to(options.freeze_inputs), true;
  if (key == "min_elements" && value.is_number_unsigned())
    return value.get_to(options.min_elements), true;
  for (const auto& [name, policy] : policies) {
    if (key == "saturation" && value == name) return options.saturation = policy, true;
  }
  for (const auto& [name, list] : lists) {
    if (key != name || !value.is_array()) continue;
    for (const nlohmann::json& entry : value) {
      if (!entry.is_string()) return false;
      // A glob understands \xNN itself, and an operator's type is no glob.
      const auto& words = entry.get_ref<const std::string&>();
      (options.*list)
          .push_back(list == &convert_options::keep_ops ? with_bytes_restored(words) : words);
    }
    return true;
  }
  return key == "format" || key == "version";
}

} // namespace detail::recipes

/// Writes `report.replay`, whole or not at all. The file is ASCII, whatever bytes the names have.
/// Throws `error` if it cannot, or if the path holds a file whose name does not end in .json.
inline void save_recipe(const tune_report& report, const std::filesystem::path& path) {
  using namespace detail;
  const convert_options& options = report.replay;
  nlohmann::ordered_json recipe{{"format", recipes::format},
                                {"version", recipes::version},
                                {"to", name_of(options.to)},
                                {"freeze_inputs", options.freeze_inputs},
                                {"min_elements", options.min_elements}};
  for (const auto& [name, policy] : recipes::policies) {
    if (options.saturation == policy) recipe["saturation"] = name;
  }
  for (const auto& [key, list] : recipes::lists) {
    nlohmann::ordered_json& entries = recipe[key] = nlohmann::ordered_json::array();
    for (const std::string& entry : options.*list) entries.push_back(with_bytes_spelt(entry));
  }
  require_side_file_path(path, recipes::file_example);
  write_side_file(path, payload_in_memory(recipe.dump(1) + "\n"));
}

/// The options with which `convert` follows a recipe. Throws `error` for a file that is no recipe,
/// has a key that its version lacks, or is of a later version.
inline convert_options read_recipe(const std::filesystem::path& path) {
  using namespace detail;
  return about_file(path, [&] {
    const nlohmann::json recipe = recipes::parse(path);
    recipes::require_known_version(recipe);
    if (!recipe.contains("to")) recipes::refuse("the recipe has no \"to\"");
    convert_options options;
    options.compute = true;
    for (const auto& member : recipe.items()) {
      if (recipes::read_member(member.key(), member.value(), options)) continue;
      recipes::refuse(
          text(quote(member.key()), " is no key of a recipe, or cannot have that value"));
    }
    return options;
  });
}

} // namespace fewbits::rewriter
