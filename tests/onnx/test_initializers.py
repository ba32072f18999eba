"""The thin rewriter's convert_initializers, through examples/narrow_model.cpp."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from random_graphs import random_graph
from support import (
    TYPES,
    arrays_in,
    assert_close,
    check_fully,
    epsilon,
    externalize,
    interface,
    normal,
    numpy_type,
    onnx_type,
    operators_in,
    parse,
    passes_checker,
    passthrough,
    run,
    save,
    tensors_in,
)
from tricky_models import NAMES, model_and_feeds

BUILD = Path(os.environ.get("FEWBITS_BUILD", Path(__file__).parents[2] / "build"))
FP8 = "float8_e4m3fn"
W = normal(32, 32, scale=0.2)
X = {"x": normal(32, 32, seed=1)}
TYPE = "float[32, 32]"


def attempt(model, to):
    command = [BUILD / "examples/narrow_model", save(model), "out.onnx", to]
    return subprocess.run(command, capture_output=True, text=True)


def narrow(model, to="float16"):
    """Writes out.onnx, and returns what became of each initializer."""
    done = attempt(model, to)
    assert done.returncode == 0, done.stderr
    if passes_checker("in.onnx"):
        check_fully()
    return dict(line.rsplit(": ", 1) for line in done.stdout.splitlines())


def graph(nodes, functions="", **initializers):
    text = f"g ({TYPE} x) => ({TYPE} y) {{ {nodes} }} {functions}"
    return parse(text, 19, 9, ', "local": 1', **initializers)


def with_opset_19(model):
    model.opset_import[0].version = 19
    return model


def assert_agrees(model, feeds, share):
    assert interface("out.onnx") == interface(model)
    for optimise in (True, False):
        assert_close(run("out.onnx", feeds, optimise), run(model, feeds), share, least=1)


@pytest.mark.parametrize("to", TYPES)
@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_the_values_are_those_that_ml_dtypes_gives(source, to):
    weight = (W / 100).astype(source)
    assert narrow(with_opset_19(passthrough(w=weight)), to) == {"w": "converted"}
    stored = arrays_in()
    scale = stored.get("w_scale", np.float32(1))
    expected = (weight / scale).astype(numpy_type(to))
    assert stored[f"w_{to}"].tobytes() == expected.tobytes()
    (seen,) = run("out.onnx")
    np.testing.assert_array_equal(seen, expected.astype(source) * scale, strict=True)
    assert np.linalg.norm(seen - weight) < epsilon(to) / 2 * np.linalg.norm(weight)
    assert onnx.load("out.onnx").ir_version == (9 if "8" in to else 8)


def test_tiny_float16_weights_go_to_float8():
    weight = (W / 1000).astype(np.float16)
    model = with_opset_19(passthrough(w=weight))
    assert narrow(model) == {}
    assert narrow(model, FP8) == {"w": "converted"}
    np.testing.assert_allclose(run("out.onnx")[0], weight, rtol=1 / 16, atol=1e-7, strict=True)


@pytest.mark.parametrize("to", ["float16", FP8])
@pytest.mark.parametrize("name", NAMES)
def test_a_tricky_model_computes_as_before(tricky, name, to):
    path, feeds = model_and_feeds(tricky / name)
    model = onnx.load(shutil.copytree(path.parent, Path("without_links")) / path.name)
    if to == FP8 and name in ("ir3_initializers_as_inputs", "tiny_epsilon"):
        model = onnx.version_converter.convert_version(model, 19)
    elif to == FP8:
        with_opset_19(model)
        for function in model.functions:
            with_opset_19(function)
    narrow(model, to)
    assert any(tensor.data_type == onnx_type(to) for tensor in tensors_in(onnx.load("out.onnx")))
    assert_agrees(model, feeds, 0.01 if to == "float16" else 0.25)


@pytest.mark.parametrize("seed", range(28))
def test_a_random_graph_computes_as_before(seed):
    model, feeds, _ = random_graph(seed)
    shares = (
        {"float16": 0.01, FP8: 0.3} if model.opset_import[0].version >= 19 else {"float16": 0.01}
    )
    for to, share in shares.items():
        narrow(model, to)
        assert_agrees(model, feeds, share)


def with_one(value, values=W):
    values = values.copy()
    values[0, 0] = value
    return values


@pytest.mark.parametrize(
    ("values", "to", "fate"),
    [
        (with_one(1e5), "float16", "overflow"),
        (with_one(np.finfo(np.float32).min), "bfloat16", "overflow"),
        (with_one(65504).astype(np.float16), FP8, "overflow"),
        (with_one(1e300, np.float64(W)), "bfloat16", "overflow"),
        (with_one(-np.inf), FP8, "infinity"),
        (with_one(-np.inf), "float8_e5m2", "converted"),
        (with_one(np.nan), FP8, "converted"),
        (W * 1e-9, "float16", "underflow"),
        (W * 1e-6, "float16", "underflow"),
        (np.float64(np.triu(W, 1)) * 1e-300, FP8, "underflow"),
        (with_one(1e9), FP8, "underflow"),
        (W * 1e-30, FP8, "converted"),
        (W * 0, FP8, "converted"),
        (np.round(W * 30000), "float16", "whole-numbers"),
        (np.round(W * 100), "float16", "converted"),
        (W[:31], "float16", "small"),
        (W.reshape(1, -1), FP8, "sensitive"),
    ],
)
def test_values_that_would_be_harmed_are_left(values, to, fate):
    assert narrow(with_opset_19(passthrough(w=values)), to) == {"w": fate}
    if fate == "converted":
        np.testing.assert_allclose(
            run("out.onnx")[0], values, epsilon(to), np.abs(values[1]).max() / 1e4
        )
    else:
        assert Path("out.onnx").read_bytes() == Path("in.onnx").read_bytes()


BRANCHES = """y = If<then_branch = t () => (float[32, 32] p) {{ {} }},
                     else_branch = e () => (float[32, 32] q) {{ q = Neg(x) }}>(yes)"""
LOOP = """y = Loop(two, , w) <body = b (int64 i, bool c, float[32, 32] s)
          => (bool d, float[32, 32] t) {{ d = Identity(c)  t = {} }}>"""
FUNCTION = '<domain: "local", opset_import: ["": 19]> F (a, b) => (c) {{ c = {} }}'


@pytest.mark.parametrize(
    ("nodes", "function", "in_16_bits", "in_8_bits"),
    [
        ("t = Transpose(w)  y = MatMul(x, t)", "", "converted", "converted"),
        ("e = Gather(w, rows)  y = Add(e, x)", "", "converted", "converted"),
        ("y = Add(x, w)", "", "converted", "sensitive"),
        ("m = MatMul(x, w)  y = Floor(m)", "", "converted", "converted"),
        ("y = Div(x, w)", "", "exact", "exact"),
        ("e = Equal(x, w)  y = Where(e, x, x)", "", "exact", "exact"),
        ("i = Cast<to = 7>(w)  y = Cast<to = 1>(i)", "", "exact", "exact"),
        ("f = Reshape(w, flat)  top = Gather(f, two)  y = Clip(x, , top)", "", "exact", "exact"),
        ("m = MatMul(x, w)  a = Add(m, x)  y = Sin(a)", "", "exact", "exact"),
        ("y = local.Unknown(x, w)", "", "exact", "exact"),
        ("y = local.F(x, w)", "MatMul(a, b)", "converted", "converted"),
        ("y = local.F(x, w)", "Mod<fmod = 1>(a, b)", "exact", "exact"),
        ("r = local.F(x, w)  y = Floor(r)", "Add(a, b)", "exact", "exact"),
        (BRANCHES.format("p = MatMul(x, w)"), "", "converted", "converted"),
        (BRANCHES.format("p = Floor(w)"), "", "exact", "exact"),
        (
            BRANCHES.format("p = Identity(w)").replace("y =", "r =") + " y = Floor(r)",
            "",
            "exact",
            "exact",
        ),
        (LOOP.format("MatMul(s, x)"), "", "converted", "converted"),
        (LOOP.format("Floor(s)"), "", "exact", "exact"),
    ],
)
def test_a_weight_is_rounded_only_for_readers_that_bear_it(nodes, function, in_16_bits, in_8_bits):
    others = {
        "rows": np.arange(32),
        "flat": np.int64([-1]),
        "two": np.int64(2),
        "yes": np.array(True),
    }
    model = graph(nodes, function and FUNCTION.format(function), w=W, **others)
    assert narrow(model) == {"w": in_16_bits}
    assert narrow(model, FP8) == {"w": in_8_bits}


def test_an_input_keeps_its_default_but_in_ir_3_it_is_a_constant():
    model = parse(f"g ({TYPE} x, {TYPE} w) => ({TYPE} y) {{ y = MatMul(x, w) }}", 8, 4, w=W)
    assert narrow(model) == {"w": "input"}
    model.ir_version = 3
    assert narrow(model) == {"w": "converted"}
    assert_agrees(model, X, 0.01)


@pytest.mark.parametrize(("name", "fate"), [("w", "shadowed"), ("w_float16", "converted")])
def test_a_branch_with_an_initializer_of_its_own(name, fate):
    branches = BRANCHES.format(f"p = MatMul(m, {name})")
    model = graph(f"m = MatMul(x, w)  {branches}", w=W)
    model.graph.input.append(helper.make_tensor_value_info("yes", onnx.TensorProto.BOOL, []))
    model.graph.node[1].attribute[0].g.initializer.append(numpy_helper.from_array(-W, name))
    assert narrow(model) == {"w": fate, name: fate}
    assert_agrees(model, X | {"yes": np.array(True)}, 0.01)


def test_an_annotated_scale_stays_exact():
    model = passthrough(w=W)
    annotation = model.graph.quantization_annotation.add(tensor_name="x")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="w")
    assert narrow(model) == {"w": "exact"}


def test_what_is_external_sparse_or_trained_is_left():
    model = graph("y = MatMul(x, w)", w=W)
    model.training_info.add().update_binding.add(key="w", value="new_w")
    assert narrow(model) == {"w": "trained"}

    model.ClearField("training_info")
    Path("w.bin").write_bytes(externalize(model.graph.initializer[0], "w.bin"))
    values, places = (
        numpy_helper.from_array(W.ravel(), "s"),
        numpy_helper.from_array(np.arange(W.size)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, W.shape))
    assert narrow(model) == {"w": "not-loaded", "s": "sparse"}
    assert operators_in() == ["MatMul"]


@pytest.mark.parametrize(
    ("opset", "to", "words"),
    [
        (5, "float16", "needs opset 6, but the model has 5"),
        (12, "bfloat16", "needs opset 13, but the model has 12"),
        (18, FP8, "needs opset 19, but the model has 18"),
        (19, "float32", "cannot store initializers as float32"),
        (19, "float8_e3m4", "cannot store initializers as float8_e3m4"),
    ],
)
def test_what_cannot_be_done_is_refused(opset, to, words):
    model = passthrough(w=W)
    model.opset_import[0].version = opset
    done = attempt(model, to)
    assert done.returncode == 1 and words in done.stderr
