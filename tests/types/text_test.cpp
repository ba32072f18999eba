#include "../support/catch.hpp"
#include "../support/formats.hpp"

#include <fewbits/text.hpp>

#include <cstdio>
#include <map>
#include <optional>
#include <sstream>

using namespace test;

namespace {

template <class T, class... Format>
std::string print(T x, Format... format) {
  char text[200];
  return {text, to_chars(text, text + sizeof text, x, format...).ptr};
}

template <class T>
std::optional<T> parse(const std::string& text,
                       std::chars_format format = std::chars_format::general) {
  T x{};
  const auto [end, error] = from_chars(text.data(), text.data() + text.size(), x, format);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(x) : std::nullopt;
}

template <class T>
bool reads_as(const std::string& text, T x, std::chars_format format = std::chars_format::general) {
  const std::optional<T> read = parse<T>(text, format);
  return read && oracle::of<T>().same(read->bits(), x.bits());
}

/// The exact decimal digits of `x`, as the C library prints them.
std::string all_digits(double x) {
  char text[400];
  return {text, text + std::snprintf(text, sizeof text, "%.160f", x)};
}

/// Lowers the last place of a positive decimal by one.
std::string just_below(std::string digits) {
  auto at = digits.rbegin();
  for (; *at == '.' || *at == '0'; ++at) {
    if (*at == '0') *at = '9';
  }
  --*at;
  return digits;
}

} // namespace

TEMPLATE_LIST_TEST_CASE("every code survives a trip through text", "[text]", all_types) {
  for (const TestType x : every_value<TestType>()) {
    if (!reads_as(print(x), x)) FAIL(print(x));
    if (sizeof x == 2 && x.bits() % 7 != 0) continue;
    for (const auto format : {std::chars_format::fixed, std::chars_format::scientific,
                              std::chars_format::general, std::chars_format::hex}) {
      if (!reads_as(print(x, format), x, format)) FAIL(print(x, format));
    }
    std::stringstream stream;
    TestType read{};
    // On Windows, the C library prints a NaN without its sign.
    const bool right =
        stream << x && stream >> read && (isnan(x) ? isnan(read) : read.bits() == x.bits());
    if (!right) FAIL(stream.str());
  }
  SUCCEED();
}

TEMPLATE_LIST_TEST_CASE("no shorter text reads back as the same value", "[text]", named_types) {
  // Try every number of up to three digits, and note the shortest text that gives each code.
  const oracle& format = oracle::of<TestType>();
  std::map<std::uint32_t, std::size_t> shortest;
  for (int exponent = -44; exponent <= 38; ++exponent) {
    for (int digits = 1; digits != 1000; ++digits) {
      const double x = std::stod(std::to_string(digits) + "e" + std::to_string(exponent));
      if (format.overflows(x, rounding::nearest_even) ||
          format.underflows(x, rounding::nearest_even)) {
        continue;
      }
      char text[40];
      const auto length =
          static_cast<std::size_t>(std::to_chars(text, text + sizeof text, x).ptr - text);
      auto& best = shortest.try_emplace(format.round(x), length).first->second;
      best = std::min(best, length);
    }
  }
  for (const auto& [code, length] : shortest) {
    const std::string text = print(with_bits<TestType>(code));
    if (text.size() > length) FAIL(text << " has a spelling of " << length << " characters");
  }
  CHECK(shortest.size() >= 7);
}

TEST_CASE("among the shortest texts the nearest is printed", "[text]") {
  CHECK(print(0.1_e4m3fn) == "0.1");
  CHECK(print(448_e4m3fn) == "448");
  CHECK(print(65504_f16) == "65504");
  CHECK(print(3.14159_bf16) == "3.14");
  CHECK(print(-0_f16) == "-0");
  CHECK(print(0x1p-24_f16) == "6e-08");
  CHECK(print(-1e9_e5m2) == "-inf");
  CHECK(print(384_e4m3fn, std::chars_format::scientific) == "4e+02");
  CHECK(print(0.1_e4m3fn, std::chars_format::fixed, 7) == "0.1015625");
  char text[2];
  CHECK(to_chars(text, text + 2, 448_e4m3fn).ec == std::errc::value_too_large);
}

TEMPLATE_LIST_TEST_CASE("text a hair from a tie is rounded to its own side", "[text]",
                        named_types) {
  const oracle& format = oracle::of<TestType>();
  const std::uint32_t stride = sizeof(TestType) == 1 ? 1 : 37;
  for (std::uint32_t code = 1; format.value(code) < format.largest(); code += stride) {
    const auto low = with_bits<TestType>(code), high = with_bits<TestType>(code + 1);
    const std::string tie = all_digits((exact(low) + exact(high)) / 2);
    const bool right =
        reads_as(tie, code % 2 == 0 ? low : high) && reads_as(tie + "1", high) &&
        reads_as(just_below(tie), low) &&
        (!std::numeric_limits<TestType>::is_signed || reads_as("-" + tie + "1", TestType(-high)));
    if (!right) FAIL(tie);
  }
  SUCCEED();
}

TEST_CASE("ties are found in any spelling", "[text]") {
  constexpr auto hex_format = std::chars_format::hex;
  CHECK(reads_as("0.000106250000000000000000001e4", 1.125_e4m3fn));
  CHECK(reads_as("10625000000000000000000000E-25", 1_e4m3fn));
  CHECK(reads_as("1.10000000000000000000001", 1.125_e4m3fn, hex_format));
  CHECK(reads_as("0.0088000000000000000000p9", 1_e4m3fn, hex_format));
  CHECK(reads_as("-2.5ffffffffffffffffffffep-1", -1.125_e4m3fn, hex_format));
  // 10 is the tie between 8 and 12.
  using e3m1 = basic_float<float_format<3, 1, 3>>;
  CHECK(reads_as("9.9999999999999999999999", e3m1(8)));
  CHECK(reads_as("10.000000000000000000001", e3m1(12)));
}

TEST_CASE("a number that the format cannot hold is out of range", "[text]") {
  const auto error = [](auto value, const std::string& text) {
    const auto before = value;
    const std::errc code = from_chars(text.data(), text.data() + text.size(), value).ec;
    CHECK(value.bits() == before.bits());
    return code;
  };
  for (const char* text : {"464.0000000000000000001", "-1e3", "1e-9", "1e999", "inf"}) {
    CHECK(error(1_e4m3fn, text) == std::errc::result_out_of_range);
  }
  CHECK(error(1_e2m1fn, "nan") == std::errc::result_out_of_range);
  CHECK(error(1_e8m0fnu, "0") == std::errc::result_out_of_range);
  CHECK(error(1_e8m0fnu, "-2") == std::errc::result_out_of_range);
  CHECK(error(1_f16, "one") == std::errc::invalid_argument);
  CHECK(error(1_f16, "") == std::errc::invalid_argument);
  CHECK(reads_as("464", 448_e4m3fn));
}

TEST_CASE("a stream reads a number and stops after it", "[text]") {
  std::istringstream in(" +1.5,\r\n\t-2E1;.25 1e-30 Infinity");
  float16 a{}, b{}, c{}, tiny(1), infinite{};
  char comma = 0, semicolon = 0;
  CHECK(in >> a >> comma >> b >> semicolon >> c >> tiny >> infinite);
  CHECK((a == 1.5 && comma == ',' && b == -20 && semicolon == ';' && c == 0.25 && tiny == 0));
  CHECK((isinf(infinite) && in.eof()));

  std::wistringstream wide(L"1.06250000000000000001");
  float8_e4m3fn x{};
  CHECK((wide >> x && x == 1.125));
}

TEST_CASE("a stream fails as it does for a float", "[text]") {
  const auto failed_with = [](const char* text) {
    std::istringstream in(text);
    float16 x(7);
    CHECK_FALSE(in >> x);
    return float(x);
  };
  CHECK(failed_with("1e5") == 65504);
  CHECK(failed_with("-1e999") == -65504);
  CHECK(failed_with("x") == 0);
  CHECK(failed_with("1e") == 0);
  CHECK(failed_with("") == 7);
}

TEST_CASE("beyond a double's range, a stream tells large from small by value", "[text]") {
  const auto read = [](const std::string& text) {
    std::istringstream in(text);
    float16 x(7);
    in >> x;
    return float(x);
  };
  const std::string zeros(400, '0');
  CHECK(read("0." + zeros + "1") == 0);
  CHECK(read("0." + zeros + "1e+5") == 0);
  CHECK(read("1e-" + std::string(400, '9')) == 0);
  CHECK(read("1" + zeros + "e-1") == 65504);
  CHECK(read("-0.001e400") == -65504);
}

TEST_CASE("a stream reads its locale's decimal point", "[text]") {
  struct comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  std::istringstream in("2,5");
  in.imbue(std::locale(in.getloc(), new comma));
  float16 x{};
  CHECK((in >> x && x == 2.5));
}

#if defined(__cpp_lib_format)
TEST_CASE("std::format prints the shortest text unless asked for digits", "[text]") {
  CHECK(std::format("{}", 0.1_e4m3fn) == "0.1");
  CHECK(std::format("{:.>+6}", 0.1_e4m3fn) == "..+0.1");
  CHECK(std::format("{:.7f} {:e}", 0.1_e4m3fn, 0.1_e4m3fn) == "0.1015625 1.015625e-01");
  CHECK(std::format(L"{:{}}", 3.14159_bf16, 5) == L" 3.14");
}
#endif
