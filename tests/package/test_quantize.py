"""`quantize` against NumPy models of the schemes."""

import copy
import dataclasses
import json
import pickle
from types import SimpleNamespace

import fewbits
import ml_dtypes
import numpy as np
import pytest

F32 = np.float32
SCALES = [None, "tensor", "channel", "tile", "block:48", "block:7"]
CHOICES = [(name, None) for name in ["mxfp8", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4"]]
CHOICES += [(name, None) for name in ["nvfp4", "fp16", "bf16", "float6_e3m2fn", "float4_e2m1fn"]]
CHOICES += [(name, scale) for name in ["fp8", "e5m2", "int8", "int4"] for scale in SCALES]
CHOICES += [("fp8", "none"), ("fp16", "channel")]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, F32)


def elements_of(packed):
    rows = packed.elements.reshape(-1, packed.elements.shape[-1])
    if rows.dtype != np.uint8:
        return rows.astype(F32)
    codes = np.stack([rows & 15, rows >> 4], -1).reshape(len(rows), -1)[:, : packed.shape[-1]]
    return codes.view("int4" if packed.scheme == "int4" else "float4_e2m1fn").astype(F32)


def group_shape(packed, rows, columns):
    if packed.scale.startswith("block:"):
        return 1, int(packed.scale[6:])
    return {"tensor": (rows, columns), "tile": (128, 128)}.get(packed.scale, (1, columns))


def decoded(packed):
    """What the manual says that the arrays mean."""
    values = elements_of(packed)
    if packed.scale != "none":
        height, width = group_shape(packed, *values.shape)
        scales = packed.scales.reshape(-1, packed.scales.shape[-1]).astype(F32)
        row, column = np.indices(values.shape)
        values = values * (scales * F32(packed.tensor_scale))[row // height, column // width]
    return values.reshape(packed.shape)


@pytest.mark.parametrize("shape", [(77,), (130, 192), (2, 3, 50), (5, 33)])
@pytest.mark.parametrize(("scheme", "scale"), CHOICES)
def test_the_arrays_hold_the_values_and_products_follow_them(scheme, scale, shape):
    w = normal(*shape)
    packed = fewbits.quantize(w, scheme, scale)
    values = decoded(packed)
    np.testing.assert_array_equal(packed.dequantize(), values)
    np.testing.assert_array_equal(packed.dequantize("fp16"), values.astype(np.float16))
    bound = 0.2 if scheme in ("int4", "mxfp4", "nvfp4", "float4_e2m1fn") else 0.07
    assert np.linalg.norm(values - w) < bound * np.linalg.norm(w)
    if w.ndim > 2:
        return
    for x in (normal(shape[-1], seed=1), normal(shape[-1], 6), normal(2, shape[-1], 3)):
        np.testing.assert_allclose(packed @ x, values @ x, atol=1e-4, strict=True)
    x = normal(2, 3, shape[-1])
    np.testing.assert_allclose(packed.linear(x.astype(float)), x @ values.T, atol=1e-4, strict=True)
    np.testing.assert_allclose(packed.linear(x, products="int8"), x @ values.T, atol=0.5)


@pytest.mark.parametrize("scale", ["tensor", "channel", "tile", "block:48"])
@pytest.mark.parametrize(("scheme", "top"), [("fp8", 448), ("int8", 127)])
def test_a_standard_scale_takes_the_largest_magnitude_to_the_top(scheme, top, scale):
    w = normal(1000, 700)
    packed = fewbits.quantize(w, scheme, scale, scale_rule="standard", threads=3)
    height, width = group_shape(packed, *w.shape)
    largest = np.maximum.reduceat(np.abs(w), range(0, 1000, height))
    largest = np.maximum.reduceat(largest, range(0, 700, width), axis=1)
    np.testing.assert_array_equal(packed.scales, largest / F32(top))
    row, column = np.indices(w.shape)
    scaled = w / packed.scales[row // height, column // width]
    expected = np.rint(scaled) if scheme == "int8" else scaled.astype(ml_dtypes.float8_e4m3fn)
    np.testing.assert_array_equal(elements_of(packed), expected.astype(F32))


@pytest.mark.parametrize(
    ("scheme", "scale"),
    [(name, None) for name in ["mxfp4", "nvfp4", "fp16", "bf16"]]
    + [(name, scale) for name in ["fp8", "int4"] for scale in SCALES],
)
def test_threads_strides_and_byte_order_change_nothing(scheme, scale):
    w, x = normal(1200, 480), normal(480, 9)
    one = fewbits.quantize(w, scheme, scale, threads=1)
    other = fewbits.quantize(np.asfortranarray(w).astype(">f4"), scheme, scale, threads=3)
    assert pickle.dumps(other) == pickle.dumps(one)
    np.testing.assert_array_equal(other.dequantize(threads=3), decoded(one))
    np.testing.assert_allclose(other @ x, decoded(one) @ x, atol=1e-3)


@pytest.mark.parametrize("scheme", ["int4", "nvfp4", "mxfp8"])
def test_least_error_has_less_error(scheme):
    w = normal(64, 256).astype(ml_dtypes.bfloat16)
    standard, least = (
        np.linalg.norm(fewbits.quantize(w, scheme, scale_rule=rule).dequantize() - w.astype(F32))
        for rule in ("standard", "least_error")
    )
    assert least < 0.97 * standard


@pytest.mark.parametrize("shape", [(33,), (5, 96), (2, 3, 70)])
@pytest.mark.parametrize("scale", [None, "channel", "tensor"])
@pytest.mark.parametrize("name", ["int4", "int8"])
def test_zero_points_are_stored_as_the_elements_are(name, scale, shape):
    w = normal(*shape) + 3
    packed = fewbits.quantize(w, f"{name},zero_point,scales:float16", scale)
    assert packed.scales.dtype == np.float16
    elements, zeros = (
        elements_of(SimpleNamespace(elements=part, scheme=name, shape=lengths))
        for part, lengths in [(packed.elements, shape), (packed.zero_points, packed.scales.shape)]
    )
    height, width = group_shape(packed, *elements.shape)
    row, column = np.indices(elements.shape)
    group = row // height, column // width
    values = (elements - zeros[group]) * packed.scales.reshape(zeros.shape)[group]
    np.testing.assert_array_equal(packed.dequantize(), values.reshape(shape))
    symmetric = fewbits.quantize(w, name, scale).dequantize()
    assert np.linalg.norm(packed.dequantize() - w) < 0.8 * np.linalg.norm(symmetric - w)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(packed)).dequantize(), values.reshape(shape)
    )
    if len(shape) == 2:
        np.testing.assert_allclose(packed @ w[0], values @ w[0], rtol=1e-5)
    with pytest.raises(ValueError, match="zero_points cannot be None"):
        fewbits.Quantized(packed.scheme, packed.scale, shape, packed.elements, packed.scales)


def test_the_text_of_a_scheme_may_give_its_groups():
    w = normal(40, 96)
    assert fewbits.quantize(w, "int4,block:48").scale == "block:48"
    tiled = fewbits.quantize(w, "fp8,tile:16x32")
    assert (tiled.scale, tiled.scales.shape) == ("tile:16x32", (3, 3))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(tiled)).dequantize(), tiled.dequantize()
    )
    with pytest.raises(ValueError, match="says itself"):
        fewbits.quantize(w, "int4,block:48", "channel")


def test_an_infinity_follows_the_policy():
    x = F32([1, np.inf])
    assert fewbits.quantize(x, "e5m2", saturation="keep_inf").dequantize()[1] == np.inf
    assert fewbits.quantize(x, "e5m2", saturation="finite").dequantize()[1] == 1
    np.testing.assert_allclose(fewbits.quantize(x, "int8", saturation="finite").dequantize(), 1)
    assert np.isnan(fewbits.quantize(x, "mxfp8", saturation="finite").dequantize()).all()


@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan, 1e6, 1e300])
@pytest.mark.parametrize(("scheme", "scale"), CHOICES)
def test_an_extreme_value_comes_back_or_is_refused(scheme, scale, odd):
    w = normal(3, 64).astype(float)
    w[2, 5] = odd
    if np.isnan(odd):
        is_held = scheme in ("fp16", "bf16", "fp8", "e5m2")
    elif np.isinf(odd):
        is_held = scheme in ("fp16", "bf16", "e5m2")
    else:
        is_held = odd == 1e6 and (scheme, scale) not in [("fp16", None), ("fp8", "none")]
    if not is_held:
        with pytest.raises(ValueError, match=r"1 of 192 values .*saturation"):
            fewbits.quantize(w, scheme, scale)
        return
    back = fewbits.quantize(w, scheme, scale).dequantize()
    np.testing.assert_allclose(back[2, 5], odd, rtol=0.25)
    assert np.isfinite(back).sum() == np.isfinite(w).sum()


def test_overflow_is_judged_after_rounding_and_found_by_any_thread():
    w = np.full(1 << 20, 65519, F32)
    assert fewbits.quantize(w, "fp16", threads=3).dequantize()[-1] == 65504
    w[[0, -1]] = 65520
    with pytest.raises(ValueError, match="2 of 1048576 values overflow float16"):
        fewbits.quantize(w, "fp16", threads=3)


def as_codes(part):
    is_narrow_float = part.dtype not in (F32, np.int8)
    return part.view(f"u{part.itemsize}") if is_narrow_float else part


def swapped(part):
    codes = as_codes(part)
    return codes.astype(codes.dtype.newbyteorder())


def through_npy(part):
    """np.save keeps only the size of a type that NumPy lacks."""
    return part if part.dtype.isbuiltin == 1 else part.view(f"V{part.itemsize}")


STORAGE = {
    "codes": as_codes,
    "swapped": swapped,
    "npy": through_npy,
    "json": lambda part: json.loads(json.dumps(part.tolist())),
    "doubles": lambda part: part.astype(float).astype(">f8"),
    "flat": np.ravel,
    "fortran": np.asfortranarray,
    "spaced": lambda part: np.repeat(part, 2, -1)[..., ::2],
}


@pytest.mark.parametrize("stored", STORAGE)
@pytest.mark.parametrize(
    "choice", ["int8", "int4", "fp8 tensor", "fp8 tile", "nvfp4", "mxfp6_e2m3", "bf16", "fp16"]
)
def test_stored_fields_give_the_same_object(choice, stored):
    packed = fewbits.quantize(normal(2, 3, 64), *choice.split())
    store = STORAGE[stored]
    again = fewbits.Quantized(
        packed.scheme.upper(),
        packed.scale,
        list(packed.shape),
        store(packed.elements),
        store(packed.scales),
        store(F32([packed.tensor_scale])),
    )
    assert repr(again) == repr(packed)
    for found, expected in [(again.elements, packed.elements), (again.scales, packed.scales)]:
        assert found.flags.c_contiguous
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()


def test_fields_that_are_right_are_not_copied():
    packed = fewbits.quantize(normal(4, 64), "fp8")
    again = copy.copy(packed)
    assert np.shares_memory(again.elements, packed.elements)
    assert np.shares_memory(again.scales, packed.scales)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_is_checked_too(duplicate):
    packed = fewbits.quantize(normal(4, 64), "int8")
    expected = decoded(packed)
    vars(packed).update(shape=[4, 64], scales=packed.scales.astype(">f4"))
    np.testing.assert_allclose(duplicate(packed) @ np.eye(64), expected, rtol=1e-6)
    vars(packed).update(shape=[64, 4])
    with pytest.raises(ValueError, match="elements cannot have the shape"):
        duplicate(packed)


@pytest.mark.parametrize(
    ("scheme", "field", "change", "words"),
    [
        ("int8", "elements", np.transpose, r"shape \(64, 4\).* need \(4, 64\)"),
        ("int8", "elements", lambda part: part.view(np.uint8), "int8, not uint8"),
        ("int8", "elements", lambda part: (part * 2.0).astype(int).tolist(), "lacks some"),
        ("fp8", "elements", lambda part: part.view(np.int8), "float8_e4m3fn, not int8"),
        ("fp8", "elements", lambda part: part.view(np.uint8).tolist(), "not int64"),
        ("fp16", "elements", lambda part: part.view(ml_dtypes.bfloat16), "lacks some"),
        ("mxfp6_e2m3", "elements", lambda part: part.view(np.uint8) << 2, "low 6 bits"),
        ("int4", "scales", np.transpose, "scales cannot have the shape"),
        ("int8", "scales", np.transpose, "scales cannot have the shape"),
        ("int8", "scales", lambda part: part.view(np.int32), "float32, not int32"),
        ("int8", "scales", lambda part: part * np.float64([1e300]), "lacks some"),
        ("int8", "scales", lambda part: None, "scales cannot be None"),
        ("mxfp4", "scales", lambda part: part.astype(F32) * 3, "lacks some"),
        ("nvfp4", "tensor_scale", lambda value: None, "nvfp4 needs the tensor_scale"),
        ("nvfp4", "tensor_scale", lambda value: 0, "positive and finite"),
        ("nvfp4", "tensor_scale", lambda value: np.nan, "positive and finite"),
        ("nvfp4", "tensor_scale", str, "must hold float32"),
        ("int8", "tensor_scale", lambda value: 2, "only nvfp4"),
        ("int8", "shape", lambda shape: (8, 32), "elements cannot have the shape"),
        ("int8", "shape", lambda shape: (-4, -64), "no array has"),
        ("int8", "shape", lambda shape: (4.5, 64), "sequence of integers"),
        ("int8", "scale", lambda word: 32, "not int"),
    ],
)
def test_a_field_that_would_be_misread_is_named(scheme, field, change, words):
    packed = fewbits.quantize(normal(4, 64), scheme)
    with pytest.raises((TypeError, ValueError), match=words):
        dataclasses.replace(packed, **{field: change(getattr(packed, field))})


def test_wrong_usage_is_named():
    w = normal(4, 32)
    packed = fewbits.quantize(w, "nvfp4")
    assert packed.nbytes == 64 + 8
    for words, misuse in {
        "'int3' is not a scheme": lambda: fewbits.quantize(w, "int3"),
        "'row' is not a scale": lambda: fewbits.quantize(w, "int8", "row"),
        "from 1 to": lambda: fewbits.quantize(w, "int8", "block:0"),
        "each 16 values": lambda: fewbits.quantize(w, "nvfp4", "block:32"),
        "needs a scale": lambda: fewbits.quantize(w, "int8", "none"),
        "least_error": lambda: fewbits.quantize(w, "int8", scale_rule="best"),
        "empty": lambda: fewbits.quantize(w[:0], "int8"),
        "one axis": lambda: fewbits.quantize(1.0, "int8"),
        "32 values": lambda: packed @ normal(31),
    }.items():
        with pytest.raises(ValueError, match=words):
            misuse()
