// A set of files is put in place whole or not at all. Failing disks are in tests/onnx.
#include "../../tools/models/files/transaction.hpp"

#include <fewbits/models/page.hpp>

#include <catch2/catch_test_macros.hpp>

#include <fstream>
#include <iterator>
#include <map>
#include <string>

namespace {

namespace rw = fewbits::rewriter;
using namespace rw::detail;
using contents = std::map<std::string, std::string>;

contents files_in(const fs::path& folder) {
  contents found;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    std::string& bytes = found[entry.path().lexically_relative(folder).string()];
    if (entry.is_directory()) continue;
    std::ifstream file(entry.path());
    bytes.assign(std::istreambuf_iterator<char>(file), {});
  }
  return found;
}

void lay_out_shards(transaction& files) {
  files.append(transaction::head, payload_in_memory("new index"));
  const auto first = files.add_file("1.shard");
  files.append(first, payload_in_memory("a"));
  CHECK(files.append(first, payload_in_memory("b"), 4) == 4);
  files.append(files.add_file("2.shard"), payload_in_memory("c"));
  files.append(files.add_file("extras", "x"), payload_in_memory("d"));
  files.append(files.add_file("extras", "y"), payload_in_memory("e"));
}

} // namespace

TEST_CASE("an index and its shards replace the old index together") {
  const owned_path folder = temporary_folder();
  std::ofstream(folder.path() / "index") << "old index";
  contents expected = files_in(folder.path());
  {
    transaction files(folder.path() / "index");
    lay_out_shards(files);
    CHECK(files.total_bytes() == 17);
    CHECK(files_in(folder.path()) == expected);
    files.write({});
    CHECK(files_in(folder.path()).at("index") == "old index");

    SECTION("without a commit, nothing is left") {}
    SECTION("a name that was taken meanwhile is spared, and the files before it are taken back") {
      std::ofstream(folder.path() / "2.shard") << "another's";
      expected["2.shard"] = "another's";
      CHECK_THROWS_AS(files.commit(), rw::error);
    }
    SECTION("an index that was written meanwhile is spared") {
      std::ofstream(folder.path() / "index") << "a newer index";
      expected["index"] = "a newer index";
      CHECK_THROWS_AS(files.commit(), rw::error);
    }
    SECTION("after a commit, all are there") {
      files.commit();
      expected = {{"index", "new index"}, {"1.shard", std::string("a\0\0\0b", 5)},
                  {"2.shard", "c"},       {"extras", ""},
                  {"extras/x", "d"},      {"extras/y", "e"}};
    }
  }
  CHECK(files_in(folder.path()) == expected);
}

TEST_CASE("the name of weights is taken apart") {
  const auto parts = [](const char* name) {
    const weights_name found(name);
    return text(found.stem, "|", found.variant, "|", found.format, found.is_shard ? " shard" : "",
                found.is_index ? " index" : "", found.is_loaded() ? " loaded" : "");
  };
  CHECK(parts("model.safetensors") == "model||safetensors loaded");
  CHECK(parts("a.fp16-00001-of-00002.safetensors") == "a|.fp16|safetensors shard loaded");
  CHECK(parts("a-1-of-2.fp16.safetensors") == "a|.fp16|safetensors shard loaded");
  CHECK(parts("a.safetensors.index.fp16.json") == "a|.fp16|safetensors index loaded");
  CHECK(parts("pytorch_model.bin.index.json") == "pytorch_model||bin index loaded");
  CHECK(parts("model.onnx.data") == "model||onnx loaded");
  CHECK(parts("model.safetensors.bak") == "model|.bak|");
  CHECK(parts("best-of-3.safetensors") == "best-of-3||safetensors");
  CHECK(parts("optimizer-1-of-2.safetensors") == "optimizer||safetensors shard");
  CHECK(parts("train-1-of-2.bin") == "train||bin shard");
}

TEST_CASE("a page is saved as it reads") {
  const owned_path folder = temporary_folder();
  const rw::report_page page{"title"};
  rw::save(page, folder.path() / "page.html");
  CHECK(files_in(folder.path()) == contents{{"page.html", rw::to_html(page)}});
  CHECK_THROWS_AS(rw::save(page, folder.path()), rw::error);
}
