"""`quantize(..., inputs=...)`, which is the quantiser behind every kind of calibration."""

import fewbits
import ml_dtypes
import numpy as np
import pytest
from gguf_files import TYPES, dequantize

BLOCKS = [f"gguf_{name}" if name.endswith("fp4") else name for name in TYPES]
PLANES = ["int4", "int8", "nvfp4", "mxfp4", "mxfp8", "mxfp6_e2m3", "fp8", "fp8,tensor", "fp8,tile"]
PLANES += ["int4,channel", "int4,block:16", "int4,block:128", "int4,block:192", "int4,zero_point"]
PLANES += ["int8,channel,zero_point", "int4,scales:float16", "int4,scales:bfloat16", "int4,tensor"]


def layer(rows=150, columns=512, count=3000):
    """Weights, and two sets of inputs whose columns differ in size and mostly move together."""
    random = np.random.default_rng(0)
    mixing = random.standard_normal((24, columns))
    x = random.standard_normal((count, 24)) @ mixing + random.standard_normal((count, columns))
    x = np.float32(x * np.exp(random.standard_normal(columns) / 2))
    return random.standard_normal((rows, columns), np.float32) / 8, x[500:], x[:500]


def output_error(packed, w, x):
    return np.linalg.norm(np.float64(x) @ (packed.dequantize() - np.float64(w)).T)


@pytest.mark.parametrize("scheme", PLANES + BLOCKS)
def test_other_inputs_of_that_kind_get_better_outputs_from_the_same_format(scheme):
    w, x, others = layer()
    plain, fitted = fewbits.quantize(w, scheme), fewbits.quantize(w, scheme, inputs=x)
    assert output_error(fitted, w, others) < 0.6 * output_error(plain, w, others)
    assert (fitted.scale, fitted.nbytes) == (plain.scale, plain.nbytes)
    if scheme in BLOCKS:
        stored = dequantize(fitted.elements, scheme.removeprefix("gguf_"))
        assert np.array_equal(stored, fitted.dequantize())


def test_under_fixed_scales_it_is_the_textbook_method_with_the_inverse():
    w, x, _ = layer(rows=40, columns=300)
    found = fewbits.quantize(w, "int4", "channel", inputs=x, scale_rule="standard")
    scales = np.float64(found.scales[:, 0])
    np.testing.assert_allclose(scales, np.abs(w).max(1) / 7, 1e-6)
    h = np.float64(x).T @ x
    usual = np.sort((x * x).sum(1))[len(x) // 2] * len(x) / 300
    inverse = np.linalg.inv(h + np.eye(300) * usual * (0.15 + 300 / len(x)))
    moved, expected = np.float64(w), np.empty(w.shape)
    for j in np.argsort(-np.diag(h)):
        expected[:, j] = np.rint(moved[:, j] / scales).clip(-8, 7) * scales
        moved -= np.outer(moved[:, j] - expected[:, j], inverse[j] / inverse[j, j])
        inverse -= np.outer(inverse[j], inverse[j]) / inverse[j, j]
    # A value on a tie may send the rest of its row another way.
    assert np.isclose(found.dequantize(), expected).all(1).mean() >= 0.9


@pytest.mark.parametrize("scheme", ["int4", "nvfp4", "q4_k"])
def test_threads_and_the_form_of_the_inputs_change_nothing(scheme):
    w, x, _ = layer(rows=1200)
    expected = fewbits.quantize(w, scheme, inputs=x, threads=1).dequantize()
    for inputs in (x.reshape(5, -1, 512), np.float64(x).T.copy().T, [x[:7], x[7:]], x * 2.0**-20):
        assert np.array_equal(
            fewbits.quantize(w, scheme, inputs=inputs, threads=3).dequantize(), expected
        )


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (130, 33), (5, 2100), (70,), (2, 3, 50)])
@pytest.mark.parametrize("scheme", ["int4", "int4,zero_point", "nvfp4", "int8,channel"])
def test_any_shape(shape, scheme):
    w, x, _ = layer(int(np.prod(shape[:-1])), shape[-1], 1500)
    fitted = fewbits.quantize(w.reshape(shape).astype(ml_dtypes.bfloat16), scheme, inputs=x)
    w = np.float32(w.astype(ml_dtypes.bfloat16))
    errors = [
        np.linalg.norm(x @ (q.dequantize().reshape(w.shape) - w).T)
        for q in (fitted, fewbits.quantize(w, scheme))
    ]
    assert errors[0] <= errors[1] * 1.05 + 1e-5


def test_a_few_huge_inputs_and_some_dead_columns_do_not_spoil_the_rest():
    w, x, others = layer()
    x[:, :40] = others[:, :40] = 0
    clean = output_error(fewbits.quantize(w, "int4", inputs=x), w, others)
    x[::256, 100:103] = 30_000
    fitted = fewbits.quantize(w, "int4", inputs=x)
    assert output_error(fitted, w, others) < 1.1 * clean
    assert np.abs(fitted.dequantize() - w)[:, :40].mean() < 0.02


@pytest.mark.parametrize("scheme", ["int4", "mxfp4", "q4_k"])
def test_a_row_that_cannot_be_calibrated_is_as_it_would_be_without(scheme):
    w, x, _ = layer(rows=8)
    w[0], w[1], w[2], w[3, 5] = 0, w[1] * 1e-30, w[2] * 1e30, np.inf
    plain, fitted = (
        fewbits.quantize(w, scheme, inputs=given, saturation="finite").dequantize()
        for given in (None, x)
    )
    np.testing.assert_array_equal(fitted[:4], plain[:4])
    assert np.array_equal(fitted[4:], fewbits.quantize(w[4:], scheme, inputs=x).dequantize())


def test_inputs_of_zeros_give_the_usual_search_and_say_so():
    w, x, _ = layer()
    with pytest.warns(UserWarning, match="usual search"):
        found = fewbits.quantize(w, "int4", inputs=0 * x)
    assert np.array_equal(found.dequantize(), fewbits.quantize(w, "int4").dequantize())


@pytest.mark.parametrize(
    ("scheme", "inputs", "words"),
    [
        ("int4", np.ones((512, 9)), r"512 values, so inputs cannot be \(512, 9\)"),
        ("int4", np.ones((0, 512)), "no vector"),
        ("int4", [], "no vector"),
        ("int4", np.full((2, 512), np.nan), "NaN"),
        ("int4", np.full((2, 512), 1e30), "beyond"),
        ("bf16", np.ones((2, 512)), "8 bits or fewer"),
    ],
)
def test_bad_inputs(scheme, inputs, words):
    with pytest.raises(ValueError, match=words):
        fewbits.quantize(layer()[0], scheme, inputs=inputs)
