// Two source files of one program both include all of the header-only rewriter.
#include "helpers.hpp"

#include "../../tools/models/onnx/run.hpp"

#include <catch2/catch_test_macros.hpp>

namespace fewbits::test {

rw::tensor_list sample_from_the_other_source(const rw::model& subject);

TEST_CASE("models and errors pass between two source files") {
  const rw::model layer{dense_layer()};
  CHECK(rw::to_vector<float>(sample_from_the_other_source(layer).at(0)) ==
        rw::to_vector<float>(rw::random_sample(layer).at(0)));
  const rw::model other{parse("g (float[3] z) => (float[3] y) { y = Relu(z) }")};
  CHECK_THROWS_AS(sample_from_the_other_source(other), rw::error);
}

} // namespace fewbits::test
