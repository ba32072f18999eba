"""`fewbits edit`, against onnx and ONNX Runtime."""

import os
import subprocess
from pathlib import Path

import backend_models
import numpy as np
import onnx
import pytest
from command import codes, report
from onnx import helper
from support import check_fully, files_in, normal, operators_in, parse, passes_checker, run, save
from tricky_models import NAMES, model_and_feeds

W = normal(64, 48)


def edit(model, flags="", status=0):
    path = save(model) if isinstance(model, onnx.ModelProto) else model
    return report("edit", path, "out.onnx", *flags.split(), status=status)


def ports(result, side):
    return {port["name"]: port["shape"] for port in result[side]}


def classifier(batch="1"):
    return parse(
        f"""g (float[{batch}, 64] x, float[3] unused) => (float[{batch}, 48] y) {{
            [dense] h = MatMul(x, w)  [act] a = Relu(h)  y = Softmax(a) }}""",
        w=W,
    )


def test_a_model_is_cut_short_and_renamed():
    flags = "--add-output h --remove-output y --prune-inputs --rename h=logits --rename dense=fc"
    result = edit(classifier(), flags)
    check_fully()
    assert ports(result, "inputs") == {"x": [1, 64]}
    assert ports(result, "outputs") == {"logits": [1, 48]}
    assert (result["pruned"]["nodes"], result["pruned"]["inputs"]) == (2, 1)
    assert [node.name for node in onnx.load("out.onnx").graph.node] == ["fc"]
    x = normal(1, 64)
    np.testing.assert_allclose(run("out.onnx", {"x": x})[0], x @ W, atol=1e-5)


@pytest.mark.parametrize(("name", "shape"), [("h", [1, 48]), ("w", [64, 48])])
def test_a_value_becomes_an_input(name, shape):
    result = edit(classifier(), f"--add-input {name} --prune-inputs")
    check_fully()
    assert ports(result, "inputs") == {name: shape} | ({"x": [1, 64]} if name == "w" else {})
    x = normal(1, 64)
    feeds = {"x": x, "w": W} if name == "w" else {"h": x @ W}
    expected = run(classifier(), {"x": x, "unused": normal(3)})
    np.testing.assert_allclose(run("out.onnx", feeds), expected, atol=1e-5)


def test_removed_nodes_pass_their_input_on_and_the_output_keeps_its_name():
    result = edit(classifier(), "--remove-node act --remove-node y")
    check_fully()
    assert result["nodes"] == {"before": 3, "after": 1}
    assert ports(result, "outputs") == {"y": [1, 48]}
    x = normal(1, 64)
    np.testing.assert_allclose(run("out.onnx", {"x": x, "unused": normal(3)})[0], x @ W, atol=1e-5)


def test_an_output_takes_the_type_that_it_now_has():
    model = parse(
        "g (float[2, 3] x) => (int64[2] y) { n = Neg(x)  y = ArgMax<axis = 1, keepdims = 0>(n) }"
    )
    [output] = edit(model, "--remove-node y")["outputs"]
    assert (output["type"], output["shape"]) == ("float32", [2, 3])
    check_fully()


@pytest.mark.parametrize(
    ("before", "flags", "after"),
    [
        ("1", "--batch N", "N"),
        ("1", "--dim x:0=?", ""),
        ("1", "--batch 5", 5),
        ("N", "--batch 5", 5),
        ("N", "--dim N=5", 5),
        ("N", "--dim N=rows", "rows"),
    ],
)
def test_a_dimension_is_fixed_or_freed_all_through_the_model(before, flags, after):
    result = edit(onnx.shape_inference.infer_shapes(classifier(before)), flags)
    assert ports(result, "inputs") == {"x": [after, 64], "unused": [3]}
    assert ports(result, "outputs") == {"y": [after, 48]}
    check_fully()
    annotations = onnx.load("out.onnx").graph.value_info
    sizes = [info.type.tensor_type.shape.dim[0].dim_value for info in annotations]
    assert sizes == [5 if after == 5 else 0] * 2
    assert run("out.onnx", {"x": normal(5, 64), "unused": normal(3)})[0].shape == (5, 48)


@pytest.mark.parametrize(
    ("shape", "warns"), [([1, -1], True), ([1, 6], True), ([-1, 6], False), ([0, 6], False)]
)
def test_a_reshape_with_the_old_batch_size_is_named(shape, warns):
    model = parse(
        "g (float[1, 2, 3] x) => (float[1, 6] y) { [flat] y = Reshape(x, s) }", s=np.int64(shape)
    )
    findings = edit(model, "--batch N")["findings"]
    assert ["'flat'" in finding["message"] for finding in findings] == [True] * warns


def test_shapes_are_inferred_afresh_through_arithmetic_on_shapes():
    model = parse(
        """g (float[N, 4, 6] x) => (float[] y) <int64[9] r, float[1] gone> {
            s = Shape(x)  n = Gather(s, first)  t = Concat<axis = 0>(n, rest)
            r = Reshape(x, t)  y = Transpose(r) }""",
        first=np.int64([0]),
        rest=np.int64([2, 12]),
    )
    assert ports(edit(model, "--infer-shapes"), "outputs") == {"y": [12, 2, "N"]}
    check_fully()
    annotations = {info.name: info for info in onnx.load("out.onnx").graph.value_info}
    assert set(annotations) == {"s", "n", "t", "r"}
    assert annotations["r"] == helper.make_tensor_value_info(
        "r", onnx.TensorProto.FLOAT, ["N", 2, 12]
    )


def test_pruning_reaches_into_subgraphs_and_functions():
    model = parse(
        """g (float[2] x, bool c, float[2] spare) => (float[2] y)
            <float[2] k = {1, 2}, float[1] gone> {
            captured = Neg(x)  lost = Mul(x, k)
            y = If(c) <then_branch = t () => (float[2] u) {
                           dead = f.Unused(lost)  u = f.F(captured) },
                       else_branch = e () => (float[2] v) { v = Abs(x) }> }
        <domain: "f", opset_import: ["": 17]> F (a) => (b) { idle = Exp(a)  b = Sin(a) }
        <domain: "f", opset_import: ["": 17]> Unused (a) => (b) { b = Cos(a) }""",
        domains=', "f": 1',
    )
    result = edit(model, "--prune")
    assert result["pruned"] == {
        "nodes": 3,
        "initializers": 1,
        "inputs": 0,
        "functions": 1,
        "annotations": 1,
    }
    assert sorted(operators_in()) == ["Abs", "F", "If", "Neg", "Sin"]
    check_fully()


@pytest.mark.parametrize("name", NAMES)
def test_tidying_a_tricky_model_changes_no_result(tricky, name):
    original, feeds = model_and_feeds(tricky / name)
    result = edit(original, "--prune --infer-shapes --opset 21 --external-data per-tensor")
    assert result["opsets"]["ai.onnx"] == 21
    if passes_checker(original) or name in ("stale_value_info", "unsorted_nodes"):
        check_fully()
    for got, want in zip(run("out.onnx", feeds), run(original, feeds), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def misfits(model, values):
    """The outputs whose values do not have their declared shapes."""
    names = []
    for port, value in zip(model.graph.output, values, strict=True):
        if port.type.tensor_type.HasField("shape"):
            pairs = zip(port.type.tensor_type.shape.dim, value.shape, strict=True)
            if any(dim.HasField("dim_value") and dim.dim_value != size for dim, size in pairs):
                names.append(port.name)
    return names


@pytest.mark.parametrize("folder", backend_models.cases(every=40))
def test_inferred_shapes_are_those_that_onnx_runtime_computes(folder):
    model, feeds = backend_models.load(folder)
    if misfits(model, backend_models.run_or_skip(model, feeds)):
        pytest.skip("ONNX Runtime does not give the shapes that the original declares")
    edit(model, "--infer-shapes --prune")
    if passes_checker("in.onnx"):
        check_fully()
    inferred = onnx.load("out.onnx")
    inferred.graph.output.extend(inferred.graph.value_info)
    assert misfits(inferred, run(inferred, feeds, optimise=False)) == []


def test_a_loops_state_has_a_shape_only_if_no_round_changes_it():
    # `late` takes on the shape of `grown` one round after it.
    graph = """g (float[2, 3] x) => (float[] y) {
        same, grown, late = Loop(rounds, , x, x, x) <body = b
            (int64 i, bool c, float[] s, float[] g, float[] l)
            => (bool d, float[] s2, float[] g2, float[] l2)
            { d = Identity(c)  s2 = Tanh(s)  g2 = Concat<axis = 0>(g, s)  l2 = Neg(g) }>
        y = Concat<axis = 0>(same, grown, late) }"""
    edit(parse(graph, rounds=np.int64(2)), "--infer-shapes")
    inferred = onnx.load("out.onnx")
    types = {value.name: value.type.tensor_type for value in inferred.graph.value_info}
    assert [name for name in ("same", "grown", "late") if types[name].HasField("shape")] == ["same"]
    assert [dim.dim_value for dim in types["same"].shape.dim] == [2, 3]
    assert run(inferred, {"x": normal(2, 3)})[0].shape == (2 + 6 + 4, 3)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--add-output absent", "not-found", "'absent'"),
        ("--remove-node absent", "not-found", "'absent'"),
        ("--rename absent=b", "not-found", "'absent'"),
        ("--dim N=1", "not-found", "'N'"),
        ("--dim x:2=1", "edit", "no axis 2"),
        ("--remove-output h", "edit", "not an output"),
        ("--remove-output y", "edit", "no output"),
        ("--rename y=h", "edit", "node 'dense'"),
        ("--dim x:1=7", "shape-mismatch", "node 'dense'"),
        ("--opset 11", "opset", "17 to 11"),
        ("--opset 99", "opset", "17 to 99"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why_and_writes_nothing(flags, code, words):
    result = edit(classifier(), flags, status=1)
    assert codes(result) == [code]
    assert words in result["findings"][0]["message"]
    assert files_in() == ["in.onnx"]


@pytest.mark.parametrize(
    "flags", ["--batch=-1", "--dim N", "--dim N=", "--rename y", "--opset new"]
)
def test_wrong_usage(flags):
    edit(classifier(), flags, status=2)


@pytest.mark.skipif("FEWBITS_EDIT_MODEL" not in os.environ, reason="needs the built example")
@pytest.mark.parametrize("size", ["1,64", "1x64", "[8]", "N,64", "8.0", "+8", "1e3"])
@pytest.mark.parametrize("flag", ["--batch=", "--dim=N=", "--dim=x:0="])
def test_a_size_is_one_number_or_one_name(flag, size):
    assert size in edit(classifier("N"), flag + size, status=2)["findings"][0]["message"]


def test_the_example_gives_the_classifier_a_temperature():
    digits = Path(__file__).parents[2] / "examples/digits"
    subprocess.run(
        [os.environ["FEWBITS_EDIT_MODEL"], digits / "digits.onnx", "out.onnx"], check=True
    )
    check_fully()
    original, test_set = onnx.load(digits / "digits.onnx"), np.load(digits / "test_set.npz")
    probabilities, logits = run("out.onnx", {"pixels": test_set["pixels"].astype(np.float32)})
    weights = np.exp(logits / 2)
    np.testing.assert_allclose(probabilities, weights / weights.sum(1, keepdims=True), atol=1e-5)
    assert np.mean(logits.argmax(1) == test_set["labels"]) > 0.96
    assert Path("out.onnx").stat().st_size < 0.3 * original.ByteSize()
