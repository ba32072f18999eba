"""`fewbits inspect`, against NumPy and ml_dtypes."""

import numpy as np
import pytest
from command import fewbits, report
from support import TYPES, normal, numpy_type, parse, passthrough, save


def test_the_summary():
    model = parse(
        """g (float[batch, 64] x, float[48] b) => (float[batch, ?] y) {
             h = MatMul(x, w)  k = Constant<value_ints = [0, -1]>()  r = Reshape(h, k)
             a = com.microsoft.Gelu(r)  s = Add(a, b)  y = Add(s, b) }""",
        domains=', "com.microsoft": 1',
        w=normal(64, 48),
        b=normal(48),
    )
    result = report("inspect", save(model))
    assert (result["ir_version"], result["opsets"]) == (8, {"ai.onnx": 17, "com.microsoft": 1})
    assert result["inputs"] == [
        {"name": "x", "type": "float32", "shape": ["batch", 64], "has_default": False},
        {"name": "b", "type": "float32", "shape": [48], "has_default": True},
    ]
    assert result["outputs"][0]["shape"] == ["batch", ""]
    assert result["operators"] == {
        "Add": 2,
        "Constant": 1,
        "MatMul": 1,
        "Reshape": 1,
        "com.microsoft.Gelu": 1,
    }
    assert result["types"] == {
        "float32": {"tensors": 2, "elements": 65 * 48, "bytes": 65 * 48 * 4},
        "int64": {"tensors": 1, "elements": 2, "bytes": 16},
    }
    assert "weights" not in result
    text = " ".join(fewbits("inspect", "in.onnx").stdout.split())
    assert "x float32 [batch, 64]" in text
    assert "Add 2" in text


@pytest.mark.parametrize("to", TYPES)
def test_the_scan_counts_what_a_type_would_do(to):
    values = normal(600, 500) * 10 ** normal(600, 500, seed=1, scale=2.5)
    path = save(passthrough(w=values))
    (weight,) = report("inspect", path, "--weights", "--scale=none")["weights"]
    assert (weight["lowest"], weight["highest"]) == (values.min(), values.max())
    with np.errstate(over="ignore"):
        after = values.astype(numpy_type(to)).astype(np.float32)
    effect = weight["effects"][to]
    assert effect["overflow"] == np.sum(~np.isfinite(after))
    assert effect["underflow"] == np.sum(after == 0)
    assert effect["damage"] == ("overflow" if effect["overflow"] else None)


def test_the_scan_gives_the_errors_that_convert_reports():
    path = save(passthrough(w=normal(64, 64)))
    (weight,) = report("inspect", path, "--weights", "--to=fp8")["weights"]
    (converted,) = report("convert", path, "out.onnx", "--to=fp8")["converted"]
    assert list(weight["effects"]) == ["float8_e4m3fn"]
    assert weight["effects"]["float8_e4m3fn"]["relative_error"] == converted["relative_error"] > 0
