#include "../../tests/support/samples.hpp"
#include "cases.hpp"

#include <fewbits/bulk.hpp>

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

namespace bench {
namespace {

using fewbits::dtype;

struct type_facts {
  const char* name;
  dtype element;
};

const type_facts& facts(type t) {
  static const type_facts table[] = {{"f32", dtype::float32},
                                     {"f16", dtype::float16},
                                     {"bf16", dtype::bfloat16},
                                     {"e4m3fn", dtype::float8_e4m3fn},
                                     {"e5m2", dtype::float8_e5m2},
                                     {"e4m3fnuz", dtype::float8_e4m3fnuz},
                                     {"e5m2fnuz", dtype::float8_e5m2fnuz},
                                     {"e8m0fnu", dtype::float8_e8m0fnu},
                                     {"e2m1fn", dtype::float4_e2m1fn}};
  return table[static_cast<int>(t)];
}

struct alignas(64) cache_line {
  unsigned char bytes[64];
};

/// Room for `count` floats, with its pages touched.
std::vector<cache_line> buffer(std::size_t count) {
  return std::vector<cache_line>(count / 16 + 1);
}

/// A million seeded samples, repeated: more than a branch predictor can learn.
void fill(void* array, type t, std::size_t count, float spread) {
  static std::map<float, std::vector<float>> samples;
  std::vector<float>& values = samples[spread];
  if (values.empty()) {
    values = test::bell_curve(1 << 20);
    for (float& x : values) x *= spread;
  }
  const dtype element = facts(t).element;
  for (std::size_t at = 0; at < count; at += values.size()) {
    fewbits::convert(values.data(), dtype::float32,
                     static_cast<char*>(array) + at * size_of(element), element,
                     std::min(values.size(), count - at));
  }
}

enum class source_is { kept, overwritten };

void add_case(type from, type to, const std::string& who, const kernel& run, std::size_t count,
              source_is fate, std::initializer_list<const char*> spreads = {"1", "0.02"}) {
  for (const char* spread : spreads) {
    const std::string name = std::string(facts(from).name) + ">" + facts(to).name + "/" + who +
                             "/" + std::to_string(count) + "/" + spread;
    benchmark::RegisterBenchmark(name, [=](benchmark::State& state) {
      static std::vector<cache_line> source = buffer(uncached), target = buffer(uncached + 1024);
      // Half a page apart, so that loads do not wait for unrelated stores.
      void* const output = target.data() + 32;
      fill(source.data(), from, count, std::strtof(spread, nullptr));
      for ([[maybe_unused]] auto iteration : state) {
        run(source.data(), output, count);
        benchmark::ClobberMemory();
        if (fate == source_is::kept) continue;
        state.PauseTiming();
        fill(source.data(), from, count, std::strtof(spread, nullptr));
        state.ResumeTiming();
      }
      state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(count));
    });
  }
}

} // namespace

void add(type from, type to, const std::string& who, const kernel& run,
         const std::vector<std::size_t>& sizes) {
  for (const std::size_t count : sizes) add_case(from, to, who, run, count, source_is::kept);
}

void add_on_subnormals(type from, type to, const std::string& who, const kernel& run) {
  add_case(from, to, who, run, cached, source_is::kept, {"1e-40"});
}

void add_in_place(type from, type to, const std::string& who, void (*run)(void*, std::size_t)) {
  const auto on_source = [run](const void* source, void*, std::size_t count) {
    run(const_cast<void*>(source), count);
  };
  add_case(from, to, who, on_source, uncached, source_is::overwritten);
}

} // namespace bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc == 2 && std::strcmp(argv[1], "avx2") == 0 && fewbits::use_isa(fewbits::isa::avx2)) {
    --argc;
  }
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("fewbits_isa", name_of(fewbits::active_isa()));
  benchmark::AddCustomContext("compiler", BENCH_COMPILER);

  bench::add_fewbits();
  bench::add_move_only();
#if BENCH_PEERS
  bench::add_eigen();
  bench::add_highway();
  bench::add_torch();
  bench::add_one_value<false>();
  bench::add_one_value<true>();
#endif
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
