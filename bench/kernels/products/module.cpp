// The products as C functions, for ../products.py.
#include "product.hpp"

#include <fewbits/bulk/isa.hpp>

using namespace bench;

namespace {

product make(std::string_view who, std::string_view scheme, const problem& p) {
  if (who == "exact") return fewbits_product(scheme, p, mode::exact);
  if (who == "int8") return fewbits_product(scheme, p, mode::rounded);
  if (who == "int8 on the stack") return fewbits_product(scheme, p, mode::rounded_on_stack);
  if (who == "ggml" || who == "ggml repacked") return ggml_product(scheme, p, who != "ggml");
  if (scheme != "float32") return {};
  if (who == "OpenBLAS") return openblas_product(p);
  if (who == "peak") return multiply_adds(p);
  return who == "NumKong" ? product() : reading(p, who == "one stream" ? 1 : 4);
}

} // namespace

extern "C" {

void use_avx2_kernels() { fewbits::use_isa(fewbits::isa::avx2); }

product* make_product(const char* who, const char* scheme, const float* weights, std::size_t rows,
                      std::size_t columns, std::size_t batch) {
  product made = make(who, scheme, {weights, rows, columns, batch});
  return made.run ? new product(std::move(made)) : nullptr;
}

std::size_t product_bytes(const product* made) { return made->bytes; }

void run_product(const product* made, const float* x, float* y, std::size_t repeats) {
  for (std::size_t i = 0; i != repeats; ++i) made->run(x, y);
}

void free_product(const product* made) { delete made; }
}
