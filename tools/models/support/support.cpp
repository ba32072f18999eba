// The words that messages are made of.
#include <fewbits/models/controls.hpp>
#include <fewbits/models/globs.hpp>
#include <fewbits/models/wording.hpp>

#include <array>
#include <charconv>
#include <cstdio>
#include <system_error>

namespace fewbits::rewriter {

namespace {

constexpr const char* name_in_library(control which) {
  switch (which) {
  case control::compute: return "`compute`";
  case control::convert_io: return "`convert_io`";
  case control::freeze_inputs: return "`freeze_inputs`";
  case control::keep: return "`keep`";
  case control::keep_ops: return "`keep_ops`";
  case control::keep_compute: return "`keep_compute`";
  case control::narrow: return "`narrow`";
  case control::rules: return "`rules`";
  case control::zero_point: return "the zero points";
  case control::scale: return "`scale`";
  case control::blocks_of_32: return "a `block_size` of 32";
  case control::cast_form: return "the `cast` form";
  case control::dequantize_form: return "the `dequantize` form";
  case control::to: return "`to`";
  case control::layout: return "`layout`";
  case control::scale_rule: return "`rule`";
  case control::dynamic_activations: return "`dynamic_activations`";
  case control::saturation: return "`saturation`";
  case control::name_space: return "`name_space`";
  case control::calibrate: return "`calibrate`";
  case control::token_ids: return "`inputs`";
  case control::max_size: return "`max_bytes`";
  case control::imatrix: return "`imatrix`";
  case control::dry_run: return "`dry_run`";
  case control::split: return "`split_bytes`";
  case control::overwrite: return "`overwrite`";
  case control::single_data_file: return "the `single` layout of external data";
  case control::atol: return "atol";
  case control::outputs: return "`outputs`";
  case control::min_cosine: return "min_cosine";
  case control::max_rms: return "max_rms";
  case control::min_top1: return "min_top1";
  case control::max_kl: return "max_kl";
  case control::max_outside: return "max_outside";
  case control::inside: return "`inside`";
  case control::real_inputs: return "`read_sample`";
  case control::input_shapes: return "other `shapes`";
  case control::runtime_library: return "the `library` option";
  case control::inspect: return "`inspect`";
  case control::run: return "`run`";
  case control::check_for_onnxruntime: return "`check` with the target `onnxruntime`";
  case control::infer_shapes: return "The editor's `infer_shapes`";
  case control::raise_to_opset_13: return "The editor's `raise_opset(13)`";
  case control::set_dimension: return "the editor's `set_dimension`";
  }
  return "";
}

const char* (*front_end_name)(control) = nullptr;

} // namespace

void set_control_names(const char* (*name_for)(control)) { front_end_name = name_for; }

const char* name_control(control which) {
  const char* const name = front_end_name != nullptr ? front_end_name(which) : nullptr;
  return name != nullptr ? name : name_in_library(which);
}

std::string with_bytes_spelt(std::string_view raw) {
  std::string spelt;
  bool is_escaped = false;
  for (const char c : raw) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= ' ' && byte < 0x7f) {
      spelt += c;
    } else {
      spelt += is_escaped ? "x" : "\\x";
      wording::append_hex(spelt, byte);
    }
    is_escaped = c == '\\' && !is_escaped;
  }
  return spelt;
}

std::string glob_for(std::string_view name) {
  std::string glob;
  for (const char c : name) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') glob += '\\';
    glob += c;
  }
  return with_bytes_spelt(glob);
}

namespace wording {

std::string quote(std::string_view name) {
  constexpr std::size_t longest = 200;
  return text("'", name.substr(0, longest), name.size() > longest ? "...'" : "'");
}

std::string first_and_more(std::string_view first, std::size_t count) {
  return count > 1 ? text(quote(first), " and ", count - 1, " more") : quote(first);
}

std::string formatted(const char* format, double number) {
  std::array<char, 64> buffer{};
  static_cast<void>(std::snprintf(buffer.data(), buffer.size(), format, number));
  return buffer.data();
}

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1000) return std::to_string(bytes) + " B";
  auto size = static_cast<double>(bytes) / 1000;
  for (const char* unit : {" kB", " MB", " GB"}) {
    if (size < 999.5) return formatted("%.3g", size) + unit;
    size /= 1000;
  }
  return formatted("%.1f TB", size);
}

std::string counted(std::uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::optional<std::uint64_t> parse_count(std::string_view digits) {
  std::uint64_t number = 0;
  const char* const first = digits.data();
  const char* const last = first + digits.size();
  const auto [stop, problem] = std::from_chars(first, last, number);
  return problem == std::errc() && stop == last ? std::optional(number) : std::nullopt;
}

} // namespace wording

} // namespace fewbits::rewriter
