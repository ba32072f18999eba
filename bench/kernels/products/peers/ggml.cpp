// ggml_mul_mat on one thread, with the graph planned beforehand.
#include "../product.hpp"

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace bench {
namespace {

const std::map<std::string_view, ggml_type> types{
    {"float32", GGML_TYPE_F32},    {"float16", GGML_TYPE_F16}, {"bfloat16", GGML_TYPE_BF16},
    {"float8", GGML_TYPE_F8_E4M3}, {"int8", GGML_TYPE_Q8_0},   {"int4", GGML_TYPE_Q4_0},
    {"MXFP4", GGML_TYPE_MXFP4},    {"NVFP4", GGML_TYPE_NVFP4}, {"q8_0", GGML_TYPE_Q8_0},
    {"q4_0", GGML_TYPE_Q4_0},      {"q5_0", GGML_TYPE_Q5_0},   {"iq4_nl", GGML_TYPE_IQ4_NL},
    {"q4_k", GGML_TYPE_Q4_K},      {"q5_k", GGML_TYPE_Q5_K},   {"q6_k", GGML_TYPE_Q6_K}};

ggml_backend_buffer_type_t repacking_buffer_type() {
  auto* const registry = ggml_backend_cpu_reg();
  const auto extras = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(registry, "ggml_backend_dev_get_extra_bufts"));
  for (auto* type = extras(ggml_backend_reg_dev_get(registry, 0)); *type != nullptr; ++type) {
    if (ggml_backend_buft_name(*type) == std::string_view("CPU_REPACK")) return *type;
  }
  return nullptr;
}

} // namespace

product ggml_product(std::string_view scheme, const problem& p, bool repacked) {
  const auto type = types.find(scheme);
  if (type == types.end()) return {};
  ggml_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  ggml_cpu_init();
  const auto rows = static_cast<std::int64_t>(p.rows),
             columns = static_cast<std::int64_t>(p.columns);
  const std::shared_ptr<ggml_context> context(ggml_init({1 << 20, nullptr, true}), ggml_free);
  ggml_tensor* const w = ggml_new_tensor_2d(context.get(), type->second, columns, rows);
  const std::shared_ptr<ggml_backend_buffer> buffer(
      ggml_backend_alloc_ctx_tensors_from_buft(
          context.get(), repacked ? repacking_buffer_type() : ggml_backend_cpu_buffer_type()),
      ggml_backend_buffer_free);
  if (repacked && w->extra == nullptr) return {}; // It has no repacked kernel for this type.

  std::vector<cache_line> memory = encoded_blocks(scheme, p);
  if (memory.empty()) {
    memory.resize(ggml_nbytes(w) / 64 + 1);
    ggml_quantize_chunk(w->type, p.weights, memory.data(), 0, rows, columns, nullptr);
  }
  ggml_backend_tensor_set(w, memory.data(), 0, ggml_nbytes(w));

  ggml_tensor* const in =
      ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, columns, static_cast<std::int64_t>(p.batch));
  ggml_tensor* const out = ggml_mul_mat(context.get(), w, in);
  ggml_cgraph* const graph = ggml_new_graph(context.get());
  ggml_build_forward_expand(graph, out);
  ggml_threadpool_params one_thread = ggml_threadpool_params_default(1);
  const std::shared_ptr<ggml_threadpool> pool(ggml_threadpool_new(&one_thread),
                                              ggml_threadpool_free);
  ggml_cplan plan = ggml_graph_plan(graph, 1, pool.get());

  auto run = [=, keep = std::tuple(context, buffer, pool),
              work = std::vector<std::uint8_t>(plan.work_size)](const float* x, float* y) mutable {
    in->data = const_cast<float*>(x);
    out->data = y;
    plan.work_data = work.data();
    ggml_graph_compute(graph, &plan);
  };
  return {run, ggml_nbytes(w)};
}

} // namespace bench
