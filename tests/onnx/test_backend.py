"""ONNX's own test models keep their outputs when their inputs are stored narrow."""

import backend_models
import ml_dtypes
import numpy as np
import onnx
import pytest
from backend_models import flatten, is_random, run_or_skip
from command import report
from onnx import numpy_helper
from support import (
    check_fully,
    convert,
    nodes_in,
    numpy_type,
    onnx_type,
    passes_checker,
    run,
    save,
    tensors_in,
)

CASES = backend_models.cases(every=12)


def exactly_held(values, to):
    largest = float(ml_dtypes.finfo(numpy_type(to)).max)
    in_range = np.where(np.isfinite(values), np.clip(values, -largest, largest), values)
    return in_range.astype(numpy_type(to)).astype(np.float32)


def with_inputs_as_weights(folder, held):
    model, feeds = backend_models.load(folder)
    graph = model.graph
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = held(numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    weights = []
    for port in list(graph.input):
        if port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT and port.name in feeds:
            values = held(feeds.pop(port.name))
            graph.initializer.append(numpy_helper.from_array(values, port.name))
            weights += [port.name] if values.size else []
            if model.ir_version >= 4:
                graph.input.remove(port)
    return model, feeds, weights


def insisting_on(weights):
    """Most are no layer's, and would stay wide."""
    return [f"--narrow={name}" for name in weights]


def assert_same_outputs(model, found, expected, atol):
    for got, want in zip(flatten(found), flatten(expected), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if is_random(model):
            continue
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=atol)
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("to", ["float16", "float8_e5m2"])
@pytest.mark.parametrize("folder", CASES)
def test_exactly_held_weights_are_narrowed_and_outputs_do_not_move(folder, to):
    model, feeds, weights = with_inputs_as_weights(folder, lambda x: exactly_held(x, to))
    expected = run_or_skip(model, feeds)
    flags = ["--min-elements=1", "--scale=none", *insisting_on(weights)]
    result = convert(model, to, *flags)

    converted = onnx.load("out.onnx")
    narrow = [t for t in tensors_in(converted) if t.data_type == onnx_type(to)]
    assert set(weights) <= {entry["name"] for entry in result["converted"]}
    assert len(narrow) >= len(weights)
    if passes_checker("in.onnx"):
        check_fully()
    inexact = any(entry["max_error"] for entry in result["converted"])
    if inexact:
        # The model has constants of its own that the type does not hold.
        keep = [f"--keep={e['name']}" for e in result["converted"] if e["max_error"]]
        run("out.onnx", feeds)
        convert("in.onnx", to, *flags, *keep)
    assert_same_outputs(model, run("out.onnx", feeds), expected, atol=1e-6)


def signs(values):
    """Integers of any width hold these, in blocks or channels that run along any axis."""
    return np.where(np.isfinite(values), np.sign(values), values)


@pytest.mark.parametrize("flags", ["int4", "int8 --form=dequantize"])
@pytest.mark.parametrize("folder", CASES)
def test_exactly_held_integers_leave_the_outputs_where_they_were(folder, flags):
    model, feeds, weights = with_inputs_as_weights(folder, signs)
    expected = run_or_skip(model, feeds)
    flags = [*flags.split(), "--min-elements=1", "--scale-rule=standard", *insisting_on(weights)]
    converted = convert(model, *flags)["converted"]
    if passes_checker("in.onnx"):
        check_fully()
    inexact = [f"--keep={entry['name']}" for entry in converted if entry["max_error"] > 1e-6]
    assert not inexact or any(node.op_type == "Constant" for node in nodes_in(model))
    if inexact:
        convert("in.onnx", *flags, *inexact)
    assert_same_outputs(model, run("out.onnx", feeds), expected, atol=1e-4)


@pytest.mark.parametrize("folder", CASES)
def test_check_finds_no_error_in_a_model_that_onnx_runtime_runs(folder):
    model, feeds = backend_models.load(folder)
    run_or_skip(model, feeds)
    assert report("check", save(model), "--target=onnxruntime")["ok"]
