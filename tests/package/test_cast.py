"""`cast` against ml_dtypes, and against a search of each type's values."""

import itertools
import tracemalloc

import fewbits
import ml_dtypes
import numpy as np
import pytest

NARROW = ["float16", "bfloat16", "float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"]
NARROW += [f"float8_{name}" for name in ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e4m3", "e3m4"]]
NARROW += ["float8_e4m3b11fnuz"]
ALL = [*NARROW, "float8_e8m0fnu", "float32", "float64"]


def sample(*shape, seed=0):
    random = np.random.default_rng(seed)
    return np.float32(random.normal(size=shape) * 2.0 ** random.integers(-12, 12, shape))


def values_of(name):
    bits = ml_dtypes.finfo(name).bits
    codes = np.arange(2**bits).astype(f"u{np.dtype(name).itemsize}")
    with np.errstate(invalid="ignore"):
        values = codes.view(name).astype(np.float64)
    return np.unique(values[np.isfinite(values)])


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize(("old", "new"), list(itertools.product(ALL, NARROW)))
def test_every_pair_of_types_agrees_with_ml_dtypes(old, new):
    x = np.abs(sample(3000)) if old == "float8_e8m0fnu" else sample(3000)
    with np.errstate(all="ignore"):
        x = x.astype(old)
        x = x[np.isfinite(x.astype(np.float32))]
        assert_same(fewbits.cast(x, new, "none"), x.astype(np.float32).astype(new))
    assert_same(fewbits.cast(x, "float64"), x.astype(np.float64))


@pytest.mark.parametrize("name", NARROW)
def test_each_rounding_picks_the_right_neighbour(name):
    values = values_of(name)
    ties = (values[:-1] + values[1:]) / 2
    x = np.concatenate([ties, np.clip(sample(3000), values[0], values[-1])])
    below = values[np.searchsorted(values, x, "right") - 1]
    above = values[np.searchsorted(values, x)]
    inner, outer = np.where(x > 0, below, above), np.where(x > 0, above, below)
    nearest = np.where(abs(x - inner) < abs(x - outer), inner, outer)
    expected = {"upward": above, "downward": below, "toward_zero": inner, "nearest_away": nearest}
    for rounding, want in expected.items():
        found = fewbits.cast(x, name, rounding=rounding).astype(np.float64)
        np.testing.assert_array_equal(found, want, rounding)
    for source in (x, x.astype(np.float32)):
        found = fewbits.cast(source, name, rounding="stochastic", seed=1).astype(np.float64)
        assert ((found == below) | (found == above)).all()


def test_saturation():
    def cast(**policy):
        return fewbits.cast([1e9, -np.inf], "e5m2", **policy).astype(float).tolist()

    assert cast(saturation="finite") == [57344, -57344]
    assert cast() == cast(saturation="keep_inf") == [57344, -np.inf]
    assert cast(saturation="none") == [np.inf, -np.inf]


@pytest.mark.parametrize("rounding", ["nearest_even", "toward_zero", "stochastic"])
@pytest.mark.parametrize("new", [*NARROW, "float32", "float64"])
def test_an_infinity_stays_wherever_the_type_has_one(new, rounding):
    has_infinity = np.isinf(np.float32(np.inf).astype(new).astype(float))
    end = np.inf if has_infinity else float(ml_dtypes.finfo(new).max)
    for old in ["float8_e5m2", "float16", "bfloat16", "float32", "float64"]:
        found = fewbits.cast(np.float32([np.inf, -np.inf]).astype(old), new, rounding=rounding)
        assert found.astype(float).tolist() == [end, -end]


@pytest.mark.parametrize("old", ["float64", "float32", "float16"])
@pytest.mark.parametrize("new", ["fp8", "float8_e8m0fnu"])
def test_stochastic_rounding_is_unbiased_and_follows_its_seed_alone(old, new):
    def cast(x, **options):
        return fewbits.cast(x, new, rounding="stochastic", **options)

    x = np.full((1100, 1000), 1.03125, old)
    found = cast(x, seed=7, threads=1)
    assert found.astype(float).mean() == pytest.approx(1.03125, abs=1e-3)
    assert_same(cast(np.asfortranarray(x), seed=7, threads=3), found)
    assert_same(cast(x[:3], seed=7, out=np.empty((1000, 3), found.dtype).T), found[:3])
    assert cast(x, seed=8).tobytes() != found.tobytes()
    assert cast(x).tobytes() != cast(x).tobytes()


def misaligned(x):
    records = np.zeros(x.shape, [("pad", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


VIEWS = {
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, :, ::-3],
    "broadcast": lambda x: np.broadcast_to(x[:1, :, :1], x.shape),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "misaligned": misaligned,
    "empty": lambda x: x[:, :0],
    "scalar": lambda x: x[0, 0, 0, ...],
}


@pytest.mark.parametrize("shape", [(3, 5, 7), (3, 700, 500)])
@pytest.mark.parametrize("view", VIEWS)
def test_any_layout_on_either_side(view, shape):
    x = VIEWS[view](sample(*shape))
    expected = np.array(x, np.float32).astype(np.float16)
    assert_same(fewbits.cast(x, np.float16, "none", threads=3), expected)
    if view != "broadcast":
        out = VIEWS[view](np.zeros(shape, np.float16))
        assert fewbits.cast(x, "half", "none", out=out, threads=3) is out
        assert_same(out.astype(np.float16), expected)


def test_out_may_be_the_arrays_own_memory():
    x = sample(5000)
    expected = x.astype(ml_dtypes.bfloat16)
    out = x.view(ml_dtypes.bfloat16)[5000:]
    assert_same(fewbits.cast(x, ml_dtypes.bfloat16, out=out), expected)


@pytest.mark.parametrize("order", "CF")
def test_a_contiguous_array_is_not_copied(order):
    x = np.asarray(sample(500, 500), order=order)
    tracemalloc.start()
    small = fewbits.cast(x, "fp8")
    fewbits.cast(small, "float32", out=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert small.nbytes <= peak < 1.2 * small.nbytes


X = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"array": np.arange(4)}, TypeError, "int64, not floats"),
        ({"to": "float7"}, ValueError, "'float7' is not a type.*float6_e2m3fn"),
        ({"to": 8}, TypeError, "not as int"),
        ({"saturation": "clamp"}, ValueError, "none, finite, keep_inf"),
        ({"rounding": "up"}, ValueError, "upward"),
        ({"seed": 1}, ValueError, "stochastic"),
        ({"threads": -1}, ValueError, "threads"),
        ({"out": X.copy()}, TypeError, "out holds float32, not float16"),
        ({"out": np.ones(5, np.float16)}, ValueError, r"\(5,\), not \(4,\)"),
        ({"out": np.broadcast_to(np.float16(1), 4)}, ValueError, "read-only"),
        ({"out": np.lib.stride_tricks.as_strided(np.float16([1]), [4], [0])}, ValueError, "share"),
        ({"out": [0] * 4}, TypeError, "not list"),
    ],
)
def test_wrong_usage_is_named(options, error, words):
    with pytest.raises(error, match=words):
        fewbits.cast(**{"array": X, "to": "fp16"} | options)
