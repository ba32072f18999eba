"""Every tricky model, in each kind of type and every form."""

import math

import numpy as np
import onnx
import pytest
from support import (
    check_fully,
    convert,
    epsilon,
    interface,
    onnx_type,
    passes_checker,
    run,
    tensors_in,
)
from tricky_models import NAMES, model_and_feeds

# Every float8 type gets the same nodes, and test_storage.py has the values of each.
FLOAT8 = ["float8_e4m3fn", "float8_e5m2fnuz"]
CHOICES = [(to, "--form=cast") for to in ("float16", "bfloat16", *FLOAT8)]
CHOICES += [(to, "--form=dequantize") for to in FLOAT8]
CHOICES += [
    ("float8_e4m3fn", f"--form={form} --scale={scale}")
    for form in ("cast", "dequantize")
    for scale in ("none", "tensor", "block:24")
]


@pytest.mark.parametrize(("to", "flags"), CHOICES)
@pytest.mark.parametrize("name", NAMES)
def test_weights_are_narrowed_and_outputs_stay_within_the_types_error(tricky, name, to, flags):
    original, feeds = model_and_feeds(tricky / name)
    convert(original, to, *flags.split())

    narrow = [t for t in tensors_in(onnx.load("out.onnx")) if t.data_type == onnx_type(to)]
    assert any(math.prod(tensor.dims) >= 2048 for tensor in narrow)
    if passes_checker(original):
        check_fully()
    assert interface("out.onnx") == interface(original)
    expected = run(original, feeds)
    # Any error before a QuantizeLinear can tip a value into the next step, of 1/32 times a weight.
    quantisation_step = 0.25 / 32 if name == "qdq_scales" else 0
    for optimise in (True, False):
        for got, want in zip(run("out.onnx", feeds, optimise), expected, strict=True):
            error = 2 * epsilon(to) * np.abs(want).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=0, atol=error + quantisation_step)


@pytest.mark.parametrize("form", ["cast", "dequantize"])
@pytest.mark.parametrize(("to", "share"), [("int8", 0.03), ("int4", 0.25)])
@pytest.mark.parametrize("name", NAMES)
def test_weights_become_integers_and_outputs_stay_close(tricky, name, to, share, form):
    original, feeds = model_and_feeds(tricky / name)
    result = convert(original, to, f"--form={form}")

    assert any(2 * entry["bytes_after"] <= entry["bytes_before"] for entry in result["converted"])
    if passes_checker(original):
        check_fully()
    assert interface("out.onnx") == interface(original)
    expected = run(original, feeds)
    for optimise in (True, False):
        for got, want in zip(run("out.onnx", feeds, optimise), expected, strict=True):
            assert got.shape == want.shape
            assert np.linalg.norm(got - want) <= share * np.linalg.norm(want)
