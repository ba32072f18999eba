"""int8 and int4: what ONNX Runtime computes from them, against NumPy."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from command import codes, fewbits, reasons, report
from support import (
    arrays_in,
    check_fully,
    convert,
    interface,
    nodes_in,
    normal,
    numpy_type,
    operators_in,
    parse,
    run,
    save,
)

FORMS = ["--form=cast", "--form=dequantize"]
TEXT_TYPES = {"float32": "float", "float16": "float16", "bfloat16": "bfloat16", "float64": "double"}


def rounded(rows, bits, block):
    """The standard rule: each block's largest magnitude becomes the largest integer."""
    length = rows.shape[1]
    block = block or length
    blocks = np.pad(rows, [(0, 0), (0, -length % block)]).reshape(len(rows), -1, block)
    scales = np.abs(blocks).max(-1, keepdims=True) / np.float32(2 ** (bits - 1) - 1)
    return (np.rint(blocks / scales) * scales).reshape(len(rows), -1)[:, :length]


def error(found, expected):
    found, expected = np.float64(found), np.float64(expected)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def fused_operators():
    options = ort.SessionOptions()
    options.optimized_model_filepath = "fused.onnx"
    ort.InferenceSession("out.onnx", options)
    return operators_in("fused.onnx")


def entries(result):
    return {entry["name"]: entry for entry in result["converted"]}


def layer(steps, rows, dtype="float32", **weights):
    """A model from x to y that has the given steps."""
    kind = TEXT_TYPES[dtype]
    return parse(f"g ({kind}[m, {rows}] x) => ({kind}[m, n] y) {{ {steps} }}", **weights)


def as_seen(rows, dtype="float32"):
    """The matrix that out.onnx multiplies by. Rounding a one to 8 bits loses nothing."""
    return run("out.onnx", {"x": np.eye(rows, dtype=dtype)})[0]


# Each has the steps that multiply x by a [K, N] matrix, and how w is stored for that.
PRODUCTS = {
    "matmul": ("y = MatMul(x, w)", lambda w: w),
    "gemm": ("y = Gemm(x, w)", lambda w: w),
    "linear": ("y = Gemm<transB = 1>(x, w)", lambda w: w.T),
    "transposed": ("t = Transpose(w) i = Identity(t) y = MatMul(x, i)", lambda w: w.T),
    "twice": ("t = Transpose(w) y = Gemm<transB = 1>(x, t)", lambda w: w),
    "squeezed": (
        "a = Constant<value_ints = [0]>() s = Squeeze(w, a) y = MatMul(x, s)",
        lambda w: w[None],
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize(
    ("product", "shape"),
    [(product, (75, 33)) for product in PRODUCTS]
    + [(product, (300, 1031)) for product in ("matmul", "linear")],
)
def test_a_product_sees_the_matrix_that_numpy_rounds(product, shape, bits, form):
    steps, stored = PRODUCTS[product]
    w = normal(*shape) * np.exp(normal(*shape, seed=1, scale=0.3))
    model = layer(steps, len(w), w=stored(w))
    entry = entries(convert(model, f"int{bits}", form, "--scale-rule=standard"))["w"]
    check_fully()

    block = 32 if form == "--form=cast" else {4: 64, 8: None}[bits]
    expected = rounded(w.T, bits, block).T
    np.testing.assert_allclose(as_seen(len(w)), expected, atol=1e-4)
    assert (entry["scheme"], entry.get("block_size")) == (f"int{bits}", block)
    assert entry["relative_error"] == pytest.approx(error(expected, w), rel=1e-4)
    assert entry["stays_narrow"]
    assert entry["bytes_after"] == sum(
        len(tensor.raw_data) for tensor in onnx.load("out.onnx").graph.initializer
    )
    assert set(operators_in()) <= {"MatMulNBits", "DequantizeLinear", "MatMul"}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("to", ["int8", "int4"])
@pytest.mark.parametrize("block", [16, 64, 256])
def test_least_error_is_the_default_and_is_what_the_runtime_sees(block, to, dtype, form):
    w = normal(520, 24, scale=0.05, dtype=dtype)
    model, flags = layer("y = MatMul(x, w)", 520, dtype, w=w), [form, f"--scale=block:{block}"]
    standard = entries(convert(model, to, *flags, "--scale-rule=standard"))["w"]
    least = entries(convert(model, to, *flags))["w"]
    assert least["relative_error"] < standard["relative_error"]
    assert error(as_seen(520, dtype), w) == pytest.approx(least["relative_error"], rel=0.02)
    assert (least["block_size"], least["axis"]) == (block, 0)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("bias", [(), (40,), (5, 1), (5, 40)])
def test_gemm_keeps_its_attributes_and_its_name(bias, dtype, form):
    kind = TEXT_TYPES[dtype]
    w, c, x = normal(40, 64, dtype=dtype), normal(*bias, dtype=dtype), normal(64, 5, dtype=dtype)
    model = parse(
        f"""g ({kind}[64, 5] x) => ({kind}[5, 40] y) {{
          [dense] y = Gemm<transA = 1, transB = 1, alpha = 0.25, beta = -3.0>(x, w, c) }}""",
        w=w,
        c=c,
    )
    convert(model, "int8", form)
    check_fully()
    assert error(run("out.onnx", {"x": x})[0], 0.25 * x.T @ w.T - 3 * c) < 0.02
    named = [node.op_type for node in nodes_in(onnx.load("out.onnx")) if node.name == "dense"]
    assert named in (["MatMulNBits"], ["MatMul"])


def test_the_fast_kernel_is_asked_for_and_the_opset_stays():
    model = layer("h = MatMul(x, u) y = MatMul(h, w)", 64, u=normal(64, 64), w=normal(64, 64))
    result = convert(model, "int4")
    node = onnx.load("out.onnx").graph.node[-1]
    assert {a.name: a.i for a in node.attribute} == {
        "K": 64,
        "N": 64,
        "bits": 4,
        "block_size": 32,
        "accuracy_level": 4,
    }
    assert (result["to"], result["opset"]["after"]) == ("int4", 17)


def language_model(ending, width=48, dtype="float32", **more):
    kind = TEXT_TYPES[dtype]
    return parse(
        f"""g (int64[b, t] ids) => ({kind}[b, t, 90] logits, {kind}[b, t, {width}] rows) {{
          rows = Gather(table, ids)
          hidden = MatMul(rows, w)
          {ending} }}""",
        table=normal(90, width, dtype=dtype),
        w=normal(width, width, seed=1, scale=0.15, dtype=dtype),
        **more,
    )


IDS = {"ids": np.int64([[0, 89, -1], [7, 7, -90]])}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("width", [64, 45])
@pytest.mark.parametrize("is_copied", [False, True])
def test_a_table_that_is_also_the_head_is_stored_once(is_copied, width, dtype, form):
    if is_copied:
        copy = normal(90, width, dtype=dtype).T
        model = language_model("logits = MatMul(hidden, head)", width, dtype, head=copy)
    else:
        model = language_model("t = Transpose(table) logits = MatMul(hidden, t)", width, dtype)
    found = entries(convert(model, "int4", form))
    check_fully()

    assert [found[name]["scheme"] for name in ("table", "w")] == ["int8", "int4"]
    assert not is_copied or (found["head"]["same_as"], found["head"]["bytes_after"]) == ("table", 0)
    assert (
        sum(a.dtype.itemsize == 1 and 90 in a.shape and a.size > 900 for a in arrays_in().values())
        == 1
    )
    for optimise in (True, False):
        (logits, rows), expected = run("out.onnx", IDS, optimise), run(model, IDS)
        assert error(rows, expected[1]) < 0.01
        assert error(logits, expected[0]) < 0.15


def test_a_head_that_differs_in_one_value_keeps_its_own():
    head = normal(90, 48).T.copy()
    head[5, 3] += 1
    found = entries(convert(language_model("logits = MatMul(hidden, head)", head=head), "int4"))
    assert "same_as" not in found["head"]
    assert found["head"]["scheme"] == "int8"


def test_only_the_last_product_is_a_head():
    head = "s = MatMul(hidden, head) b = Add(s, bias) logits = Softmax(b)"
    model = language_model(head, head=normal(48, 90, seed=2), bias=normal(90))
    schemes = {name: entry["scheme"] for name, entry in entries(convert(model, "int4")).items()}
    assert schemes == {"table": "int8", "w": "int4", "head": "int8"}

    residual = "a = MatMul(rows, v) b = MatMul(hidden, head) logits = Add(a, b)"
    model = language_model(residual, head=normal(48, 90, seed=2), v=normal(48, 90, seed=3))
    assert entries(convert(model, "int4"))["head"]["scheme"] == "int4"

    for outputs, scheme in [(8192, "int8"), (1000, "int4")]:
        model = layer("y = MatMul(x, w)", 16, w=normal(16, outputs))
        assert entries(convert(model, "int4"))["w"]["scheme"] == scheme


@pytest.mark.parametrize("width", [64, 45])
def test_narrow_gives_a_table_4_bits(width):
    model = language_model("t = Transpose(table) logits = MatMul(hidden, t)", width)
    result = convert(model, "int4", "--narrow=table", "--scale-rule=standard")
    assert entries(result)["table"]["scheme"] == "int4"
    expected = rounded(normal(90, width), 4, 32)[IDS["ids"]]
    np.testing.assert_allclose(run("out.onnx", IDS)[1], expected, rtol=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ids", [np.array(3, np.int32), np.int64([]), np.int32([[1], [-2]])])
def test_a_lookup_takes_any_indices(ids, form):
    table = normal(40, 50)
    shape = list(ids.shape)
    graph = f"g ({ids.dtype}{shape or ''} i) => (float{[*shape, 50]} y) {{ y = Gather(table, i) }}"
    convert(parse(graph, opset=9, ir=4, table=table), "int8", form)
    check_fully()
    np.testing.assert_allclose(run("out.onnx", {"i": ids})[0], table[ids], atol=0.04)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("length", [20, 64, 75, 160])
def test_zero_points_serve_products_and_lookups(length, dtype, bits):
    table = (np.abs(normal(70, length)) + 0.5).astype(dtype)
    kind = TEXT_TYPES[dtype]
    graph = f"""g (int64[n] i, {kind}[m, {length}] x) => ({kind}[n, {length}] e, {kind}[m, 70] y)
        {{ e = Gather(w, i)  y = Gemm<transB = 1>(x, w) }}"""
    flags = [parse(graph, w=table), f"int{bits}", f"--rule=w=int{bits}"]
    symmetric = entries(convert(*flags))["w"]
    entry = entries(convert(*flags, "--zero-point"))["w"]
    check_fully()
    if bits == 4 and length != 64:
        assert entry["fallback"] == "loader"
    else:
        assert entry["format"].endswith("zero_point")
        assert entry["relative_error"] < 0.7 * symmetric["relative_error"]
    rows, product = run("out.onnx", {"i": np.arange(70), "x": np.eye(length, dtype=dtype)})
    assert error(rows, table) == pytest.approx(entry["relative_error"], rel=0.02)
    np.testing.assert_allclose(product.T, rows, atol=1e-4 if dtype == "float32" else 5e-3)

    model = layer("y = MatMul(x, w)", length, dtype, w=table.T)
    entry = entries(convert(model, f"int{bits}", "--zero-point"))["w"]
    assert entry["relative_error"] < 0.7 * symmetric["relative_error"]
    assert error(as_seen(length, dtype), table.T) == pytest.approx(
        entry["relative_error"], rel=0.02
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", [(32, 4, 3, 3), (512, 1, 2, 1)])
def test_a_convolution_gets_int8_and_is_said_to_be_widened(kernel, form):
    w = normal(*kernel) * np.exp(3 * normal(kernel[0], 1, 1, 1, seed=1))
    graph = f"g (float[1, {kernel[1]}, 5, 5] x) => (float[1, c, h, v] y) {{ y = Conv(x, w) }}"
    entry = entries(convert(parse(graph, opset=11, w=w), "int4", form, "--scale-rule=standard"))[
        "w"
    ]
    check_fully()
    block = 32 if form == "--form=cast" and kernel[1] > 1 else None
    assert (entry["scheme"], entry.get("block_size"), entry["stays_narrow"]) == (
        "int8",
        block,
        False,
    )
    assert entry["fallback"] == "loader"
    x = {"x": normal(1, kernel[1], 5, 5)}
    expected = run(parse(graph, w=rounded(w.reshape(len(w), -1), 8, block).reshape(kernel)), x)
    assert error(run("out.onnx", x)[0], expected[0]) < 1e-5
    assert "dequantised on loading" in fewbits("convert", "in.onnx", "out.onnx", "--to=int4").stdout


@pytest.mark.parametrize(
    ("steps", "dtype"),
    [
        ("t = Transpose(x) p = MatMul(w, t) y = Transpose(p)", "float32"),
        ("p = MatMul(x, w) y = Gemm<transB = 1>(p, w)", "float32"),
        ("p = MatMul(x, w) y = Add(p, w)", "float32"),
        ("y = MatMul(x, w)", "float64"),
    ],
)
def test_a_weight_with_a_reader_that_has_no_kernel_is_widened_in_the_graph(steps, dtype):
    model, x = layer(steps, 40, dtype, w=normal(40, 40, dtype=dtype)), normal(40, 40, dtype=dtype)
    entry = entries(convert(model, "int4", "--narrow=w"))["w"]
    assert (entry["scheme"], entry["stays_narrow"]) == ("int8", False)
    assert error(run("out.onnx", {"x": x})[0], run(model, {"x": x})[0]) < 0.02


@pytest.mark.parametrize("stored", ["float16", "bfloat16", "float64"])
def test_a_weight_behind_a_cast_stays_narrow(stored):
    w = normal(64, 32).astype(numpy_type(stored))
    model = layer("c = Cast<to = 1>(w) y = MatMul(x, c)", 64, w=w)
    convert(model, "int4", "--scale-rule=standard")
    assert operators_in() == ["MatMulNBits"]
    np.testing.assert_allclose(as_seen(64), rounded(np.float32(w).T, 4, 32).T, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_subgraphs_and_functions(form):
    model = parse(
        """g (int64[3] ids, bool c) => (float[3, 48] y) {
          y = If(c) <
            then_branch = yes () => (float[3, 48] a) { r = Gather(table, ids) a = own.dense(r, w) },
            else_branch = no () => (float[3, 48] b) { s = Gather(table, ids) b = MatMul(s, w) }> }
        <domain: "own", opset_import: ["": 17]>
        dense (p, q) => (z) { z = MatMul(p, q) }
        <domain: "own", opset_import: ["": 17]>
        never_called (p) => (z) {
          q = Constant<value = float[2, 2] {1, 2, 3, 4}>() z = MatMul(p, q) }
        """,
        domains=', "own": 1',
        table=normal(90, 48),
        w=normal(48, 48, seed=1),
    )
    result = convert(model, "int8", form, "--min-elements=1")
    check_fully()
    assert [entry["stays_narrow"] for entry in result["converted"]] == [True, True]
    assert interface("out.onnx") == interface(model)
    assert fused_operators().count("MatMulNBits") == 2
    for branch in (True, False):
        feeds = {"ids": np.int64([4, 0, 89]), "c": np.array(branch)}
        assert error(run("out.onnx", feeds)[0], run(model, feeds)[0]) < 0.02


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("to", ["int8", "int4"])
def test_the_dequantize_form_is_fused_by_onnx_runtime_and_suits_tensorrt(to, dtype):
    steps = "p = Gemm<transB = 1>(x, w, b) q = MatMul(p, v) y = MatMul(q, v)"
    shapes = {"w": (64, 128), "v": (64, 64), "b": (64,)}
    model = layer(steps, 128, dtype, **{n: normal(*s, dtype=dtype) for n, s in shapes.items()})
    assert codes(convert(model, to, "--form=dequantize")) == []
    assert {node.domain for node in onnx.load("out.onnx").graph.node} == {""}
    assert codes(report("check", "out.onnx", "--target=tensorrt")) == ["dynamic-dimension"]

    assert fused_operators().count("MatMulNBits") == 3

    result = convert(model, to, "--form=dequantize", "--scale=block:32")
    assert codes(result) == ["quantization-rule"]
    assert "quantization-rule" in codes(report("check", "out.onnx", "--target=tensorrt", status=1))


@pytest.mark.parametrize(
    ("value", "dtype", "reason"),
    [
        (np.nan, "float32", "not-finite"),
        (-np.inf, "float32", "not-finite"),
        (65504, "float16", "overflow"),
    ],
)
@pytest.mark.parametrize("steps", ["y = MatMul(x, w)", "y = Add(x, w)"])
def test_a_weight_that_would_be_damaged_is_left(steps, value, dtype, reason):
    w = normal(64, 64, dtype=dtype)
    w[40, 7] = value
    result = convert(layer(steps, 64, dtype, w=w), "int8", "--scale-rule=standard")
    if (steps, reason) == ("y = Add(x, w)", "overflow"):
        assert np.isfinite(run("out.onnx", {"x": 0 * w})[0]).all()  # its scale is a float32
    else:
        assert reasons(result) == {"w": reason}
        np.testing.assert_array_equal(arrays_in()["w"], w)


def test_a_matrix_that_4_bits_would_mostly_make_zero_gets_8():
    w = normal(64, 64)
    w[::32] *= 30
    model = layer("p = MatMul(x, v) y = MatMul(p, w)", 64, w=w, v=normal(64, 64, seed=1))
    found = entries(convert(model, "int4"))
    assert [found[name]["scheme"] for name in "vw"] == ["int4", "int8"]
    assert found["w"]["stays_narrow"]
    assert found["w"]["relative_error"] < 0.02


def test_vectors_and_kept_weights_are_left():
    steps = "[first] p = MatMul(x, w) q = MatMul(p, v) y = Mul(q, gain)"
    weights = {"w": normal(64, 64), "v": normal(64, 1024), "gain": normal(1, 1024)}
    result = convert(layer(steps, 64, **weights), "int4", "--keep=first")
    assert reasons(result) == {"w": "kept", "gain": "one-dimensional"}
    assert operators_in() == ["MatMul", "MatMulNBits", "Mul"]


def test_a_kept_embedding_stays_whole_though_the_head_has_its_values():
    model = language_model("logits = MatMul(hidden, head)", head=normal(90, 48).T)
    result = convert(model, "int4", "--keep-op=Gather")
    assert reasons(result) == {"table": "kept"}
    assert entries(result)["head"]["scheme"] == "int8"
    np.testing.assert_array_equal(run("out.onnx", IDS)[1], run(model, IDS)[1])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("to", ["int8", "int4", "fp8"])
def test_converting_again_changes_no_result(to, form):
    model = language_model("logits = MatMul(hidden, head)", 64, head=normal(64, 90, seed=2))
    convert(model, "int4", form, "--min-elements=1")
    expected = run("out.onnx", IDS)
    convert("out.onnx", to, "--min-elements=1")
    for found, wanted in zip(run("out.onnx", IDS), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--to=int4 --scale=block:512", "16, 32, 64, 128 or 256"),
        ("--to=int8 --scale=block:48", "group size 48"),
        ("--to=int4 --scale=block:8 --form=dequantize", "group size 8"),
        ("--to=int4 --scale=channel --form=dequantize", "a scale for each block"),
        ("--to=int8 --scale=channel --zero-point", "with zero points needs"),
        ("--to=int8 --scale=tensor", "a scale for each block"),
        ("--to=int8 --compute", "16 bits"),
        ("--to=int8 --saturation=finite", "--saturation"),
        ("--to=int4 --activations=dynamic", "is for int8"),
        ("--to=int8 --activations=dynamic --form=dequantize", "--form dequantize"),
        ("--to=int8 --activations=dynamic --scale=block:64", "--scale"),
        ("--to=fp8 --scale=tensor --scale-rule=least_error", "--scale-rule"),
        ("--to=fp16 --scale-rule=least_error", "--scale-rule"),
        ("--to=int4 --zero-point --form=dequantize", "--zero-point"),
        ("--to=fp8 --zero-point", "int8 and int4"),
        ("--to=int4,block:64 --scale=block:32", "says itself"),
        ("--to=int4,scales:bfloat16", "scales:bfloat16"),
        ("--to=int4,blocks", "block:N"),
        ("--to=float8_e4m3", "cannot be converted to float8_e4m3"),
        ("--to=nvfp4", "no kernel"),
    ],
)
def test_what_cannot_be_done_is_refused(flags, words):
    model = save(layer("y = MatMul(x, w)", 64, w=normal(64, 64)))
    assert words in fewbits("convert", model, "out.onnx", *flags.split(), status=2).stderr
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize("form", FORMS)
def test_threads_change_no_byte(form):
    w = normal(520, 2101)
    model = save(layer("p = MatMul(x, w) y = Gemm<transB = 1>(p, v)", 520, w=w, v=w))
    for threads in (1, 3):
        fewbits("convert", model, f"{threads}.onnx", "--to=int4", form, f"--threads={threads}")
    assert Path("1.onnx").read_bytes() == Path("3.onnx").read_bytes()


@pytest.mark.long
@pytest.mark.parametrize("form", FORMS)
def test_scales_too_many_for_memory_wait_in_a_temporary_file(tmp_path, form):
    w = normal(512, 200_001)
    model = save(layer("y = MatMul(x, w)", 512, w=w))
    command = ["convert", model, "out.onnx", "--to=int8", "--scale=block:16", form]
    command.append("--scale-rule=standard")
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    assert "TMPDIR" in fewbits(*command, status=1, env=environment).stderr
    (tmp_path / "temporary").mkdir()
    fewbits(*command, env=environment)
    assert not os.listdir("temporary")
    found = run("out.onnx", {"x": np.eye(512, dtype=np.float32)[::73]})[0]
    np.testing.assert_allclose(found, rounded(w.T, 8, 16).T[::73], atol=1e-4)


@pytest.mark.parametrize("to", ["int8", "int4"])
def test_a_float16_model_is_right_without_the_runtimes_optimiser(to):
    graph = """g (float16[n, 64] x) => (float16[n, 64] y) {
        a = MatMul(x, u) b = Relu(a) c = MatMul(b, v) d = Relu(c) y = MatMul(d, w) }"""
    weights = {name: np.float16(normal(64, 64, seed=n) / 8) for n, name in enumerate("uvw")}
    model, feeds = save(parse(graph, **weights)), {"x": np.float16(normal(4, 64))}
    convert(model, to)
    (found,), (expected,) = run("out.onnx", feeds, optimise=False), run(model, feeds)
    assert np.linalg.norm(np.float32(found - expected)) < 0.2 * np.linalg.norm(np.float32(expected))
