// The C++ interface, and the reader on random headers. The command's tests do the rest.
#include "../../tools/models/files/temporary.hpp"
#include "../../tools/models/safetensors/parts.hpp"
#include "../../tools/models/safetensors/recognize.hpp"
#include "exercise.hpp"

#include <catch2/catch_test_macros.hpp>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

namespace st = fewbits::safetensors;
using fewbits::rewriter::detail::temporary_folder;
using shape = std::vector<std::size_t>;

struct entry {
  std::string name, type;
  shape dims;
  std::string bytes;
};

std::string file_of(const std::vector<entry>& entries) {
  nlohmann::json header = nlohmann::json::object();
  std::string data;
  for (const entry& next : entries) {
    header[next.name] = {{"dtype", next.type},
                         {"shape", next.dims},
                         {"data_offsets", {data.size(), data.size() + next.bytes.size()}}};
    data += next.bytes;
  }
  const std::string text = header.dump();
  return st::detail::bytes_of(std::uint64_t{text.size()}) + text + data;
}

/// A weight and its scales, in types and shapes that may or may not go together.
std::string random_file(std::mt19937& random) {
  const auto pick = [&random](const auto& choices) { return choices[random() % choices.size()]; };
  const auto filled = [&random](const char* name, const char* type, const shape& dims) {
    const std::size_t count =
        std::accumulate(dims.begin(), dims.end(), std::size_t{1}, std::multiplies<>());
    std::string bytes(count * st::detail::find_type(type)->bits / 8, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    return entry{name, type, dims, bytes};
  };
  const st::detail::spelling spelt = pick(st::detail::spellings);
  shape dims(pick(std::array<std::size_t, 7>{0, 1, 2, 2, 2, 3, 4}));
  for (std::size_t& dim : dims) dim = pick(std::array<std::size_t, 8>{0, 1, 2, 3, 4, 8, 16, 16});
  shape scales(dims.begin(), dims.end() - (dims.empty() || random() % 3 != 0 ? 0 : 1));
  for (std::size_t& dim : scales) dim = random() % 2 == 0 ? dim : 1 + random() % 2;
  std::vector<entry> entries{
      filled(spelt.elements.data(), pick(std::array{"F8_E4M3", "U8", "I8", "I32", "F4", "F6_E2M3"}),
             dims),
      filled(spelt.scales.data(), pick(std::array{"F32", "BF16", "U8", "F8_E4M3", "F64"}), scales),
      filled("weight_scale_2", "F32", {}), filled("weight_shape", "I64", {dims.size()})};
  for (std::size_t at = 0; at < dims.size(); ++at) {
    entries.back().bytes.replace(8 * at, 8, st::detail::bytes_of(dims[at] * 8 - random() % 9));
  }
  return file_of(entries);
}

} // namespace

TEST_CASE("tensors are listed in order, and read as any type") {
  const auto folder = temporary_folder();
  const auto path = folder.path() / "a.safetensors";
  // float8 1, 2, 3 and -1, -2, -3, with the float16 scales 0.5 and 4.
  std::ofstream(path) << file_of({{"h.10.weight", "F8_E4M3", {2, 3}, "\x38\x40\x44\xb8\xc0\xc4"},
                                  {"h.10.weight_scale", "F16", {2, 1}, {"\0\x38\0\x44", 4}},
                                  {"h.9.ids", "I16", {2}, "\x01\x01\xff\xff"}});
  const st::checkpoint model(path);
  REQUIRE(model.tensors().size() == 2);
  CHECK(model.tensors()[0].name == "h.9.ids");
  CHECK(model.at("h.10.weight").bytes == 10);
  CHECK(model.find("h.10.weight_scale") == nullptr);

  CHECK(model.read<double>("h.10.weight") == std::vector<double>{0.5, 1, 1.5, -4, -8, -12});
  CHECK(float(model.read<fewbits::float4_e2m1fn>("h.10.weight")[2]) == 1.5F);
  CHECK(model.read<std::int16_t>("h.9.ids") == std::vector<std::int16_t>{257, -1});
  std::array<float, 3> some{};
  model.read("h.10.weight", 2, 3, some.data());
  CHECK(some == std::array{1.5F, -4.0F, -8.0F});

  CHECK_THROWS_AS(model.read("h.10.weight", 4, 3, some.data()), st::error);
  CHECK_THROWS_AS(model.read<float>("h.9.ids"), st::error);
  CHECK_THROWS_AS(model.read<std::uint8_t>("h.10.weight"), st::error);
  CHECK_THROWS_AS(model.at("h.11.weight"), st::error);
}

TEST_CASE("progress is reported, and can stop a conversion with nothing written") {
  const auto folder = temporary_folder();
  const auto path = folder.path() / "a.safetensors";
  std::ofstream(path) << file_of({{"a", "F16", {300'000}, std::string(600'000, '\0')}});
  st::convert_options options;
  options.work.on_progress = [](const fewbits::rewriter::progress& now) {
    if (now.done_bytes != 0 && now.done_bytes < now.total_bytes) throw std::range_error("stop");
  };
  CHECK_THROWS_AS(st::convert(st::checkpoint(path), folder.path() / "b.safetensors", options),
                  std::range_error);
  CHECK(st::detail::entries_in(folder.path()).size() == 1);
}

TEST_CASE("a random file is refused, or read and written faithfully") {
  const auto folder = temporary_folder();
  const char* const seeds = std::getenv("FEWBITS_SEEDS"); // a folder that gets the good ones
  std::mt19937 random(1);
  int read = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string file = random_file(random);
    if (round % 4 == 0) file[random() % file.size()] = static_cast<char>(random());
    CAPTURE(round);
    if (!exercise(file, folder.path())) continue;
    ++read;
    if (seeds != nullptr) {
      std::ofstream(std::filesystem::path(seeds) / std::to_string(round)) << file;
    }
  }
  CHECK(read > 100);
}
