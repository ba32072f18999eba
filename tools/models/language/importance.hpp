// llama.cpp's importance matrices, which have the mean square of each matrix's inputs.
#pragma once

#include "../gguf/families.hpp"
#include "../safetensors/jobs.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fewbits::safetensors::detail::language {

class importance_matrix {
public:
  /// It reads the GGUF form and the older one. A count would scale all of a matrix's values alike,
  /// which changes no choice, so only the sums are read.
  explicit importance_matrix(const fs::path& path) : path_(path) {
    about_file(path, [&] {
      const input_file file(path);
      refuse_lfs_pointer(file);
      is_gguf(file) ? read_gguf_form(path) : read_older_form(file);
      if (sums_.empty()) refuse("it has no entries");
      for (const auto& [name, values] : sums_) {
        if (std::all_of(values.begin(), values.end(),
                        [](float x) { return std::isfinite(x) && x >= 0; }))
          continue;
        refuse(text("the entry ", quote(name), " has values that are negative, infinite or NaN"));
      }
    });
  }

  /// Gives the jobs their metrics. Throws if it is for another model.
  void apply_to(std::vector<planned_job>& jobs, finding_list& warnings) const {
    crew team("calibrating", {1});
    std::set<std::string> used{"output.weight"}; // A tied head has no tensor.
    for (planned_job& job : jobs) {
      const auto found = sums_.find(gguf_name_of(job.name));
      if (found == sums_.end()) continue;
      used.insert(found->first);
      const integers& shape = job.of->shape;
      const std::vector<float>& sums = found->second;
      const std::size_t columns = shape.empty() ? 1 : std::size_t(shape.back());
      const std::size_t experts =
          shape.size() == 3 && sums.size() != columns ? std::size_t(shape[0]) : 1;
      if (sums.size() != columns * experts) {
        fail("imatrix",
             text("the entry ", quote(found->first), " has ", sums.size(),
                  " values, and that tensor is ", list_text(shape)),
             advice, path_.string());
      }
      if (!job.quantises()) continue;
      for (const float* first = sums.data(); first != sums.data() + sums.size(); first += columns) {
        job.inputs.push_back(
            input_statistics({first, first + columns}).metric(group_size(job.target.held()), team));
      }
      const auto missed = std::size_t(std::count(job.inputs.begin(), job.inputs.end(), nullptr));
      if (missed == experts) job.inputs.clear();
      if (missed == 0 || missed == experts) continue;
      warnings.warn("not-calibrated", job.name,
                    text("no sample reached ", missed, " of its ", experts,
                         " experts, which get the usual search"),
                    "Make the importance matrix from more text, or more varied text.");
    }
    const auto is_used = [&used](const auto& entry) { return used.count(entry.first) != 0; };
    const auto has_inputs = [](const planned_job& job) { return !job.inputs.empty(); };
    if (std::none_of(jobs.begin(), jobs.end(), has_inputs)) {
      fail("imatrix",
           text("none of its entries, such as ", quote(sums_.begin()->first),
                ", is for a tensor that is being quantised"),
           advice, path_.string());
    }
    for (const auto& entry : sums_) {
      if (!is_used(entry))
        warnings.warn("unused-array", entry.first, "in the importance matrix, and not in the model",
                      advice);
    }
  }

private:
  static constexpr const char* advice = "Give the file that llama-imatrix wrote for this model.";

  [[noreturn]] static void refuse(const std::string& fault) { fail("imatrix", fault, advice); }

  /// A folder's layers go by the names that the known families have for them.
  static std::string gguf_name_of(std::string_view name) {
    if (name == "lm_head.weight") return "output.weight";
    std::string found(name);
    for (const std::string_view start :
         {"model.layers.", "model.language_model.layers.", "language_model.model.layers."}) {
      if (!starts_with(name, start)) continue;
      const std::string_view rest = name.substr(start.size()),
                             number = rest.substr(0, leading_digits(rest));
      for (const family& kind : families) {
        for_each_layer_name(kind, [&](const std::string& own, const std::string& theirs) {
          if (rest == text(number, ".", own, ".weight"))
            found = text("blk.", number, ".", theirs, ".weight");
        });
      }
    }
    return found;
  }

  void read_gguf_form(const fs::path& path) {
    const contents read = read_gguf(path);
    for (const tensor& next : read.tensors) {
      constexpr std::string_view ending = ".in_sum2";
      if (!ends_with(next.name, ending) || !next.format) continue;
      sums_[std::string(without(next.name, ending))] = floats_in(values_of(next));
    }
  }

  void read_older_form(const input_file& file) {
    const char* const bytes = file.size() != 0 ? file.mapped() : "";
    gguf::detail::cursor in(bytes, bytes + file.size());
    for (std::uint64_t left = in.number(4); left != 0 && !in.is_short(); --left) {
      const std::string name(in.take(in.number(4)));
      in.take(4); // The number of calls.
      sums_[name] = values_from<float>(std::string(in.take(4 * in.number(4))));
    }
    if (in.is_short()) refuse("this is no importance matrix, or it is cut short");
  }

  fs::path path_;
  std::map<std::string, std::vector<float>> sums_;
};

} // namespace fewbits::safetensors::detail::language
