// The second source file of two_sources_test.cpp.
#include "../../tools/models/onnx/run.hpp"

namespace fewbits::test {

rewriter::tensor_list sample_from_the_other_source(const rewriter::model& subject) {
  return rewriter::random_sample(subject, {{{"x", {2, 64}}}});
}

} // namespace fewbits::test
