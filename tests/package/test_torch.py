"""Tensors in, tensors out."""

import copy
import dataclasses
import pickle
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


@pytest.mark.parametrize("name", ["float64", "bfloat16", "float8_e4m3fn"])
def test_a_cast_has_the_gradient_that_torch_gives_its_own(torch, name):
    x, factors = torch.randn(5, 3, requires_grad=True), torch.randn(5, 3)
    found, expected = (
        torch.autograd.grad((x + narrow(x, getattr(torch, name)).float() * factors).sum(), x)
        for narrow in (fewbits.cast, torch.Tensor.to)
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
@pytest.mark.parametrize("shape", [(20, 64), (64,)])
@pytest.mark.parametrize("kind", ["tensor", "array"])
def test_a_product_has_the_gradients_of_the_dequantised_one(torch, kind, shape, dtype):
    w = torch.randn(shape, requires_grad=True)
    packed = fewbits.quantize(w if kind == "tensor" else w.detach().numpy(), "int4")
    values = torch.as_tensor(packed.dequantize())
    x = torch.randn(2, 3, 64, dtype=getattr(torch, dtype), requires_grad=True)

    def gradients(product):
        loss = product(x).square().sum() + x.sum()
        (first,) = torch.autograd.grad(loss, x, create_graph=True)
        return first, *torch.autograd.grad(first.sum(), x)

    for ours, theirs in [
        (packed.linear, lambda x: x.float() @ values.t()),
        (lambda x: packed @ x.mT, lambda x: values @ x.float().mT),
        (lambda x: packed @ x[0, 0], lambda x: values @ x[0, 0].float()),
    ]:
        torch.testing.assert_close(gradients(ours), gradients(theirs), rtol=0.01, atol=0.01)


def test_a_derivative_that_cannot_be_given_is_an_error(torch):
    x = torch.ones(64, requires_grad=True)
    packed = fewbits.quantize(torch.randn(4, 64), "int8")
    with pytest.raises(RuntimeError, match="leaf"):
        fewbits.cast(x.detach(), "float32", out=x)
    with pytest.raises(ValueError, match=r"scales\.detach"):
        dataclasses.replace(packed, scales=packed.scales.clone().requires_grad_())
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        packed.linear(forward.make_dual(torch.ones(64), torch.ones(64)))


def test_backward_notices_a_write_to_what_it_needs(torch):
    x, saved = torch.ones(4, requires_grad=True), torch.ones(2, 4)
    scales = torch.ones(1)
    packed = fewbits.Quantized("int8", "channel", [4], torch.ones(4, dtype=torch.int8), scales)
    losses = [(x * saved).sum(), x.square().sum(), packed.linear(x)]
    fewbits.cast(torch.zeros(4), "float32", out=saved[1])
    with torch.no_grad():
        fewbits.cast(torch.zeros(4), "float32", out=x)
    scales *= 2
    for loss in losses:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_out_takes_over_the_gradient_of_what_it_is_given(torch):
    old, new = (torch.ones(2, requires_grad=True) for _ in range(2))
    out = old * 3
    fewbits.cast(new.half(), "float32", out=out).sum().backward()
    assert (old.grad.tolist(), new.grad.tolist()) == ([0, 0], [1, 1])


def test_a_result_with_a_gradient_can_be_changed_in_place(torch):
    x = torch.tensor([1.0, -1.0], requires_grad=True)
    packed = fewbits.quantize(torch.eye(2), "bf16")
    packed.linear(fewbits.cast(x, "fp16").mul_(2)).relu_().sum().backward()
    assert x.grad.tolist() == [2, 0]


def test_out_may_be_any_kind_of_tensor(torch):
    with torch.inference_mode():
        for out in (torch.zeros(2), torch.zeros(2, dtype=torch.cfloat).conj().imag):
            fewbits.cast(torch.ones(2), "float32", out=out)
            assert out.tolist() == [1, 1]


@pytest.mark.parametrize("scheme", ["fp8", "nvfp4", "mxfp6_e2m3", "bf16"])
def test_a_duplicate_holds_tensors_too(torch, scheme):
    packed = fewbits.quantize(torch.randn(4, 64), scheme)
    assert torch.equal(copy.deepcopy(packed).dequantize(), packed.dequantize())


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


@pytest.mark.parametrize("scheme", ["fp8", "nvfp4", "mxfp8", "int4"])
def test_a_quantised_tensor_survives_a_pickle(scheme):
    import torch

    packed = fewbits.quantize(torch.linspace(-1, 2, 256).reshape(4, 64), scheme)
    again = pickle.loads(pickle.dumps(packed))
    assert (again.elements.dtype, again.scales.dtype) == (
        packed.elements.dtype,
        packed.scales.dtype,
    )
    assert torch.equal(again.dequantize(), packed.dequantize())
