"""Integers against NumPy, and what the scale rules lose of a published model's weights."""

import json

import ml_dtypes
import numpy as np
import pytest
from test_scaled import F32, block_maxima, weights

SCHEMES = ["int8", "int4", "mxfp8", "mxfp4", "nvfp4"]
RULES = ["standard", "no_clipping", "least_error"]


def round_trip(fewbits, x, scheme, rule):
    back, elements, scales = x.copy(), np.zeros(x.size, np.uint8), np.zeros(x.size // 32, F32)
    which = SCHEMES.index(scheme), RULES.index(rule)
    fewbits.call("round_trip_by_rule", back, elements, scales, x.size, *which)
    return back, elements, scales


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("scheme", "lowest", "highest"), [("int8", -127, 127), ("int4", -8, 7)])
def test_integers_are_the_nearest_under_their_scales(fewbits, scheme, lowest, highest, rule):
    x = weights(32 * 301)
    back, elements, scales = round_trip(fewbits, x, scheme, rule)
    if rule == "standard":
        largest = block_maxima(x, 32)
        np.testing.assert_array_equal(scales, np.where(largest == 0, 1, largest / F32(highest)))

    codes = np.clip(np.rint(x / scales.repeat(32)), lowest, highest).astype(np.int8)
    np.testing.assert_array_equal(back, codes * scales.repeat(32))
    stored = codes.view(np.uint8)
    if scheme == "int4":
        stored = stored[::2] & 15 | stored[1::2] << 4
    np.testing.assert_array_equal(elements[: stored.size], stored)


@pytest.fixture(scope="module")
def projections():
    """Every fifth of SmolLM2-135M-Instruct's. Downloads 269 MB."""
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    data = np.fromfile(path, np.uint8)
    start = 8 + int(data[:8].view("<u8")[0])
    header = json.loads(data[8:start].tobytes())
    names = sorted(name for name in header if name.endswith("proj.weight"))[::5]
    spans = (slice(*header[name]["data_offsets"]) for name in names)
    return [data[start:][span].view(ml_dtypes.bfloat16).astype(F32) for span in spans]


@pytest.mark.download
@pytest.mark.parametrize(
    ("scheme", "most"), list(zip(SCHEMES, [0.0055, 0.087, 0.027, 0.115, 0.083], strict=True))
)
def test_least_error_on_a_language_model(fewbits, projections, scheme, most):
    def error(rule):
        lost = (round_trip(fewbits, x, scheme, rule)[0] - x for x in projections)
        ratios = map(lambda a, b: np.linalg.norm(a) / np.linalg.norm(b), lost, projections)
        return np.mean(list(ratios))

    errors = [error(rule) for rule in RULES]
    print(scheme, *(f"{x:.3%}" for x in errors))
    assert errors[2] == min(errors) <= most
