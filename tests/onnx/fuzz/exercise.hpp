// What the fuzzer does with each input, and the tests with each file of the corpus.
#pragma once

#include "../../../tools/models/onnx/check/graph_rules.hpp"
#include "../../../tools/models/onnx/opset/raise.hpp"
#include "../helpers.hpp"

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace fewbits::test {

/// The model's version number, which the rewriter ignores, chooses the options.
inline std::pair<rw::convert_options, rw::save_options> options_for(const rw::model& model) {
  auto choices = static_cast<std::uint64_t>(model.skeleton.model_version());
  const auto choose = [&choices](std::uint64_t count) {
    return std::exchange(choices, choices / count) % count;
  };
  rw::convert_options convert;
  convert.to = rw::target_types.at(choose(rw::target_types.size()));
  convert.scale = static_cast<rw::scaling>(choose(5));
  convert.block_size = 2 + choose(7);
  if (convert.to.bits == 8) {
    convert.form = static_cast<rw::weight_form>(choose(2));
  }
  if (choose(2) == 1) convert.saturation = static_cast<saturation>(choose(3));
  convert.freeze_inputs = choose(2) == 1;
  convert.min_elements = 1;
  if (rw::can_compute_in(convert.to) && choose(2) == 1) {
    convert.compute = true;
    convert.scale = rw::scaling::automatic;
  }
  rw::save_options save;
  save.layout = static_cast<rw::external_data>(choose(4));
  // The digits above the lowest five choose integer weights instead, one time in three.
  choices = static_cast<std::uint64_t>(model.skeleton.model_version()) / 100'000;
  if (choose(3) == 2) {
    convert = {};
    convert.to = choose(2) == 0 ? scheme::int8() : scheme::int4();
    convert.form = static_cast<rw::weight_form>(choose(2));
    convert.min_elements = 1;
    convert.dynamic_activations =
        convert.to.bits == 8 && convert.form == rw::weight_form::cast && choose(2) == 1;
  }
  return {convert, save};
}

inline rw::model tidied(rw::model model) {
  rw::editor edit(std::move(model));
  edit.prune(true);
  edit.raise_opset(rw::detail::newest_reviewed_opset);
  edit.infer_shapes();
  return edit.result();
}

/// Whether a model has a shape that cannot be, such as a Gemm of rank 3, which the inference of its
/// own opset overlooks and that of a newer one sees.
inline bool has_overlooked_shape_fault(const rw::model& model) {
  using namespace rw::detail;
  for (int opset = opset_of(model.skeleton, "") + 1; opset <= newest_reviewed_opset; ++opset) {
    rw::model raised = model;
    try {
      graph_index index(raised);
      infer_types(index);
      if (must_inline_to_raise(index, opset)) inline_and_infer(index);
      raise_opset(index, opset);
      index.commit();
      require_valid_result(raised);
    } catch (const rw::error& failure) {
      if (failure.findings().front().code == "shape-mismatch") return true;
    }
  }
  return false;
}

/// Checks, inspects, edits, converts and saves whatever is in `bytes`. Returns why the model was
/// refused, if it was. Throws if a rewrite turns a valid model into one that is not, whether that
/// is noticed before it is written or after.
inline std::optional<rw::finding> exercise(const std::string& bytes, const scratch_folder& folder) {
  const fs::path input = folder.write("in.onnx", bytes);
  if (!fs::exists(folder.path / "w.bin")) {
    static_cast<void>(folder.write("w.bin", weight("w", 64, 64).raw_data()));
  }
  const scratch_folder output;
  bool was_valid = false;
  try {
    rw::model model = rw::load(input);
    auto [convert, save] = options_for(model);
    rw::check(model, {static_cast<rw::runtime>(bytes.size() % 4)});
    was_valid = !rw::has_errors(rw::check(model));
    rw::inspect(model);
    if (model.skeleton.model_version() % 7 == 0) model = tidied(std::move(model));
    rw::convert(model, convert);
    rw::save(std::move(model), output.path / "out.onnx", save);
  } catch (const rw::error& failure) {
    if (output.file_count() != 0) throw std::logic_error("a refused model left a file behind");
    if (was_valid && dynamic_cast<const rw::detail::invalid_result*>(&failure) != nullptr &&
        !has_overlooked_shape_fault(rw::load(input))) {
      throw;
    }
    return failure.findings().front();
  }
  rw::model written = rw::load(output.path / "out.onnx");
  rw::detail::require_valid_result(written);
  return std::nullopt;
}

} // namespace fewbits::test
