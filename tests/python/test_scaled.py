"""Scaled tensors against a NumPy model, written from the formats' definitions."""

import ml_dtypes
import numpy as np
import pytest
from test_ml_dtypes import assert_same

F32 = np.float32


def weights(count, specials=False):
    """Stretches of very different size, some of them zero."""
    random = np.random.default_rng(count)
    sizes = np.repeat(2.0 ** random.integers(-12, 5, count) * (random.random(count) > 0.1), 40)
    x = (random.normal(size=count) * sizes[:count]).astype(F32)
    if specials:
        x[random.integers(count, size=3)] = [np.nan, np.inf, -np.inf]
    return x


def saturated(x, name):
    largest = F32(ml_dtypes.finfo(name).max)
    return np.clip(x, -largest, largest).astype(name)


def block_maxima(x, size):
    return np.maximum.reduceat(np.abs(x), range(0, x.size, size))


def unpacked(packed, count):
    return np.stack([packed & 15, packed >> 4], 1).ravel()[:count].view("float4_e2m1fn")


@pytest.mark.parametrize("specials", [False, True])
@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((1, 1, 5001), 0),
        ((1, 37, 128), 0),
        ((1, 9, 1000), 0),
        ((70, 131, 1), 0),
        ((3, 5, 7), 0),
        ((1, 700, 64), 0),
        ((1, 3, 20000), 0),
        ((5, 300, 1), 32),
        ((1, 9000, 1), 16),
        ((2, 70, 67), 32),
        ((4, 100, 1), 7),
        ((2, 3, 4), 8),
        ((2, 90, 1), 1),
    ],
)
def test_per_tensor_channel_and_block(fewbits, shape, block, specials):
    x = weights(np.prod(shape), specials).reshape(shape)
    finite = np.where(np.isfinite(x), np.abs(x), 0)
    if block:
        largest = np.maximum.reduceat(finite, range(0, shape[1], block), axis=1)
    else:
        largest = finite.max((0, 2), keepdims=True)
    scales = np.where(largest > 0, largest / F32(448), F32(1))
    spread = np.repeat(scales, block or 1, axis=1)[:, : shape[1]]
    elements = saturated(x / spread, "float8_e4m3fn")

    ours = np.empty_like(elements), np.empty_like(scales)
    fewbits.call("round_trip_grouped", x, *ours, np.array([*shape, block], np.uintp))
    assert_same(ours[0], elements)
    assert_same(ours[1], scales)
    assert_same(x, elements.astype(F32) * spread)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 4096, 10_001])
@pytest.mark.parametrize(
    ("size", "specials"), [(1, False), (1, True), (2.0**-120, False), (2.0**120, False)]
)
@pytest.mark.parametrize(
    ("recipe", "name", "top_exponent"),
    [
        ("mxfp8_e4m3", "float8_e4m3fn", 8),
        ("mxfp8_e5m2", "float8_e5m2", 15),
        ("mxfp4", "float4_e2m1fn", 2),
    ],
)
def test_mx(fewbits, recipe, name, top_exponent, size, specials, count):
    x = weights(count, specials) * F32(size)
    largest = block_maxima(x, 32).astype(np.float64)
    exponents = np.maximum(np.floor(np.log2(largest)) - top_exponent, -127)
    scales = np.where(np.isfinite(largest), 2**exponents, np.nan)
    spread = np.repeat(scales, 32)[:count]
    elements = saturated(np.where(np.isnan(spread), 0, x / spread).astype(F32), name)

    stored, stored_scales = np.empty(count, np.uint8), np.empty(scales.size, "float8_e8m0fnu")
    fewbits.call(f"round_trip_{recipe}", x, stored, stored_scales, count)
    assert_same(unpacked(stored, count) if recipe == "mxfp4" else stored.view(name), elements)
    assert_same(stored_scales, scales)
    assert_same(x, elements.astype(np.float64) * spread)


@pytest.mark.parametrize("count", [1, 15, 16, 17, 4096, 10_001])
@pytest.mark.parametrize(("size", "specials"), [(1, False), (1, True), (0, False)])
def test_nvfp4(fewbits, size, specials, count):
    x = weights(count, specials) * F32(size)
    tensor_scale = np.abs(x[np.isfinite(x)]).max(initial=0) / F32(6 * 448) or F32(1)
    largest = block_maxima(x, 16)
    scales = saturated(largest / (6 * tensor_scale), "float8_e4m3fn").astype(F32)
    scales = np.where(np.isfinite(largest), np.where(scales == 0, 1, scales), np.nan)
    spread = np.repeat(scales * tensor_scale, 16)[:count]
    elements = saturated(np.where(np.isnan(spread), 0, x / spread), "float4_e2m1fn")

    packed, stored_scales = (
        np.empty((count + 1) // 2, np.uint8),
        np.empty(scales.size, "float8_e4m3fn"),
    )
    stored_tensor_scale = np.empty(1, F32)
    fewbits.call("round_trip_nvfp4", x, packed, stored_scales, count, stored_tensor_scale)
    assert stored_tensor_scale == tensor_scale
    assert_same(stored_scales, scales)
    assert_same(unpacked(packed, count), elements)
    assert_same(x, elements.astype(F32) * spread)
