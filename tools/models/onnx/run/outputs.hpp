// Runs a model for its outputs, and saves them.
#pragma once

#include "npz_writer.hpp"
#include "session.hpp"
#include "tally.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter {

namespace detail {

/// What the keys of each sample start with: nothing if there is one, the stem of its file if those
/// all differ, and else its position.
inline std::vector<std::string> key_prefixes(const std::vector<std::string>& names,
                                             std::size_t count) {
  if (count == 1) return {""};
  std::vector<std::string> stems, positions;
  stems.reserve(names.size());
  for (const std::string& name : names) stems.push_back(fs::path(name).stem().string() + "/");
  for (std::size_t at = 0; at < count; ++at) positions.push_back(text(at, "/"));
  const std::set<std::string> distinct(stems.begin(), stems.end());
  const bool are_usable =
      stems.size() == count && distinct.size() == count && distinct.count("/") == 0;
  return are_usable ? stems : positions;
}

/// One sample's entry in `run_report::keys`.
inline std::vector<std::string> keys_for(const tensor_list& outputs, const std::string& prefix,
                                         const std::set<std::string>& sequences) {
  std::map<std::string, std::size_t> seen;
  std::vector<std::string> keys;
  for (const onnx::TensorProto& tensor : outputs) {
    const std::size_t number = seen[tensor.name()]++;
    const bool is_numbered = number != 0 || sequences.count(tensor.name()) != 0;
    keys.push_back(text(prefix, tensor.name(), is_numbered ? text("/", number) : ""));
  }
  return keys;
}

inline bool is_all_finite(const onnx::TensorProto& tensor) {
  if (!element(tensor.data_type()).number) return true;
  const auto count = static_cast<std::size_t>(element_count(tensor));
  std::array<double, 1024> values{};
  for (std::size_t first = 0; first < count; first += values.size()) {
    const std::size_t size = std::min(values.size(), count - first);
    read_doubles(tensor, first, size, values.data());
    if (!std::all_of(values.data(), values.data() + size,
                     [](double x) { return std::isfinite(x); })) {
      return false;
    }
  }
  return true;
}

inline std::vector<finding> warn_of_not_finite(const run_report& report) {
  std::vector<std::string> keys;
  for (std::size_t sample = 0; sample < report.outputs.size(); ++sample) {
    for (std::size_t at = 0; at < report.outputs[sample].size(); ++at) {
      if (!is_all_finite(report.outputs[sample][at])) keys.push_back(report.keys[sample][at]);
    }
  }
  if (keys.empty()) return {};
  return {{severity::warning, "not-finite",
           text("infinity or NaN is among the values of ", first_and_more(keys[0], keys.size())),
           text("Comparing the model with its original, with ", control::inside,
                ", names the node where they begin.")}};
}

} // namespace detail

run_report run(model subject, const std::vector<tensor_list>& samples, const run_options& options) {
  using namespace detail;
  if (samples.empty()) fail("usage", "there is no sample to run on", "Give at least one.");
  std::set<std::string> wanted, sequences;
  for (const difference& output : choose_outputs(subject, options.outputs)) {
    if (output.is_judged) wanted.insert(output.name);
  }
  for (const auto& output : subject.skeleton.graph().output()) {
    if (is_sequence(output.type()) || output.type().has_map_type()) sequences.insert(output.name());
  }
  session_options how = options.session;
  how.noise_seed = how.noise_seed.value_or(0);
  const session loaded(std::move(subject), how);

  run_report report;
  report.runtime_version = loaded.runtime_version();
  report.rounds_truly = loaded.rounds_truly();
  const std::vector<std::string> prefixes = key_prefixes(options.sample_names, samples.size());
  for (std::size_t at = 0; at < samples.size(); ++at) {
    tensor_list& outputs = report.outputs.emplace_back();
    for (onnx::TensorProto& tensor : loaded.run(samples[at])) {
      if (wanted.count(tensor.name()) == 0) continue;
      if (element(tensor.data_type()).bits < 32) change_type(tensor, onnx::TensorProto::FLOAT);
      outputs.push_back(std::move(tensor));
    }
    report.keys.push_back(keys_for(outputs, prefixes[at], sequences));
  }
  report.warnings = warn_of_not_finite(report);
  return report;
}

void save(const run_report& report, const std::filesystem::path& path,
          const output_sources& sources) {
  using namespace detail;
  const file_place place = place_for_side_file(file_kinds::outputs, path, sources);
  about_file(path, [&] {
    npz_writer archive;
    for (std::size_t sample = 0; sample < report.outputs.size(); ++sample) {
      for (std::size_t at = 0; at < report.outputs[sample].size(); ++at) {
        archive.add(report.keys.at(sample).at(at), report.outputs[sample][at]);
      }
    }
    archive.commit(place);
  });
}

void save_outputs(tensor_list outputs, const std::filesystem::path& path) {
  run_report report;
  report.keys.push_back(detail::keys_for(outputs, "", {}));
  for (onnx::TensorProto& tensor : outputs) {
    const auto& type = detail::element(tensor.data_type());
    if (type.number && type.bits < 32) convert_tensor(tensor, dtype::float32);
  }
  report.outputs.push_back(std::move(outputs));
  save(report, path);
}

} // namespace fewbits::rewriter
