// What an exported header says, at its ends and for each tensor.
#pragma once

#include "../../files/transaction.hpp"
#include "choices.hpp"
#include "source_text.hpp"

#include <cstddef>
#include <string>
#include <utility>

namespace fewbits::rewriter::detail {

/// A tensor as the header has it. With two axes or more it is a matrix.
struct exported {
  const named_weight* source;
  extent size;
  scheme held{};
  matrix_bytes bytes{};
  float tensor_scale = 1, tensor_divisor = 1;
};

inline std::string type_in_source(dtype type) {
  return type == dtype::float32 ? "float" : text("::fewbits::", name_of(type));
}

inline std::string element_in_source(const scheme& held) {
  if (held.bits == 4 || held.has_blocks()) return "::std::uint8_t";
  return held.is_integer ? "::std::int8_t" : type_in_source(held.element);
}

/// The definition of a view. `arrays` names its elements, and any scales and zero points.
inline std::string view_in_source(const exported& matrix, const std::string& symbol,
                                  const std::string& arrays) {
  const scheme& held = matrix.held;
  const std::string shape = text(matrix.size.rows, ", ", matrix.size.columns);
  const auto literal = [](float value) { return formatted("%aF", value); };
  if (const char* const view = typed_view_for(held, matrix.size.columns)) {
    std::string last;
    if (held.scales == scale_format::float32) {
      last = text(", ", held.block == scheme::whole ? 0 : held.block);
    } else if (held.scales == scale_format::nvfp4) {
      last = ", " + literal(matrix.tensor_scale / matrix.tensor_divisor);
    }
    // If it has to deduce the type, GCC 12 puts the first such view in RAM.
    const std::string type = held.bits != 4 ? text("<", element_in_source(held), ">") : "";
    return text("inline constexpr ::fewbits::linalg::", view, type, " ", symbol, "{\n    ", arrays,
                ", ", shape, last, "};\n");
  }
  const std::string start = "inline constexpr ::fewbits::matrix_view " + symbol;
  const std::string arguments = text("{\n    *::fewbits::scheme::parse(\"", to_string(held).c_str(),
                                     "\"), ", shape, ",\n    ", arrays, "};\n");
  if (matrix.tensor_scale == 1 && matrix.tensor_divisor == 1) return start + arguments;
  return text(start, " = [] {\n  ::fewbits::matrix_view view_", arguments,
              "  view_.tensor_scale = ", literal(matrix.tensor_scale),
              ";\n  view_.tensor_divisor = ", literal(matrix.tensor_divisor),
              ";\n  return view_;\n}();\n");
}

inline std::string comment_on(const exported& tensor) {
  const named_weight& source = *tensor.source;
  const arrangement& order = source.order;
  const char* const change = order.is_row_major()      ? ""
                             : order.is_column_major() ? "transposed to "
                                                       : "rearranged to ";
  return text("/// ", quote_for_comment(source.name),
              source.is_repeat ? " as " + quote_for_comment(source.layer) + " reads it" : "", ", ",
              change, list_text(order.shape),
              order.shape.size() > 2 ? " in " + counted(tensor.size.rows, "row") : "", ": ",
              describe(tensor.held), ".\n");
}

template <class... Parts>
void append_text(transaction& file, const Parts&... parts) {
  file.append(transaction::head, payload_in_memory(text(parts...)));
}

/// Defines an array in the namespace `storage`, and returns the name of its values.
inline std::string append_array(transaction& file, const std::string& type, std::size_t width,
                                const std::string& name, std::string bytes) {
  const char* const code = width == 1 ? "unsigned char" : width == 2 ? "char16_t" : "char32_t";
  append_text(file, "inline constexpr array<", type, ", ", code, ", ", bytes.size() / width, "> ",
              name, "{\n");
  file.append(transaction::head, literal_payload(std::move(bytes), width));
  append_text(file, "};\n");
  return text("storage::", name, ".values");
}

/// Adds one tensor's part of the header, and takes its bytes.
inline void append_source(transaction& file, exported& tensor, const std::string& symbol) {
  std::string arrays;
  const auto add = [&](const std::string& type, std::size_t width, const char* part,
                       std::string& bytes) {
    if (bytes.empty()) return;
    arrays += arrays.empty() ? "" : ", ";
    arrays += append_array(file, type, width, text(symbol, "_", part), std::move(bytes));
  };
  const scheme& held = tensor.held;
  append_text(file, "\nnamespace storage {\n");
  add(element_in_source(held), held.has_blocks() ? 1 : held.element_bytes(1), "elements",
      tensor.bytes.elements);
  add(type_in_source(held.scale_type()), held.scale_bytes(1), "scales", tensor.bytes.scales);
  add(element_in_source(held), 1, "zero_points", tensor.bytes.zero_points);
  append_text(file, "} // namespace storage\n", comment_on(tensor),
              tensor.source->order.shape.size() >= 2
                  ? view_in_source(tensor, symbol, arrays)
                  : text("inline constexpr auto& ", symbol, " = ", arrays, ";\n"));
}

inline constexpr const char* header_start =
    R"(// A model's weights, written by fewbits. Each matrix has a row for each output.
#pragma once

#include <fewbits/fewbits.hpp>

#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"
#endif

namespace )";

inline constexpr const char* header_storage = R"( {

namespace storage {
/// Values that are spelt as a string of their codes, which compiles much faster than a list.
template <class Value, class Code, ::std::size_t Count>
union array {
  Code codes[Count + 1];
  Value values[Count];
};
} // namespace storage
)";

inline constexpr const char* header_end = R"(
} // namespace

#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
)";

} // namespace fewbits::rewriter::detail
