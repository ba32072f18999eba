"""Conversions against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

MAIN = "float16 bfloat16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz"
OTHERS = "float8_e4m3 float8_e3m4 float8_e4m3b11fnuz float6_e2m3fn float6_e3m2fn float4_e2m1fn"
SIGNED = f"{MAIN} {OTHERS}".split()


def every_value(name):
    return (
        np.arange(2 ** ml_dtypes.finfo(name).bits).astype(f"u{np.dtype(name).itemsize}").view(name)
    )


def floats_to_try(name):
    """Each tie with both neighbours, and seeded random bits."""
    values = np.unique(every_value(name).astype(np.float64))
    ties = ((values[:-1] + values[1:]) / 2).astype(np.float32).view(np.uint32)
    noise = np.random.default_rng(0).integers(2**32, size=100_000, dtype=np.uint32)
    return np.concatenate([ties - 1, ties, ties + 1, noise]).view(np.float32)


def assert_same(actual, expected):
    actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("name", [*SIGNED, "float8_e8m0fnu"])
def test_every_code_has_the_same_value(fewbits, name):
    assert_same(fewbits.convert(every_value(name), "float32"), every_value(name))


@pytest.mark.parametrize("name", SIGNED)
def test_floats_round_the_same(fewbits, name):
    x = floats_to_try(name)
    if ml_dtypes.finfo(name).bits < 8:
        x = x[~np.isnan(x)]  # ml_dtypes makes zero of NaN, where ONNX says the largest value.
    assert_same(fewbits.convert(x, name), x.astype(name))


@pytest.mark.parametrize("name", MAIN.split())
def test_saturating_is_clamping_first(fewbits, name):
    x = floats_to_try(name)
    largest = np.float32(ml_dtypes.finfo(name).max)
    clamped = np.clip(x, -largest, largest)
    assert_same(fewbits.convert(x, name, "finite"), clamped.astype(name))
    assert_same(
        fewbits.convert(x, name, "keep_inf"), np.where(np.isinf(x), x, clamped).astype(name)
    )


@pytest.mark.parametrize("source", MAIN.split())
@pytest.mark.parametrize("target", MAIN.split())
def test_narrow_types_convert_the_same(fewbits, source, target):
    x = every_value(source)
    assert_same(fewbits.convert(x, target), x.astype(np.float32).astype(target))
