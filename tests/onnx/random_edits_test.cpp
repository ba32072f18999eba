// Random edits, against an index rebuilt from scratch and a plain search for cycles.
#include "helpers.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include <onnx/checker.h>

#include <algorithm>
#include <cstddef>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace fewbits::test {
namespace {

/// All that the index says about each node and its values, in no order.
std::multiset<std::string> facts_in(rw::editor& edit) {
  std::multiset<std::string> facts;
  for (const rw::node_ref node : edit.nodes()) {
    std::vector<rw::value_ref> values = node.inputs();
    values.push_back(node.output());
    for (std::size_t slot = 0; slot < values.size(); ++slot) {
      const rw::value_ref value = values[slot];
      const std::string fact = node.name() + " " + std::to_string(slot) + " " + value.name();
      facts.insert(fact + " from " + (value.producer() ? value.producer().name() : "outside") +
                   (value.is_output() ? " returned" : ""));
      for (const rw::node_ref reader : value.consumers()) {
        facts.insert(fact + " to " + reader.name());
      }
    }
    for (const rw::node_ref next : node.successors()) {
      facts.insert(node.name() + " > " + next.name());
    }
  }
  return facts;
}

bool depends_on(rw::node_ref later, rw::node_ref earlier, std::set<std::string>& seen) {
  if (later == earlier) return true;
  if (!seen.insert(later.name()).second) return false;
  const std::vector<rw::node_ref> before = later.predecessors();
  return std::any_of(before.begin(), before.end(),
                     [&](rw::node_ref node) { return depends_on(node, earlier, seen); });
}

bool can_read(rw::node_ref node, rw::value_ref value) {
  while (node && node.graph() != value.graph()) node = node.graph().owner();
  std::set<std::string> seen;
  return node && !(value.producer() && depends_on(value.producer(), node, seen));
}

class random_editor {
public:
  random_editor(rw::editor& edit, unsigned seed) : edit_(edit), random_(seed) {}

  void step() {
    const rw::node_ref node = pick(edit_.nodes());
    const rw::value_ref value = any_value();
    const bool is_if = node.op_type() == "If";
    switch (random_() % 12) {
    case 0: return edit_.remove_node(node);
    case 1: return is_if ? edit_.sort() : edit_.bypass_node(node);
    case 2: return edit_.replace_uses(value, any_value());
    case 3: return edit_.rename(value, "name" + std::to_string(random_() % 30));
    case 4: return edit_.add_output(value);
    case 5:
      return edit_.graph().outputs().size() > 1 ? edit_.remove_output(value) : edit_.infer_shapes();
    case 6: return random_() % 8 == 0 ? static_cast<void>(edit_.prune()) : edit_.sort();
    case 7:
    case 8: return is_if ? edit_.sort() : rewire(node, value);
    default: edit_.add_node({"Add", {value, any_value()}}, node.graph());
    }
  }

private:
  template <class Handle>
  Handle pick(const std::vector<Handle>& handles) {
    return handles.at(random_() % handles.size());
  }

  rw::value_ref any_value() {
    return random_() % 10 == 0 ? edit_.graph().inputs().at(0) : pick(edit_.nodes()).output();
  }

  void rewire(rw::node_ref node, rw::value_ref value) {
    if (can_read(node, value)) {
      REQUIRE_NOTHROW(edit_.set_input(node, 0, value));
    } else {
      REQUIRE_THROWS_AS(edit_.set_input(node, 0, value), rw::error);
    }
  }

  rw::editor& edit_;
  std::mt19937 random_;
};

} // namespace

TEST_CASE("after random edits the index is that of the result, which onnx's checker passes") {
  const unsigned seed = GENERATE(range(0U, 12U));
  CAPTURE(seed);
  rw::editor edit({parse(R"(g (float[2] x, bool c) => (float[2] y) {
    [n1] a = Neg(x)
    [n2] b = If(c) <then_branch = t () => (float[2] u) {
                      [n3] u = If(c) <then_branch = tt () => (float[2] p) { [n4] p = Add(a, x) },
                                      else_branch = te () => (float[2] q) { [n5] q = Neg(a) }> },
                    else_branch = e () => (float[2] v) { [n6] v = Neg(a) }>
    [n7] y = Add(a, b)
  })")});
  random_editor random(edit, seed);
  int refused = 0;
  for (int step = 1; step <= 120; ++step) {
    const std::multiset<std::string> before = facts_in(edit);
    try {
      random.step();
    } catch (const rw::error&) {
      ++refused;
      REQUIRE(facts_in(edit) == before);
    }
    if (step % 10 != 0) continue;
    const std::multiset<std::string> kept = facts_in(edit);
    const rw::model result = edit.result();
    REQUIRE_NOTHROW(onnx::checker::check_model(result.skeleton, true));
    rw::editor rebuilt(result);
    REQUIRE(facts_in(rebuilt) == kept);
  }
  CHECK((refused > 0 && refused < 80));
}

} // namespace fewbits::test
