// The tensors that go into a model and come out of it, and fitting them to what it expects.
#pragma once

#include "../graph/ports.hpp"

#include <fewbits/onnx/session.hpp>
#include <fewbits/onnx/tensors.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

/// Calls `visit` with a zero of the C++ type behind an integer type or bool, if `code` is one.
template <class Visit>
void with_integer_type(int code, const Visit& visit) {
  using proto = onnx::TensorProto;
  switch (code) {
  case proto::BOOL:
  case proto::UINT8: return visit(std::uint8_t{});
  case proto::UINT16: return visit(std::uint16_t{});
  case proto::UINT32: return visit(std::uint32_t{});
  case proto::UINT64: return visit(std::uint64_t{});
  case proto::INT8: return visit(std::int8_t{});
  case proto::INT16: return visit(std::int16_t{});
  case proto::INT32: return visit(std::int32_t{});
  case proto::INT64: return visit(std::int64_t{});
  default: return;
  }
}

/// Bool is the type of the integers 0 and 1.
inline bool is_integer_type(int code) {
  bool is_integer = false;
  with_integer_type(code, [&is_integer](auto) { is_integer = true; });
  return is_integer;
}

/// Whether `read_doubles` and `tensor_of_doubles` take this type.
inline bool is_numeric_type(int code) { return element(code).number || is_integer_type(code); }

/// Moves a tensor's numbers from a typed field to raw_data. Fails if they disagree with its shape,
/// or are external.
inline void move_to_raw_data(onnx::TensorProto& tensor) {
  require_whole_tensor(tensor);
  if (tensor.has_raw_data() || tensor.data_type() == onnx::TensorProto::STRING) return;
  std::string bytes = resident_bytes(tensor);
  clear_values(tensor);
  tensor.set_raw_data(std::move(bytes));
}

/// Some of the values in the raw_data of a numeric tensor.
inline void read_doubles(const onnx::TensorProto& tensor, std::size_t first, std::size_t count,
                         double* target) {
  const element_type& type = element(tensor.data_type());
  const char* const source = tensor.raw_data().data() + first * (type.bits / 8);
  if (type.number) fewbits::convert(source, *type.number, target, dtype::float64, count);
  with_integer_type(tensor.data_type(), [&](auto number) {
    for (std::size_t at = 0; at < count; ++at) {
      std::memcpy(&number, source + at * sizeof number, sizeof number);
      target[at] = static_cast<double>(number);
    }
  });
}

/// A numeric tensor. For an integer type, the values must be in its range.
inline onnx::TensorProto tensor_of_doubles(int type, const integers& dims,
                                           const std::vector<double>& values) {
  onnx::TensorProto tensor = empty_tensor(type, dims);
  std::string& bytes = *tensor.mutable_raw_data();
  bytes.resize(static_cast<std::size_t>(byte_count(tensor)));
  if (const auto format = element(type).number) {
    fewbits::convert(values.data(), dtype::float64, bytes.data(), *format, values.size());
  }
  with_integer_type(type, [&](auto number) {
    for (std::size_t at = 0; at < values.size(); ++at) {
      number = static_cast<decltype(number)>(values[at]);
      std::memcpy(&bytes[at * sizeof number], &number, sizeof number);
    }
  });
  return tensor;
}

/// Changes one floating-point type to another, or one integer type or bool to another that holds
/// every value. Returns whether the tensor now has the type.
inline bool change_type(onnx::TensorProto& tensor, int type) {
  if (tensor.data_type() == type) return true;
  const bool are_integers = is_integer_type(tensor.data_type()) && is_integer_type(type);
  if (!are_integers && !(element(tensor.data_type()).number && element(type).number)) return false;
  std::vector<double> values(static_cast<std::size_t>(element_count(tensor)));
  read_doubles(tensor, 0, values.size(), values.data());
  bool fits = true;
  with_integer_type(type, [&](auto number) {
    using range = std::numeric_limits<decltype(number)>;
    constexpr double exact = 0x1p53 - 1; // beyond it, a double may have rounded the value
    const double least = std::max(static_cast<double>(range::min()), -exact);
    const double most =
        type == onnx::TensorProto::BOOL ? 1 : std::min(static_cast<double>(range::max()), exact);
    fits = std::all_of(values.begin(), values.end(),
                       [=](double value) { return value >= least && value <= most; });
  });
  if (!fits) return false;
  const integers dims(tensor.dims().begin(), tensor.dims().end());
  tensor.set_raw_data(std::move(*tensor_of_doubles(type, dims, values).mutable_raw_data()));
  tensor.set_data_type(type);
  return true;
}

/// Whether an array has no name, or the one that numpy.savez then gives it.
inline bool is_nameless(const std::string& array) { return array.empty() || array == "arr_0"; }

/// Whether every sample must have this input.
inline bool is_needed(const model_input& input) {
  return !input.has_default && !input.info.type().has_optional_type();
}

/// The inputs that a model expects, and the checks of a sample against them.
class model_interface {
public:
  explicit model_interface(const onnx::ModelProto& proto) : inputs_(inputs_of(proto)) {}

  [[nodiscard]] const std::vector<model_input>& inputs() const { return inputs_; }

  [[nodiscard]] const model_input* find(const std::string& name) const {
    const auto found = std::find_if(inputs_.begin(), inputs_.end(),
                                    [&](const auto& input) { return input.info.name() == name; });
    return found != inputs_.end() ? &*found : nullptr;
  }

  [[nodiscard]] std::vector<const model_input*> needed() const {
    std::vector<const model_input*> found;
    for (const model_input& input : inputs_) {
      if (is_needed(input)) found.push_back(&input);
    }
    return found;
  }

  /// The input that an array is for, or null. A nameless one is for the only input that is needed.
  [[nodiscard]] const model_input* input_for(const std::string& array) const {
    if (const model_input* named = find(array)) return named;
    if (!is_nameless(array)) return nullptr;
    const std::vector<const model_input*> choices = needed();
    return choices.size() == 1 ? choices.front() : nullptr;
  }

  /// Fails, and lists the first few inputs that the model expects, and the one `at_fault`.
  [[noreturn]] void refuse(const char* code, std::string problem,
                           const model_input* at_fault = nullptr) const {
    constexpr std::size_t most_listed = 8;
    std::string expected;
    std::size_t count = 0;
    for (const model_input& input : inputs_) {
      if (input.has_default || (&input != at_fault && ++count > most_listed)) continue;
      const port_summary port = summarize(input.info);
      expected += text(expected.empty() ? "" : "; ", quote(port.name), " as ", port.type,
                       port.shape ? " " : "", describe_shape(port));
    }
    if (count > most_listed) expected += text("; and ", count - most_listed, " more");
    fail(code, std::move(problem),
         text("The model expects ", expected.empty() ? "no inputs" : expected, "."));
  }

  /// The sample with the model's types, and its values in raw_data. Throws if it does not fit.
  [[nodiscard]] tensor_list fit(tensor_list sample) const {
    for (onnx::TensorProto& tensor : sample) fit(tensor);
    for (const model_input& input : inputs_) {
      const std::string& name = input.info.name();
      const auto given = std::count_if(sample.begin(), sample.end(),
                                       [&](const auto& tensor) { return tensor.name() == name; });
      if (given == 0 && is_needed(input)) {
        refuse("input-name", text("input ", quote(name), " is missing"), &input);
      }
      if (given > 1 && !is_sequence(input.info.type())) {
        refuse("input-name", text("input ", quote(name), " is given ", given, " times"), &input);
      }
    }
    return sample;
  }

private:
  void fit(onnx::TensorProto& tensor) const {
    const model_input* input = input_for(tensor.name());
    if (input == nullptr) refuse("input-name", "the model has no input " + quote(tensor.name()));
    tensor.set_name(input->info.name());
    move_to_raw_data(tensor);
    const int type = element_in(input->info.type());
    if (!change_type(tensor, type)) {
      const bool is_range = is_integer_type(type) && is_integer_type(tensor.data_type());
      refuse("input-type",
             text("input ", quote(tensor.name()), " is given as ", element(tensor.data_type()).name,
                  is_range ? ", with values that its own type does not hold" : ""),
             input);
    }
    require_shape(*input, tensor);
  }

  void require_shape(const model_input& input, const onnx::TensorProto& tensor) const {
    const auto& type = tensors_of(input.info.type());
    const auto agrees = [](const auto& dim, std::int64_t size) {
      return !is_fixed(dim) || dim.dim_value() == size;
    };
    if (!type.has_shape() || std::equal(type.shape().dim().begin(), type.shape().dim().end(),
                                        tensor.dims().begin(), tensor.dims().end(), agrees)) {
      return;
    }
    refuse("input-shape",
           text("input ", quote(input.info.name()), " cannot have the shape ",
                list_text(tensor.dims())),
           &input);
  }

  std::vector<model_input> inputs_;
};

} // namespace fewbits::rewriter::detail
