"""Tensors in, tensors out."""

import subprocess
import sys

import fewbits
import pytest

pytestmark = pytest.mark.torch
NAMES = [
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
]


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.mark.parametrize("name", NAMES)
def test_cast_agrees_with_torch(torch, name):
    kind = getattr(torch, name)
    weights = torch.randn(30, 40, requires_grad=True)
    for x in (weights, weights.T[::3], weights[0, 0], weights.bfloat16(), weights[:0]):
        small = fewbits.cast(x, kind)
        assert small.dtype == kind
        assert torch.equal(small.float(), x.to(kind).float())
        out = torch.empty(x.shape)
        assert fewbits.cast(small, "float32", out=out) is out
        assert torch.equal(out, small.float())


@pytest.mark.parametrize("scheme", ["fp8", "int4", "nvfp4", "mxfp4", "mxfp6_e2m3", "bf16"])
def test_quantize_gives_tensors(torch, scheme):
    w, x = torch.randn(20, 64).bfloat16(), torch.randn(64, 3)
    packed = fewbits.quantize(w, scheme)
    assert torch.is_tensor(packed.elements) and torch.is_tensor(packed.scales)
    expected = fewbits.quantize(w.float().numpy(), scheme).dequantize()
    assert torch.equal(packed.dequantize(), torch.from_numpy(expected))
    torch.testing.assert_close(packed @ x, packed.dequantize() @ x)


def test_what_torch_cannot_give_or_hold_is_named(torch):
    with pytest.raises(TypeError, match="torch has no float6_e2m3fn"):
        fewbits.cast(torch.ones(3), "float6_e2m3fn")
    with pytest.raises(ValueError, match="on meta"):
        fewbits.cast(torch.ones(3, device="meta"), "fp8")


def test_a_sample_may_hold_tensors(torch, digits, feeds):
    tensors = {name: torch.from_numpy(array).bfloat16() for name, array in feeds.items()}
    found, expected = (fewbits.run(digits, sample)[0].argmax(1) for sample in (tensors, feeds))
    assert (found == expected).all()


@pytest.mark.parametrize("order", ["fewbits, torch, onnx", "onnx, torch, fewbits"])
def test_any_import_order_with_global_symbols(order, digits):
    program = f"""import os, sys; sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL); import {order}
print(fewbits.cast(torch.tensor(1e3), "fp8").item(), fewbits.check(onnx.load(sys.argv[1])).ok)"""
    assert subprocess.check_output([sys.executable, "-c", program, digits]) == b"448.0 True\n"
