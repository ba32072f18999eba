// Replays the fuzzer's corpus. A file's name starts with what must become of it.
#include "fuzz/exercise.hpp"

#include <catch2/catch_test_macros.hpp>

#include <cstddef>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <string>

namespace fewbits::test {

namespace {

struct refusal {
  std::string code, words;
};

const std::map<std::string, refusal> refusals{
    {"refused-attention-with-no-heads.onnx", {"shape-mismatch", "its kv_num_heads cannot be 0"}},
    {"refused-empty-depth.onnx", {"shape-mismatch", "its depth must be one number"}},
    {"refused-huge-axis.onnx", {"shape-mismatch", "its axis cannot be 2147483648"}},
    {"refused-huge-blocksize.onnx", {"shape-mismatch", "its blocksize cannot be"}},
    {"refused-negative-batch-dims.onnx", {"shape-mismatch", "its batch_dims cannot be -1"}},
    {"refused-no-input-in-a-future-opset.onnx", {"schema", "it lacks input 0"}},
    {"refused-old-gemm-of-rank-3.onnx", {"shape-mismatch", "expected to have rank 2"}},
    {"refused-pool-with-no-kernel.onnx", {"opset", "it has no kernel_shape"}},
    {"refused-resize-to-a-huge-rank.onnx", {"limit", "the rank of the output of the Resize"}},
    {"refused-scan-of-too-many-inputs.onnx", {"shape-mismatch", "its num_scan_inputs cannot be"}},
    {"refused-short-external-data.onnx", {"data-short", "needs 16384 from byte 8"}},
    {"refused-split-into-zeros.onnx", {"shape-mismatch", "cannot split into pieces of size 0"}},
    {"refused-subgraph-in-a-plain-attribute.onnx", {"schema", "'pads' cannot hold a subgraph"}},
    {"refused-truncated.onnx", {"truncated", "it ends at byte 200"}},
};

} // namespace

TEST_CASE("each file of the corpus is converted, or refused for its own fault") {
  const scratch_folder folder;
  std::size_t count = 0;
  for (const auto& entry : fs::directory_iterator(FEWBITS_CORPUS)) {
    const std::string name = entry.path().filename().string();
    CAPTURE(name);
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    const std::optional<rw::finding> refused = exercise(bytes, folder);
    const rw::finding cause = refused.value_or(rw::finding{});
    CAPTURE(cause.message);
    CHECK(!refused == (name.rfind("converted-", 0) == 0));
    if (!refused) continue;
    CHECK(cause.code == refusals.at(name).code);
    CHECK(cause.message.find(refusals.at(name).words) != std::string::npos);
    ++count;
  }
  CHECK(count == refusals.size());
}

} // namespace fewbits::test
