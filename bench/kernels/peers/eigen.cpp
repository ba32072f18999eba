#include "../cases.hpp"

#include <Eigen/Core>

namespace bench {
namespace {

template <class From, class To>
void array_cast(const From* source, To* target, std::size_t count) {
  const auto size = static_cast<Eigen::Index>(count);
  Eigen::ArrayX<To>::Map(target, size) = Eigen::ArrayX<From>::Map(source, size).template cast<To>();
}

} // namespace

void add_eigen() {
  add(type::f32, type::f16, "Eigen", array_cast<float, Eigen::half>);
  add(type::f32, type::bf16, "Eigen", array_cast<float, Eigen::bfloat16>);
  add(type::f16, type::f32, "Eigen", array_cast<Eigen::half, float>);
  add(type::bf16, type::f32, "Eigen", array_cast<Eigen::bfloat16, float>);
}

} // namespace bench
