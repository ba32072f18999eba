// <fewbits/gguf.hpp> on files that are spelt here byte by byte, whole and damaged.
#include "../support/catch.hpp"
#include "../support/walk_gguf.hpp"

#include <random>
#include <string>

using namespace fewbits;

namespace {

std::string number(std::uint64_t value, std::size_t size) {
  std::string bytes;
  for (; size != 0; --size, value >>= 8) bytes += static_cast<char>(value & 0xff);
  return bytes;
}

std::string text(const std::string& words) { return number(words.size(), 8) + words; }

std::string key(const std::string& name, unsigned type, const std::string& value) {
  return text(name) + number(type, 4) + value;
}

std::string array(unsigned type, std::uint64_t count, const std::string& items) {
  return number(type, 4) + number(count, 8) + items;
}

/// The lengths are as the file has them, the fastest first.
std::string entry(const std::string& name, const std::vector<std::uint64_t>& lengths, unsigned type,
                  std::uint64_t offset) {
  std::string bytes = text(name) + number(lengths.size(), 4);
  for (const std::uint64_t length : lengths) bytes += number(length, 8);
  return bytes + number(type, 4) + number(offset, 8);
}

std::string file_of(const std::vector<std::string>& keys, const std::vector<std::string>& tensors,
                    const std::string& data = "", std::size_t alignment = 32) {
  std::string bytes = "GGUF" + number(3, 4) + number(tensors.size(), 8) + number(keys.size(), 8);
  for (const auto* list : {&keys, &tensors}) {
    for (const std::string& next : *list) bytes += next;
  }
  if (!tensors.empty()) bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
  return bytes + data;
}

/// Two experts of one row in nvfp4, whose values are all 1.5, and their scales of 2 and 4.
std::string example() {
  std::string data;
  for (int expert = 0; expert != 2; ++expert)
    data += std::string(4, '\x38') + std::string(32, '\x33');
  data.resize(128);
  data += number(0x4000'0000, 4) + number(0x4080'0000, 4);
  data.resize(192 + 66);
  return file_of(
      {key("general.alignment", 4, number(64, 4)), key("name", 8, text("tiny")),
       key("signed", 3, number(0xfffe, 2)), key("half", 6, number(0x3f00'0000, 4)),
       key("huge", 10, number(~0ULL, 8)),
       key("lists", 9, array(9, 2, array(8, 2, text("a") + text("")) + array(7, 1, "\1")))},
      {entry("up.weight", {64, 1, 2}, 40, 0), entry("up.scale", {2}, 0, 128),
       entry("codebook", {256, 1}, 16, 192)},
      data, 64);
}

std::string error_of(const std::string& bytes) {
  return gguf::file(bytes.data(), bytes.size()).error();
}

} // namespace

TEST_CASE("a GGUF file gives its keys, tensors and views") {
  const std::string bytes = example();
  const gguf::file model(bytes.data(), bytes.size());
  REQUIRE(model);
  CHECK(model.alignment() == 64);
  CHECK((model["name"].string() == "tiny" && !model["name"].number()));
  CHECK((model["signed"].integer() == -2 && model["half"].number() == 0.5));
  CHECK((!model["huge"].integer() && model["huge"].number() == 0x1p64));
  CHECK((!model["none"] && model["none"].items().size() == 0 && !model["none"].integer()));
  auto list = model["lists"].items().begin();
  CHECK((list->items().size() == 2 && list->items().begin()->string() == "a"));
  CHECK((++list)->items().begin()->integer() == 1);

  const std::vector<gguf::tensor> all(model.tensors().begin(), model.tensors().end());
  REQUIRE(all.size() == 3);
  CHECK((all[0].shape[0] == 2 && all[0].shape[2] == 64 && all[0].bytes() == 72));
  CHECK(linalg::read_element(model.view("up.weight", 0), 0, 5) == 3);
  CHECK(linalg::read_element(model.view("up.weight", 1), 0, 63) == 6);
  CHECK(model.view("up.scale").columns() == 2);

  gguf::fault why;
  const auto refusal = [&why](const matrix_view& view) {
    return view.rows() == 0 ? std::string(why.c_str()) : "";
  };
  CHECK(refusal(model.view("codebook", &why)) ==
        "tensor 'codebook' is iq2_xxs (type 16), which fewbits cannot decode");
  CHECK(refusal(model.view("\x1b[0m", &why)) == "tensor '?[0m' is not in the file");
  CHECK(refusal(model.view("up.weight", 2, &why)) == "tensor 'up.weight' has no matrix number 2");
  CHECK(refusal(model.view("up.weight", &why)).find("an index") != std::string::npos);
}

TEST_CASE("a damaged GGUF file is refused, with the place") {
  const std::string one = key("a", 0, "x"), data(64, '\0');
  std::string deep = array(0, 0, "");
  for (int level = 0; level != 8; ++level) deep = array(9, 1, deep);
  CHECK(error_of(file_of({}, {})) == "");
  CHECK(error_of(file_of({}, {entry("empty", {0, 5}, 0, 0), entry("new", {3}, 99, 0)})) == "");
  const std::pair<std::string, std::string> cases[] = {
      {"", "at byte 0: the file does not start with GGUF"},
      {"GGUF" + number(1, 20 - 12) + std::string(12, '\0'), "at byte 4: the version is 1"},
      {"GGUF" + number(3U << 24, 4) + data, "at byte 4: the file is big-endian"},
      {"GGUF" + number(3, 4) + number(1ULL << 40, 8) + data,
       "at byte 8: 1099511627776 tensors are more"},
      {"GGUF" + number(3, 4) + number(0, 8) + number(100, 8) + data,
       "at byte 16: 100 keys do not fit"},
      {file_of({one, one}, {}), "at byte 38: key 'a' comes twice"},
      {file_of({key("", 0, "x")}, {}), "at byte 24: key number 0 has no name"},
      {file_of({key("a", 13, "x")}, {}),
       "at byte 24: key 'a' has a type of value that is not known"},
      {file_of({key("a", 9, array(10, 1ULL << 61, data))}, {}),
       "at byte 49: key 'a' runs past the end"},
      {file_of({key("a", 9, deep)}, {}), "at byte 24: key 'a' has arrays more than 8 deep"},
      {file_of({key("general.alignment", 4, number(48, 4))}, {}), "at byte 53: general.alignment"},
      {file_of({}, {entry("w", {1ULL << 32, 1ULL << 32}, 0, 0)}),
       "at byte 24: tensor 'w' has more than 2^56"},
      {file_of({}, {entry("w", {33}, 2, 0)}, data), "at byte 24: tensor 'w' has rows of 33"},
      {file_of({}, {entry("w", {1}, 0, 4)}, data), "at byte 24: tensor 'w' has the offset 4"},
      {file_of({}, {entry("w", {17}, 0, 0)}, data), "at byte 24: tensor 'w' runs past the end"},
      {file_of({}, {entry("w", {8}, 0, 0 - 32ULL)}, data),
       "at byte 24: tensor 'w' runs past the end"},
      {file_of({}, {entry("w", std::vector<std::uint64_t>(9, 1), 0, 0)}, data),
       "at byte 24: tensor 'w' has more than 8 axes"}};
  for (const auto& [bytes, start] : cases) CHECK(error_of(bytes).substr(0, start.size()) == start);
}

TEST_CASE("a name that comes twice is found however far apart") {
  std::vector<std::string> tensors;
  for (unsigned n = 0; n != 2500; ++n)
    tensors.push_back(entry(std::to_string(n * 7919 % 2503), {0}, 0, 0));
  CHECK(error_of(file_of({}, tensors)) == "");
  tensors.push_back(tensors[1100]);
  CHECK(error_of(file_of({}, tensors)).find("comes twice") != std::string::npos);
}

TEST_CASE("no change to a GGUF file makes its reader leave it") {
  const std::string whole = example();
  for (std::size_t size = 0; size != whole.size(); ++size)
    REQUIRE(walk_gguf(whole.substr(0, size)) == 0);
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial != 20'000; ++trial) {
    std::string bytes = whole;
    for (auto changes = 1 + random() % 3; changes != 0; --changes) {
      bytes[random() % 384] = static_cast<char>(random() % 2 == 0 ? random() % 44 : random());
    }
    accepted += walk_gguf(bytes) != 0 ? 1 : 0;
  }
  CHECK((accepted > 1000 && accepted < 19'000));
}
