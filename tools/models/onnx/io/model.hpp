// The payloads of a model in hand, which were left where they are.
#pragma once

#include "../../files/origin.hpp"
#include "../../files/payload.hpp"
#include "tensors.hpp"

#include <fewbits/onnx/model.hpp>

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Tensors below this size stay in the skeleton, where shape inference can read them.
constexpr std::uint64_t smallest_payload_bytes = 1024;

inline void add_external_key(onnx::TensorProto& tensor, std::string key, std::string value) {
  auto& entry = *tensor.add_external_data();
  entry.set_key(std::move(key));
  entry.set_value(std::move(value));
}

struct held_payload : payload {
  int field; // of the TensorProto, where the file has the values
};

/// Owns a model's payloads. A tensor refers to one as external data at "#payload:N", so the
/// reference survives any copy that the onnx library makes. Its checker leaves locations that
/// start with '#' alone. No two payloads have one number, so a tensor from another model cannot be
/// taken for one of this.
class payload_store {
public:
  /// The payload that an external_data entry refers to, if it is such a reference.
  [[nodiscard]] const held_payload* find(const onnx::StringStringEntryProto& entry) const {
    const std::string_view location = entry.value();
    if (location.substr(0, prefix.size()) != prefix) return nullptr;
    const auto number = parse_count(location.substr(prefix.size()));
    const auto found = number ? payloads_.find(*number) : payloads_.end();
    return found != payloads_.end() ? &found->second : nullptr;
  }

  [[nodiscard]] const held_payload* find(const onnx::TensorProto& tensor) const {
    return tensor.external_data_size() == 1 ? find(tensor.external_data(0)) : nullptr;
  }

  /// False for external data that was never looked up, as in a ModelProto from the caller.
  [[nodiscard]] bool has_values(const onnx::TensorProto& tensor) const {
    return !is_external(tensor) || find(tensor) != nullptr;
  }

  /// A tensor's values, wherever they are. The result does not depend on the tensor living on.
  [[nodiscard]] payload values_of(const onnx::TensorProto& tensor) const {
    if (const payload* found = find(tensor)) return *found;
    if (is_external(tensor)) {
      fail("not-loaded", describe(tensor) + " has external data that is not loaded",
           "Open the model with fewbits::rewriter::load. A tensor of another model must come from "
           "the `tensor` call of that model's editor.");
    }
    return payload_in_memory(resident_bytes(tensor));
  }

  /// Whether a tensor's values are in int32_data, or were when it was loaded.
  [[nodiscard]] bool is_in_int32_data(const onnx::TensorProto& tensor) const {
    const held_payload* found = find(tensor);
    return found != nullptr ? found->field == onnx::TensorProto::kInt32DataFieldNumber
                            : tensor.int32_data_size() != 0;
  }

  /// Makes `values` a tensor's values. Small ones are produced now, and large ones when saved.
  void assign(onnx::TensorProto& tensor, payload values,
              int field = onnx::TensorProto::kRawDataFieldNumber) {
    if (values.size < smallest_payload_bytes) {
      std::string bytes = values.read_all();
      clear_values(tensor);
      tensor.set_raw_data(std::move(bytes));
      return;
    }
    clear_values(tensor);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    // Every number has 13 digits, so a skeleton's size does not depend on what was loaded before.
    static std::atomic<std::uint64_t> next_number{1'000'000'000'000};
    const std::uint64_t number = next_number++;
    add_external_key(tensor, "location", text(prefix, number));
    payloads_.emplace(number, held_payload{std::move(values), field});
  }

  /// Takes over the values that a large tensor holds itself, without copying raw_data.
  void adopt(onnx::TensorProto& tensor) {
    if (is_external(tensor) || resident_size(tensor) < smallest_payload_bytes) return;
    assign(tensor, payload_in_memory(tensor.has_raw_data() ? std::move(*tensor.mutable_raw_data())
                                                           : resident_bytes(tensor)));
  }

private:
  static constexpr std::string_view prefix = "#payload:";
  std::unordered_map<std::uint64_t, held_payload> payloads_;
};

/// Loads all of a model that can be loaded. A fault in the file as a whole is thrown; faults in
/// single tensors are added to `findings`, and those tensors are left without values.
model load_tolerantly(const fs::path& path, std::vector<finding>& findings);

} // namespace fewbits::rewriter::detail
