"""Input past a limit is refused within a little memory, and input at the limit is not."""

import resource
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import codes, fewbits, report
from hostile_models import MAKERS
from onnx import helper
from onnx.reference import ReferenceEvaluator
from support import convert, files_in, normal, parse, passthrough, save


def within_256_mib():
    resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))


@pytest.mark.parametrize("kind", MAKERS)
def test_a_hostile_file_is_refused(kind):
    MAKERS[kind](Path("in.onnx"))
    for command in ("check in.onnx", "inspect in.onnx", "convert in.onnx out.onnx --to=fp8"):
        done = fewbits(*command.split(), status=1, preexec_fn=within_256_mib)
        assert "past the limit" in done.stderr
    assert files_in() == ["in.onnx"]
    Path("in.onnx").unlink()


def test_a_function_that_calls_itself():
    model = parse(
        """g (float[2] x) => (float[2] y) { y = f.F(x) }
           <domain: "f", opset_import: ["f": 1]> F (a) => (b) { b = f.F(a) }""",
        domains=', "f": 1',
    )
    assert codes(report("check", save(model), status=1)) == ["cycle"]


def test_subgraphs_nest_as_deeply_as_protobuf_parses_them():
    def output(name):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (32, 32))]

    model = passthrough(w=normal(32, 32), c=np.array(True))
    node = helper.make_node("Neg", ["w"], ["y0"])
    for level in range(30):
        other = helper.make_graph(
            [helper.make_node("Abs", ["w"], [f"n{level}"])], "else", [], output(f"n{level}")
        )
        then = helper.make_graph([node], "then", [], output(f"y{level}"))
        node = helper.make_node("If", ["c"], [f"y{level + 1}"], then_branch=then, else_branch=other)
    model.graph.node.append(node)
    model.graph.output.extend(output("y30"))
    convert(model, "fp16")
    # ONNX Runtime's time to load a model doubles with each level.
    result = ReferenceEvaluator(onnx.load("out.onnx")).run(None, {})[-1]
    np.testing.assert_array_equal(result, -normal(32, 32).astype(np.float16))


def test_a_long_chain_in_reverse_order_needs_no_deep_stack():
    count = 50_000
    model = parse(f"g (float[2] v0) => (float[2] v{count}) {{ }}")
    for number in reversed(range(count)):
        model.graph.node.add(op_type="Neg", input=[f"v{number}"], output=[f"v{number + 1}"])
    assert codes(convert(model, "fp16")) == ["unsorted"]
    assert onnx.load("out.onnx").graph.node[0].input == ["v0"]
