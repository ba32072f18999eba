"""Models that are not plain float32: in 16 bits already, or with 4-bit weights."""

import numpy as np
import pytest
from command import codes
from onnx import TensorProto
from support import (
    arrays_in,
    check_fully,
    convert,
    interface,
    normal,
    numpy_type,
    operators_in,
    parse,
    run,
)

X, W = normal(4, 64, seed=1), normal(64, 64, scale=1 / 8)


def network(kind, w=W):
    code = getattr(TensorProto, kind.upper())
    return parse(
        f"""g ({kind}[4, 64] x) => ({kind}[4, 64] y) {{
            h = MatMul(x, w)  up = Cast<to = 1>(h)  s = Softmax(up)  down = Cast<to = {code}>(s)
            y = MatMul(down, w) }}""",
        w=w.astype(numpy_type("float32" if kind == "float" else kind)),
    )


@pytest.mark.parametrize(
    ("kind", "to"), [("bfloat16", "float16"), ("bfloat16", "float32"), ("float16", "float32")]
)
def test_a_model_in_16_bits_is_retyped(kind, to):
    result = convert(network(kind), to, "--compute", "--convert-io")
    check_fully()
    assert (result["converted_io"], codes(result)) == (["x", "y"], [])
    assert [(w["name"], w["type"]) for w in result["converted"]] == [("w", kind)]
    assert [n["name"] for n in result["left_nodes"]] == ["s"] * (to == "float16")
    exact = W.astype(numpy_type(kind)).astype(np.float32)
    np.testing.assert_array_equal(arrays_in()["w"], exact.astype(to))
    scores = np.exp(X @ exact)
    expected = scores / scores.sum(1, keepdims=True) @ exact
    np.testing.assert_allclose(run("out.onnx", {"x": X.astype(to)})[0], expected, atol=1e-3)


def test_the_inputs_and_outputs_keep_their_types_unless_asked():
    convert(network("float16"), "fp32", "--compute")
    assert interface("out.onnx") == interface(network("float16"))
    assert operators_in() == ["Cast", "MatMul", "Softmax", "MatMul", "Cast"]


def test_a_kept_node_keeps_its_type_and_its_weight():
    result = convert(network("float16"), "fp32", "--compute", "--keep=h")
    check_fully()
    assert [(node["name"], node["reason"]) for node in result["left_nodes"]] == [("h", "kept")]
    assert arrays_in()["w"].dtype == np.float16


def test_a_weight_that_float16_cannot_hold_stays_wide():
    convert(network("bfloat16", W * 1e6), "fp16", "--compute", "--convert-io")
    assert arrays_in()["w"].dtype == np.float32


def test_without_compute_only_stored_weights_are_widened():
    convert(network("float"), "fp16")
    assert codes(convert("out.onnx", "fp32")) == []
    assert list(arrays_in()) == ["w"]
    np.testing.assert_array_equal(arrays_in()["w"], np.float32(np.float16(W)), strict=True)
    assert codes(convert(network("float16"), "fp32")) == ["not-retyped"]


def test_four_bit_weights_take_float16_activations():
    layer = "com.microsoft.MatMulNBits<K = 64, N = 64, bits = 4, block_size = 32>"
    model = parse(
        f"""g (float[4, 64] x) => (float[4, 64] y) {{
            h = {layer}(x, codes, scales)  r = Relu(h)  y = {layer}(r, codes, scales) }}""",
        domains=', "com.microsoft": 1',
        codes=np.random.default_rng(0).integers(0, 256, (64, 2, 16), np.uint8),
        scales=np.abs(normal(64, 2, scale=0.02)),
    )
    assert convert(model, "fp8", "--min-elements=1")["converted"] == []
    assert convert(model, "fp16", "--compute")["left_nodes"] == []
    assert arrays_in()["scales"].dtype == np.float16
    np.testing.assert_allclose(run("out.onnx", {"x": X})[0], run(model, {"x": X})[0], atol=0.01)
