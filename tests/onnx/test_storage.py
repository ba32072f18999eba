"""What storage mode does to each weight, against ml_dtypes and NumPy."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from command import codes, fewbits, reasons
from onnx import TensorProto, helper, numpy_helper
from support import (
    FLOAT8,
    TYPES,
    arrays_in,
    check_fully,
    convert,
    interface,
    nodes_in,
    normal,
    numpy_type,
    onnx_type,
    operators_in,
    parse,
    passthrough,
    run,
    save,
    tensors_in,
)

MATMUL = "g (float[2, 64] x) => (float[2, 48] y) { [layer] y = MatMul(x, w) }"
WITH_W_AS_INPUT = MATMUL.replace("x)", "x, float[64, 48] w)", 1)


def rounded(values, to):
    return values.astype(numpy_type(to)).astype(np.float32)


def scaled_and_back(values, largest, to):
    scale = largest / np.float32(ml_dtypes.finfo(numpy_type(to)).max)
    scale = np.where(largest == 0, np.float32(1), scale)
    return rounded(values / scale, to) * scale


def block_maxima(values, axis, size):
    starts = np.arange(0, values.shape[axis], size)
    largest = np.maximum.reduceat(np.abs(values), starts, axis)
    return np.take(largest, np.arange(values.shape[axis]) // size, axis)


@pytest.mark.parametrize("to", TYPES)
def test_unscaled_values_are_those_of_ml_dtypes(to):
    values = normal(700, 1001)
    result = convert(passthrough(w=values), to, "--scale=none")
    assert arrays_in()[f"w_{to}"].tobytes() == values.astype(numpy_type(to)).tobytes()
    error = rounded(values, to).astype(np.float64) - values
    (entry,) = result["converted"]
    assert entry["max_error"] == np.abs(error).max()
    assert entry["relative_error"] == pytest.approx(
        np.sqrt(np.mean(error**2) / np.mean(values**2)), 1e-4
    )


def test_a_double_is_rounded_once():
    convert(passthrough(w=np.full(1024, 1.0625 + 2.0**-40)), "fp8", "--scale=none")
    np.testing.assert_array_equal(run("out.onnx")[0], np.full(1024, 1.125))


@pytest.mark.parametrize("source", ["float16", "bfloat16"])
@pytest.mark.parametrize("raw", [True, False])
def test_16_bit_weights_are_read_from_either_field_and_keep_their_type(source, raw):
    values = normal(300, 700, scale=1e-3).astype(numpy_type(source))
    model = parse("g () => (float[300, 700] y) { y = Cast<to = 1>(w) }", w=values)
    if not raw:
        model.graph.initializer[0].ClearField("raw_data")
        model.graph.initializer[0].int32_data.extend(values.view(np.uint16).ravel().tolist())
    convert(model, "float8_e5m2", "--scale=tensor")
    check_fully()
    wide = values.astype(np.float32)
    expected = rounded(scaled_and_back(wide, np.abs(wide).max(), "float8_e5m2"), source)
    np.testing.assert_array_equal(run("out.onnx")[0], expected)


READERS = {
    # The node, the weight's shape, its channel axis and the axis that is summed over.
    "MatMul(x, w)": ((900, 700), 1, 0),
    "MatMul(w, x)": ((900, 700), 0, 1),
    "Gemm<transB = 1>(x, w)": ((70, 9001), 0, 1),
    "Gather(w, i)": ((70001, 9), 0, 1),
    "Conv(x, w)": ((40, 50, 3, 3), 0, 1),
    "ConvTranspose(x, w)": ((40, 50, 3, 3), 1, 0),
    "MatMul(x, t)": ((64, 48), 0, 1),
}


@pytest.mark.parametrize("form", ["cast", "dequantize"])
@pytest.mark.parametrize("scale", ["tensor", "channel", "block:7"])
@pytest.mark.parametrize("reader", READERS)
def test_scales_follow_the_axes_of_the_operator(reader, scale, form):
    shape, channel, summed = READERS[reader]
    values = normal(*shape) * np.exp(normal(*shape, seed=1))
    np.moveaxis(values, channel, 0)[3] = 0
    model = parse(
        f"g (float[] x, int64[] i) => (float[] y, float[] seen) {{"
        f" t = Transpose(w)  y = {reader}  seen = Identity(w) }}",
        w=values,
    )
    convert(model, "fp8", f"--scale={scale}", f"--form={form}")

    others = tuple(axis for axis in range(len(shape)) if axis != channel)
    largest = {
        "tensor": np.abs(values).max(),
        "channel": np.abs(values).max(others, keepdims=True),
        "block:7": block_maxima(values, summed, 7),
    }[scale]
    converted = onnx.load("out.onnx")
    graph = converted.graph
    widening = [node for node in graph.node if node.output[0] not in ("t", "y")]
    seen = helper.make_graph(widening, "seen", [], graph.output[1:], graph.initializer)
    graph.CopyFrom(seen)
    np.testing.assert_array_equal(
        run(converted)[0], scaled_and_back(values, largest, "float8_e4m3fn")
    )
    assert (arrays_in()["w_scale"] > 0).all()


@pytest.mark.parametrize("scale", ["none", "tensor", "channel", "block:16"])
@pytest.mark.parametrize("to", FLOAT8)
@pytest.mark.parametrize(
    "steps",
    [
        "v = Transpose(w)",
        "s = Constant<value_ints = [64, 64]>()  v = Reshape(w, s)",
        "a = Constant<value_ints = [0]>()  u = Unsqueeze(w, a)  v = Squeeze(u, a)",
    ],
)
def test_the_optimiser_leaves_the_dequantize_form_whole(steps, to, scale):
    model = parse(
        f"g (float[2, 64] x) => (float[2, 64] y) {{ {steps}  y = MatMul(x, v) }}", w=normal(64, 64)
    )
    convert(model, to, "--form=dequantize", f"--scale={scale}")
    feeds = {"x": normal(2, 64, seed=1)}
    assert "DequantizeLinear" in operators_in()
    expected = run("out.onnx", feeds, optimise=False)
    np.testing.assert_allclose(run("out.onnx", feeds), expected, atol=1e-4)


def with_first(value, values):
    values.flat[0] = value
    return values


@pytest.mark.parametrize(
    ("to", "values", "reason"),
    [
        ("fp16", with_first(65520, normal(32, 32)), "overflow"),
        ("fp16", with_first(65519.99, normal(32, 32)), None),
        ("fp16", with_first(-np.inf, normal(32, 32)), None),
        ("fp16", with_first(np.nan, normal(32, 32)), None),
        ("fp16", normal(32, 32, scale=1e-9), "underflow"),
        ("fp16", np.full((32, 32), 4e-8, np.float32), "underflow"),
        ("fp16", normal(32, 32, scale=1e-60, dtype=np.float64), "underflow"),
        ("fp16", np.zeros((32, 32), np.float32), None),
        ("bf16", with_first(np.finfo(np.float32).min, normal(32, 32)), "overflow"),
        ("fp8", with_first(1e300, normal(32, 32, dtype=np.float64)), "overflow"),
        ("fp8", with_first(-np.inf, normal(32, 32)), "infinity"),
        ("float8_e5m2", with_first(-np.inf, normal(32, 32)), None),
        ("fp8", normal(32, 32, scale=1e-9), None),
        ("fp8", normal(1024), "one-dimensional"),
        ("fp16", normal(1023), "small"),
    ],
)
def test_a_weight_that_would_be_damaged_is_left_and_named(to, values, reason):
    result = convert(passthrough(w=values), to)
    assert reasons(result).get("w") == reason
    seen = run("out.onnx")[0]
    np.testing.assert_allclose(seen, values, rtol=0 if reason else 0.13, atol=0 if reason else 1e-4)
    if reason:
        assert result["opset"] == {"before": 17, "after": 17}
        text = fewbits("convert", "in.onnx", "out.onnx", "--to", to).stdout
        assert result["left"][0]["explanation"] in text


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("none", [np.inf, -np.inf]), ("finite", [65504, -65504]), ("keep_inf", [65504, -np.inf])],
)
def test_saturation_converts_anyway_and_warns(policy, expected):
    values = normal(1024)
    values[:2] = 1e6, -np.inf
    result = convert(passthrough(w=values), "fp16", f"--saturation={policy}")
    assert run("out.onnx")[0][:2].tolist() == expected
    assert codes(result) == ["overflow"]


@pytest.mark.parametrize(("factor", "left"), [(4 / 3, {"a": "steering"}), (1.5, {})])
def test_steering_values_are_converted_only_when_exact(factor, left):
    model = parse(
        """g (float[1, 1, 6, 6] x, bool c) => (float[1, 1, H, W] y) {
             s = Concat<axis = 0>(ones, a)
             y = If(c) <then_branch = t () => (float[1, 1, H, W] r) { r = local.Grow(x, s) },
                        else_branch = e () => (float[1, 1, H, W] i) { i = Identity(x) }> }
           <domain: "local", opset_import: ["": 17]>
           Grow (v, scales) => (grown) { grown = Resize(v, , scales) }""",
        domains=', "local": 1',
        ones=np.ones(2, np.float32),
        a=np.full(2, factor, np.float32),
    )
    assert reasons(convert(model, "fp16", "--min-elements=1", "--saturation=finite")) == left
    feeds = {"x": normal(1, 1, 6, 6), "c": np.array(True)}
    np.testing.assert_array_equal(run("out.onnx", feeds), run(model, feeds))


@pytest.mark.parametrize("flags", [["--scale=channel"], ["--scale=block:4"], ["--form=dequantize"]])
def test_converting_again_leaves_the_scales_alone(flags):
    convert(parse(MATMUL, w=normal(64, 48)), "fp8", *flags)
    again = convert(save(onnx.load("out.onnx")), "fp16", "--min-elements=1")
    assert reasons(again) == {"w_scale": "steering"}


def test_a_default_for_an_input_is_left_until_it_is_frozen():
    model = parse(WITH_W_AS_INPUT, w=normal(64, 48))
    result = convert(model, "fp16")
    assert reasons(result) == {"w": "input"}
    assert "--freeze-inputs" in result["left"][0]["explanation"]
    assert onnx.load("out.onnx") == model
    assert not convert(model, "fp16", "--freeze-inputs")["left"]
    assert [port.name for port in onnx.load("out.onnx").graph.input] == ["x"]


@pytest.mark.parametrize(
    ("to", "flags", "versions"),
    [
        ("fp16", [], (7, 3)),
        ("bf16", [], (13, 7)),
        ("fp8", [], (19, 9)),
        ("fp8", ["--form=dequantize", "--scale=block:16"], (21, 10)),
    ],
)
def test_versions_rise_only_as_far_as_needed(to, flags, versions):
    model = parse(WITH_W_AS_INPUT, 7, ir=3, w=normal(64, 48))
    convert(model, to, *flags)
    check_fully()
    converted = onnx.load("out.onnx")
    assert (converted.opset_import[0].version, converted.ir_version) == versions
    assert interface("out.onnx") == interface(model)
    assert len(converted.graph.input) == (2 if to == "fp16" else 1)


@pytest.mark.parametrize("flag", ["--keep=w", "--keep=lay*", "--keep-op=MatMul"])
def test_keep_matches_tensors_nodes_and_operators(flag):
    result = convert(parse(MATMUL, w=normal(64, 48)), "fp16", flag)
    assert (reasons(result), codes(result)) == ({"w": "kept"}, [])


def test_each_keep_that_matches_nothing_is_an_error():
    model = parse(MATMUL, w=normal(64, 48))
    result = convert(model, "fp16", "--keep=lay", "--keep-op=Conv", status=1)
    assert codes(result) == ["unmatched", "unmatched"]


@pytest.mark.parametrize("to", ["float16", "float8_e4m3fn"])
@pytest.mark.parametrize("layout", ["none", "single"])
def test_weights_in_functions_and_shadowing_subgraphs_are_converted(to, layout):
    model = parse(
        """g (float[2, 64] x, bool c) => (float[2, 64] y) {
             h = MatMul(x, w)
             y = If(c) <then_branch = t () => (float[2, 64] r) { r = MatMul(h, w) },
                        else_branch = e () => (float[2, 64] f) { f = local.Layer(h) }> }
           <domain: "local", opset_import: ["": 17]>
           Layer (v) => (out) { k = Constant<value = float {0}>()  out = MatMul(v, k) }""",
        domains=', "local": 1',
        w=normal(64, 64) / 8,
    )
    inner = numpy_helper.from_array(normal(64, 64, seed=1) / 8, "w")
    model.graph.node[1].attribute[0].g.initializer.append(inner)
    model.functions[0].node[0].attribute[0].t.CopyFrom(inner)
    convert(model, to, f"--external-data={layout}")
    check_fully()
    converted = onnx.load("out.onnx")
    assert len(converted.functions) == 1
    assert [t.data_type for t in tensors_in(converted)].count(onnx_type(to)) == 3
    for flag in (True, False):
        feeds = {"x": normal(2, 64), "c": np.array(flag)}
        expected = normal(2, 64) @ normal(64, 64) / 8 @ normal(64, 64, seed=1) / 8
        np.testing.assert_allclose(run("out.onnx", feeds)[0], expected, atol=0.15)


def test_metadata_and_unknown_fields_pass_through():
    unknown = b"\xfa\x7f\x05hello"  # field 2047
    model = parse(MATMUL, w=normal(64, 48))
    graph = model.graph
    parts = [model, graph, graph.node[0], graph.initializer[0], graph.input[0]]
    for number, part in enumerate(parts):
        part.doc_string = f"doc {number}"
        part.metadata_props.add(key="key", value=f"value {number}")
        part.MergeFromString(unknown)
    convert(model, "fp8")
    out = onnx.load("out.onnx")
    narrow = next(t for t in out.graph.initializer if t.data_type == TensorProto.FLOAT8E4M3FN)
    for number, part in enumerate([out, out.graph, nodes_in(out)[-1], narrow, out.graph.input[0]]):
        assert part.doc_string == f"doc {number}"
        assert part.metadata_props[0].value == f"value {number}"
        assert part.SerializeToString().endswith(unknown)


@pytest.mark.parametrize("scale", ["none", "channel", "block:32"])
def test_the_thread_count_changes_no_byte(tmp_path, scale):
    save(parse(MATMUL.replace("64", "3000").replace("48", "1001"), w=normal(3000, 1001)))
    results = []
    for threads in (1, 2, 7):
        result = convert("in.onnx", "fp8", f"--scale={scale}", f"--threads={threads}")
        results.append((result, (tmp_path / "out.onnx").read_bytes()))
    assert results[0] == results[1] == results[2]


def test_a_dry_run_reports_the_same_and_writes_nothing(tmp_path):
    dry = convert(parse(MATMUL, w=normal(64, 48)), "FP8", "--dry-run")
    assert not (tmp_path / "out.onnx").exists()
    assert convert("in.onnx", "fp8") == {**dry, "dry_run": False}
    assert dry["output_bytes"] == (tmp_path / "out.onnx").stat().st_size
