"""Whole models keep their results when they compute in 16 bits."""

import backend_models
import numpy as np
import onnx
import pytest
from backend_models import flatten, is_random, run_or_skip
from onnx import TensorProto
from support import assert_close, check_fully, convert, interface, parse, passes_checker, run
from tricky_models import NAMES, model_and_feeds
from true_rounding import NARROW, graphs_in, narrow_share, run_truly, tensor_types

SHARE_OF_LARGEST = {"float16": 0.02, "bfloat16": 0.08}
LARGE = ["resnet50", "convnext_small", "bert", "llama", "llama_hfcast"]


def assert_typed_with_few_casts(path="out.onnx"):
    graphs = list(graphs_in(onnx.load(path).graph))
    types = {name: code for graph in graphs for name, code in tensor_types(graph).items()}
    nodes = [node for graph in graphs for node in graph.node]
    assert {name for node in nodes for name in node.output if name} <= set(types)
    floats = (TensorProto.FLOAT, *NARROW)
    casts = [n for n in nodes if n.op_type == "Cast" and types[n.output[0]] in floats]
    pairs = [(n.input[0], types[n.output[0]]) for n in casts if types.get(n.input[0]) in floats]
    assert len(set(pairs)) == len(pairs)
    assert all(types[source] != to for source, to in pairs)
    assert not {source for source, _ in pairs} & {n.output[0] for n in casts}


def assert_converts_well(original, feeds, to):
    convert(original, to, "--compute")
    if passes_checker(original):
        check_fully()
    assert_typed_with_few_casts()
    expected = run(original, feeds)
    assert_close(run_truly("out.onnx", feeds), expected, SHARE_OF_LARGEST[to])
    if to == "float16":
        assert interface("out.onnx") == interface(original)
        for optimise in (True, False):
            assert_close(run("out.onnx", feeds, optimise), expected, SHARE_OF_LARGEST[to])


def test_the_oracle_overflows_where_a_gpu_would():
    model = parse("""g (float16[3] x) => (float16[3] y) <float16[3] square, float16[3] root> {
        square = Mul(x, x)  root = Sqrt(square)  y = Div(root, x) }""")
    (result,) = run_truly(model, {"x": np.array([300, 1e-4, 3], np.float32)})
    assert result.tolist() == [np.inf, 0, 1]


@pytest.mark.parametrize("to", SHARE_OF_LARGEST)
@pytest.mark.parametrize("name", NAMES)
def test_tricky_model(tricky, name, to):
    original, feeds = model_and_feeds(tricky / name)
    assert_converts_well(original, feeds, to)
    assert narrow_share("out.onnx") == (0.5 if name == "qdq_scales" else 1)


@pytest.mark.parametrize("flags", ["--compute", ""])
@pytest.mark.parametrize("name", NAMES)
def test_tricky_model_with_16_bit_inputs_and_outputs(tricky, name, flags):
    original = tricky / name / "model.onnx"
    convert(original, "float16", "--convert-io", *flags.split())
    if passes_checker(original):
        check_fully()
    for ports, before in zip(interface("out.onnx"), interface(original), strict=True):
        # Without --compute, a node needs the float32 in an optional, which cannot be cast.
        kept = {"bias"} if name == "optional_values" and not flags else set()
        assert ports == [(n, t if n in kept else t.replace("float", "float16")) for n, t in before]


@pytest.mark.long
@pytest.mark.parametrize("to", SHARE_OF_LARGEST)
@pytest.mark.parametrize("name", LARGE)
def test_large_model(large_model, name, to):
    original = large_model(name)
    assert_converts_well(original, dict(np.load(original.with_suffix(".npz"))), to)
    assert narrow_share("out.onnx") >= 0.95


def narrowed(values):
    if isinstance(values, list):
        return [narrowed(element) for element in values]
    with np.errstate(over="ignore"):
        return values if values is None else values.astype(np.float16)


# --narrow=* puts in 16 bits all that the schemas allow, however little it pays.
@pytest.mark.parametrize("flags", ["", "--narrow=* --convert-io"])
@pytest.mark.parametrize("folder", backend_models.cases(every=12))
def test_backend_model_checks_loads_and_runs(folder, flags):
    model, feeds = backend_models.load(folder)
    expected = list(flatten(run_or_skip(model, feeds)))
    result = convert(model, "float16", "--compute", *flags.split())
    if passes_checker("in.onnx"):
        check_fully()
    feeds |= {name: narrowed(feeds[name]) for name in result["converted_io"] if name in feeds}
    for optimise in (True, False):
        outputs = list(flatten(run("out.onnx", feeds, optimise)))
        assert len(outputs) == len(expected)
        if flags or is_random(model):
            continue
        for got, want in zip(outputs, expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                largest = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=0, atol=0.02 * largest)
