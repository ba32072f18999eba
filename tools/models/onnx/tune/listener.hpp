// Gathers the statistics of some products' inputs as a model runs. An operator of our own sits on
// each input, so it hears them in branches and loops too, and nothing is kept for long:
//
//     MatMul(x, w)    becomes    MatMul(Listen(x), w)
#pragma once

#include "../../weights/calibrated/statistics.hpp"
#include "../run/own_operator.hpp"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <string>
#include <utility>
#include <vector>

namespace fewbits::rewriter::detail {

class listener final : public own_operator {
public:
  /// Some products, whose inputs count together.
  struct post {
    std::vector<graph_node*> products;
    input_statistics heard;
  };

  listener(const ort_library& ort, std::vector<post>& posts, unsigned threads)
      : own_operator(ort, "Listen", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT), posts_(posts),
        team_("calibrating", {threads}) {}

  /// A copy of the model, with this before each of the products.
  [[nodiscard]] model installed_in(graph_index& index) const {
    // The nodes are found again by their doc strings.
    const std::string mark = "fewbits.Listen ";
    std::vector<std::pair<graph_node*, onnx::NodeProto>> originals;
    for (std::size_t number = 0; number < posts_.size(); ++number) {
      for (graph_node* node : posts_[number].products) {
        originals.emplace_back(node, *node->proto);
        node->proto->set_doc_string(text(mark, number));
      }
    }
    index.commit();
    model copy = index.source();
    for (const auto& [node, was] : originals) {
      was.has_doc_string() ? node->proto->set_doc_string(was.doc_string())
                           : node->proto->clear_doc_string();
    }

    graph_index own(copy);
    for (graph_node* node : own.nodes()) {
      const std::string& words = node->proto->doc_string();
      const auto number =
          words.rfind(mark, 0) == 0 ? parse_count(words.substr(mark.size())) : std::nullopt;
      if (number && *number < posts_.size()) install(own, *node, *number);
    }
    import_domain(copy.skeleton);
    own.commit();
    return copy;
  }

  /// Comes after each run, since the runtime's call cannot throw.
  void check() {
    if (failure_) std::rethrow_exception(failure_);
  }

private:
  void install(graph_index& index, graph_node& node, std::size_t number) const {
    builder build(index, *node.scope, node.output(0)->name);
    const auto in_rows = [&](graph_value* x) {
      const bool is_turned = int_attribute(*node.proto, "transA", 0) != 0;
      return is_turned ? build.emit("Transpose", {x}, {attribute("perm", integers{1, 0})}) : x;
    };
    const auto cast = [&](graph_value* x, int type) {
      return build.emit("Cast", {x}, {attribute("to", type)});
    };
    graph_value* const heard =
        emit(build, cast(in_rows(node.input(0)), onnx::TensorProto::FLOAT), number);
    const int type = posts_[number].products.front()->input(1)->element_type();
    graph_index::set_input(node, 0, in_rows(cast(heard, type)));
  }

  void compute(std::size_t number, const call& now) override {
    const integers dims = now.input_shape();
    const std::size_t count = element_count(dims);
    const float* const values = now.input<float>();
    std::copy_n(values, count, now.output(dims));
    try {
      post& own = posts_[number];
      if (failure_ || own.heard.add(values, count / own.heard.columns(), team_)) return;
      fail("not-finite",
           text("infinity or NaN reaches the node ", quote(label_of(*own.products.front()))),
           "Calibrate with samples on which the model works.");
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  std::vector<post>& posts_;
  crew team_;
  std::exception_ptr failure_;
};

} // namespace fewbits::rewriter::detail
