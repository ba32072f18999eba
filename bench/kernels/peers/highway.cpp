#include "../cases.hpp"

#include <hwy/highway.h>

namespace bench {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Half>
void demote(const float* source, Half* target, std::size_t count) {
  const hn::ScalableTag<float> wide;
  const hn::Rebind<Half, decltype(wide)> narrow;
  for (std::size_t i = 0; i != count; i += hn::Lanes(wide)) {
    hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(wide, source + i)), narrow, target + i);
  }
}

/// Two vectors at a time, which Highway offers for bfloat16.
void demote_pairs(const float* source, hwy::bfloat16_t* target, std::size_t count) {
  const hn::ScalableTag<float> wide;
  const hn::ScalableTag<hwy::bfloat16_t> narrow;
  for (std::size_t i = 0; i != count; i += hn::Lanes(narrow)) {
    const auto first = hn::LoadU(wide, source + i);
    const auto second = hn::LoadU(wide, source + i + hn::Lanes(wide));
    hn::StoreU(hn::OrderedDemote2To(narrow, first, second), narrow, target + i);
  }
}

template <class Half>
void promote(const Half* source, float* target, std::size_t count) {
  const hn::ScalableTag<float> wide;
  const hn::Rebind<Half, decltype(wide)> narrow;
  for (std::size_t i = 0; i != count; i += hn::Lanes(wide)) {
    hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, source + i)), wide, target + i);
  }
}

} // namespace

void add_highway() {
  add(type::f32, type::f16, "Highway", demote<hwy::float16_t>);
  add(type::f32, type::bf16, "Highway", demote_pairs);
  add(type::f16, type::f32, "Highway", promote<hwy::float16_t>);
  add(type::bf16, type::f32, "Highway", promote<hwy::bfloat16_t>);
}

} // namespace bench
