// What an exported header says, at its ends and for each tensor.
#pragma once

#include "../files/transaction.hpp"
#include "named_weight.hpp"
#include "schemes.hpp"
#include "source_text.hpp"

#include <cstddef>
#include <string>
#include <utility>

namespace fewbits::rewriter::detail {

/// A tensor on its way into a header. With two axes or more it is a matrix, with a row for each
/// index along the first.
struct exported {
  const named_weight* source;
  integers shape;
  std::size_t rows = 0, columns = 0;
  scheme held{};
  bool is_transposed = false;
  weight_report report{};
  std::string elements{}, scales{};
  float tensor_scale = 1;

  [[nodiscard]] bool has_view() const { return shape.size() >= 2; }

  void set_format(const scheme& chosen) {
    held = chosen;
    const matrix_view shape(held, rows, columns, nullptr);
    report.bytes_after = shape.element_bytes() + shape.scale_bytes();
  }

  /// Doubles become floats, since linalg takes none.
  void keep_type() {
    const dtype own = source->values.type;
    set_format(scheme::plain(own == dtype::float64 ? dtype::float32 : own));
  }
};

inline std::string type_in_source(dtype type) {
  return type == dtype::float32 ? "float" : text("::fewbits::", name_of(type));
}

/// The definition of a view of the arrays `elements` and `scales`.
inline std::string view_in_source(const exported& plan, const std::string& symbol,
                                  const std::string& element_type, const std::string& elements,
                                  const std::string& scales) {
  const scheme& held = plan.held;
  std::string view = held.bits == 4 ? text(held.name, "_matrix") : "scaled_matrix";
  if (!held.has_scales()) view = "matrix";
  if (held.bits != 4 && held.is_microscaled()) view = "mx_matrix";
  // If it has to deduce the type, GCC 12 puts the first such view in RAM.
  if (held.bits != 4) view += text("<", element_type, ">");
  std::string arguments =
      text(elements, held.has_scales() ? ", " + scales : "", ", ", plan.rows, ", ", plan.columns);
  if (held.scales == scale_format::float32)
    arguments += text(", ", held.block == scheme::whole ? 0 : held.block);
  if (held.scales == scale_format::nvfp4) arguments += formatted(", %aF", plan.tensor_scale);
  return text("inline constexpr ::fewbits::linalg::", view, " ", symbol, "{\n    ", arguments,
              "};\n");
}

/// Adds one tensor's part of the header, and takes its bytes.
inline void append_source(transaction& file, exported& plan, const std::string& symbol) {
  const auto append = [&file](const auto&... parts) {
    file.append(transaction::head, payload_in_memory(text(parts...)));
  };
  const auto append_array = [&](const std::string& type, std::size_t width, const char* part,
                                std::string& bytes) {
    const char* const code = width == 1 ? "unsigned char" : width == 2 ? "char16_t" : "char32_t";
    append("inline constexpr array<", type, ", ", code, ", ", bytes.size() / width, "> ", symbol,
           "_", part, "{\n");
    file.append(transaction::head, literal_payload(std::move(bytes), width));
    append("};\n");
    return text("storage::", symbol, "_", part, ".values");
  };
  const scheme& held = plan.held;
  std::string element = held.is_integer ? "::std::int8_t" : type_in_source(held.element);
  if (held.bits == 4) element = "::std::uint8_t";
  const dtype scale = held.scale_type();

  append("\nnamespace storage {\n");
  const std::string elements =
      append_array(element, held.element_bytes(1), "elements", plan.elements);
  const std::string scales =
      held.has_scales() ? append_array(type_in_source(scale), size_of(scale), "scales", plan.scales)
                        : "";
  append("} // namespace storage\n/// ", quote_for_comment(plan.source->name),
         plan.is_transposed ? ", transposed to " : ", ", list_text(plan.shape), ": ",
         describe(held), ".\n",
         plan.has_view() ? view_in_source(plan, symbol, element, elements, scales)
                         : text("inline constexpr auto& ", symbol, " = ", elements, ";\n"));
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
