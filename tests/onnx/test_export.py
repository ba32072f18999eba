"""Multiplying by an exported matrix gives what the model computes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from command import codes, reasons, report
from headers import export, read
from onnx import helper, numpy_helper
from support import convert, normal, parse, run, save

MICROSOFT = ', "com.microsoft": 1'


def model_of(body, inputs, outputs="y", opset=21, of="float", **weights):
    """`inputs` gives each one's type, and the shapes of the outputs are left open."""
    ports = ", ".join(f"{kind} {name}" for name, kind in inputs.items())
    results = ", ".join(f"{of}[] {name}" for name in outputs.split())
    return parse(f"g ({ports}) => ({results}) {{ {body} }}", opset, 10, MICROSOFT, **weights)


def layer(body, x, **weights):
    """A model from x to y, saved, and what it computes."""
    model = model_of(body, {"x": f"float{list(x.shape)}"}, **weights)
    return save(model), run(model, {"x": x}, optimise=False)[0]


def assert_near(found, expected, share=1e-5, why=""):
    limit = share * np.abs(expected).max()
    np.testing.assert_allclose(np.ravel(found), np.ravel(expected), 0, limit, err_msg=why)


def applied(matrix, x, batch=1):
    """Each of so many equal slices of the rows, times its part of x."""
    return matrix.reshape(batch, -1, matrix.shape[1]) @ x.reshape(batch, -1, 1)


def einsum(equation, operands="x, w"):
    return f'y = Einsum<equation="{equation}">({operands})'


def reshaped(source, *dims):
    return f"to = Constant<value_ints={list(dims)}>() r = Reshape({source}, to)"


TURN = "t = Transpose<perm=[1, 0]>(w)"
# The nodes, the shapes of x and w, and how many matrices w is.
PRODUCTS = [
    ("y = MatMul(x, w)", (1, 40), (40, 24), 1),
    ("y = MatMul(w, x)", (40, 1), (24, 40), 1),
    ("y = Gemm<transB=1>(x, w)", (1, 40), (24, 40), 1),
    ("y = Gemm<transA=1>(w, x)", (40, 1), (40, 24), 1),
    ("y = com.microsoft.FusedMatMul<transB=1>(x, w)", (1, 40), (24, 40), 1),
    ("y = MatMul(x, w)", (3, 1, 40), (3, 40, 24), 3),
    ("y = MatMul(w, x)", (3, 40, 1), (3, 24, 40), 3),
    (einsum("bi,io->bo"), (1, 40), (40, 24), 1),
    (einsum("oi, ...i -> ...o", "w, x"), (1, 40), (24, 40), 1),
    (einsum("i,io"), (40,), (40, 24), 1),
    (einsum("bd,hdk->bkh"), (1, 40), (3, 40, 8), 1),
    (einsum("bhk,kdh->bd"), (1, 4, 10), (10, 24, 4), 1),
    (einsum("ei,oie->eo"), (3, 40), (24, 40, 3), 3),
    (einsum("...i,...io->...o"), (2, 3, 40), (2, 3, 40, 8), 6),
    (f"{TURN} y = MatMul(x, t)", (1, 40), (24, 40), 1),
    (f"{reshaped('w', 40, 24)} y = MatMul(x, r)", (1, 40), (960,), 1),
    (f"{reshaped('w', 40, 24)} y = MatMul(x, r)", (1, 40), (4, 10, 24), 1),
    (f"{TURN} {reshaped('t', 48, 20)} y = MatMul(x, r)", (1, 48), (40, 24), 1),
    (f"{TURN} {reshaped('t', 40, 24)} y = MatMul(x, r)", (1, 40), (40, 24), 1),
    (
        "a, b = Split<axis=1, num_outputs=2>(w) c = MatMul(x, a) d = MatMul(x, b)"
        "y = Concat<axis=1>(c, d)",
        (1, 40),
        (40, 24),
        1,
    ),
    (
        "n = Shape(x) z = Sub(n, n) e = Concat<axis=0>(z, z) p = Pad(w, e)"
        "a = Constant<value_ints=[-3]>() u = Unsqueeze(p, a) y = MatMul(x, u)",
        (1, 40),
        (40, 24),
        1,
    ),
    ("s = Constant<value_float=0.3>() m = Mul(w, s) y = MatMul(x, m)", (1, 40), (40, 24), 1),
    ("y = Conv(x, w)", (1, 5, 3, 3), (24, 5, 3, 3), 1),
    ("y = ConvTranspose(x, w)", (1, 40, 1, 1), (40, 24, 1, 1), 1),
    ("y = ConvTranspose<group=2>(x, w)", (1, 40, 1, 1), (40, 12, 1, 1), 2),
]


def test_each_product_has_a_row_for_each_output_before_and_after_it_is_quantised():
    cases = []
    for body, x_shape, w_shape, batch in PRODUCTS:
        x = normal(*x_shape, seed=1)
        path, y = layer(body, x, w=normal(*w_shape))
        cases += [(export(path), x, y, batch, 1e-5), (export(path, "--to=int8"), x, y, batch, 0.02)]
        for flags in (["fp8"], ["fp8", "--scale=block:16", "--form=dequantize"]):
            convert(path, *flags, "--min-elements=1")
            y = run("out.onnx", {"x": x}, optimise=False)[0]
            cases.append((export("out.onnx"), x, y, batch, 1e-5))
    read([header for header, *_ in cases])
    for n, (header, x, y, batch, share) in enumerate(cases):
        assert (list(header.values), codes(header.result)) == (["w"], []), PRODUCTS[n // 4]
        assert_near(applied(header["w"], x, batch), y, share, str(PRODUCTS[n // 4]))


@pytest.mark.parametrize("to", ["fp8", "int8,channel", "int8"])
def test_convert_and_export_give_each_output_the_same_scale_or_say_why_not(to):
    depthwise = ("y = ConvTranspose<group=40>(x, w)", (1, 40, 1), (40, 1, 9))
    gates = ('y = RNN<hidden_size=12, direction="bidirectional">(x, w, r)', (1, 1, 40), (2, 12, 40))
    upsampling = ("y = ConvTranspose(x, w)", (1, 40, 1), (40, 24, 4))
    pairs, excused = [], []
    for body, x_shape, w_shape, *_ in [*PRODUCTS, depthwise, gates, upsampling]:
        if "Reshape" in body or "Mul(w, s)" in body:
            continue
        more = {"r": normal(2, 12, 12)} if "RNN" in body else {}
        path, _ = layer(body, normal(*x_shape), w=normal(*w_shape), **more)
        if "fallback" in convert(path, to, "--min-elements=1")["converted"][0]:
            excused.append(body)
        else:
            pairs.append((export(path, f"--to={to}"), export("out.onnx"), body))
    read([header for pair in pairs for header in pair[:2]])
    for direct, converted, body in pairs:
        np.testing.assert_array_equal(direct["w"], converted["w"], body)
    if to == "int8":
        assert not {"y = MatMul(x, w)", "y = Conv(x, w)"} & set(excused)
    else:
        assert [body[:9] for body in excused] == ["n = Shape", "y = ConvT"]


@pytest.mark.parametrize(
    "body", [einsum("bi,ir,sr,so->bo", "x, u, m, v"), einsum("so,sr,ir,bi", "v, m, u, x")]
)
def test_the_weights_of_one_einsum_are_applied_in_turn(body):
    x = normal(1, 40, seed=1)
    path, y = layer(body, x, u=normal(40, 16), m=normal(12, 16), v=normal(12, 24))
    convert(path, "fp8", "--min-elements=1")
    plain, narrow = export(path), export("out.onnx")
    read([plain, narrow])
    for header, share in ((plain, 1e-5), (narrow, 0.15)):
        assert_near(header["v"] @ header["m"] @ header["u"] @ x[0], y, share)


def test_what_no_layer_multiplies_by_keeps_its_type_unless_a_rule_names_it():
    weights = {"w": normal(1, 32, 40), "r": normal(1, 32, 32), "b": normal(1, 64)}
    weights["angles"] = normal(6, 32)
    body = "h = RNN<hidden_size=32>(x, w, r, b) y = Mul(h, angles)"
    path = save(model_of(body, {"x": "float[1, 6, 40]"}, **weights))
    left = {"b": "one-dimensional", "angles": "no-layer"}
    assert reasons(export(path, "--to=int4").result) == left
    assert list(reasons(export(path, "--to=int4", "--rule=angles=fp16").result)) == ["b"]


def test_kernels_gates_experts_and_a_weight_that_is_read_two_ways():
    weights = {"up": normal(6, 4, 3, 2), "gates": normal(2, 20, 7), "state": normal(2, 20, 5)}
    weights |= {"experts": normal(3, 7, 4), "tied": normal(7, 7), "tied_2": normal(2)}
    weights |= {"layers": normal(2, 7, 7), "v": normal(7, 3), "g": normal(3)}
    body = """a = ConvTranspose(image, up)
        b = LSTM<hidden_size=5, direction="bidirectional">(x, gates, state)
        one = Gather(experts, n) c = MatMul(x, one)
        h = MatMul(x, tied) back = Transpose(tied) d = MatMul(h, back)
        e = Scan(x, layers) <num_scan_inputs=1, body=each (p, q) => (r) { r = MatMul(p, q) }>
        odd = Pow(v, g) f = MatMul(x, odd)"""
    inputs = {"image": "float[1, 6, 4, 4]", "x": "float[1, 1, 7]", "n": "int64"}
    header = export(save(model_of(body, inputs, "a b c d e f", **weights)))
    read([header])
    expected = {
        "up": weights["up"].swapaxes(0, 1).reshape(4, -1),
        "gates": weights["gates"].reshape(-1, 7),
        "state": weights["state"].reshape(-1, 5),
        "experts": weights["experts"].swapaxes(1, 2).reshape(-1, 7),
        "layers": weights["layers"].swapaxes(1, 2).reshape(-1, 7),
        "tied": weights["tied"].T,
        "tied_3": weights["tied"],
        "tied_2": weights["tied_2"],
        "g": weights["g"],
    }
    np.testing.assert_equal(header.values, expected)
    assert codes(header.result) == ["read-twice", "not-exported"]
    assert "'v'" in header.result["findings"][1]["message"]


def language_model(dtype):
    """A table that is also the head, a layer whose rows are not whole blocks, and a kernel."""
    of = "float" if dtype == "f4" else "float16"
    body = """rows = Gather(table, ids) back = Transpose<perm=[1, 0]>(table) y = MatMul(x, back)
        z = Gemm(x, w, bias) c = Conv(image, kernel)"""
    inputs = {"ids": "int64[33]", "x": f"{of}[45, 45]", "image": f"{of}[45, 5, 3, 3]"}
    weights = {"table": normal(33, 45), "w": normal(45, 27, seed=1), "bias": np.zeros(27)}
    weights["kernel"] = normal(24, 5, 3, 3, seed=2)
    weights = {name: values.astype(dtype) for name, values in weights.items()}
    feeds = {"ids": np.arange(33), "x": np.eye(45, dtype=dtype)}
    feeds["image"] = feeds["x"].reshape(45, 5, 3, 3)
    return model_of(body, inputs, "rows y z c", of=of, **weights), feeds


FORMS = [
    "fp16",
    "bf16 --scale=channel",
    "fp8 --scale=none",
    "fp8 --scale=tensor",
    "e5m2 --scale=block:16",
    "fp8 --form=dequantize",
    "int8",
    "int8 --zero-point",
    "int8 --form=dequantize",
    "int4",
    "int4 --narrow=table",
    "int4 --narrow=table --zero-point",
    "int4 --form=dequantize",
]


def test_a_converted_model_keeps_its_values_and_its_names():
    cases = []
    for dtype, form in [("f4", form) for form in FORMS] + [("f2", form) for form in FORMS[3:]]:
        model, feeds = language_model(dtype)
        convert(model, *form.split())
        # MatMulNBits rounds its input, which leaves the identity as it is.
        cases.append((export("out.onnx"), run("out.onnx", feeds, optimise=False), dtype, form))
    read([header for header, *_ in cases])
    for header, (rows, y, z, c), dtype, form in cases:
        assert (set(header.values), codes(header.result)) == ({"table", "w", "bias", "kernel"}, [])
        for name, expected in [("table", rows), ("table", y.T), ("w", z.T), ("kernel", c.T)]:
            assert_near(header[name], expected, 1e-6 if dtype == "f4" else 2e-3, f"{form}: {name}")
        assert ("matrix_view" in header.views().values()) == ("--zero-point" in form), form


def test_the_same_scheme_loses_nothing_more_and_another_is_warned_of():
    model, _ = language_model("f4")
    convert(model, "int4", "--narrow=*", "--keep=kernel")
    direct, own = export("in.onnx", "--to=int4"), export("out.onnx")
    same = [export("out.onnx", "--to=int4"), export("out.onnx", "--to=int4,block:16")]
    other, wide = export("out.onnx", "--to=fp8"), export("out.onnx", "--to=fp32")
    read([direct, own, *same, other, wide])
    for header in [direct, *same, wide]:
        assert codes(header.result) == []
        np.testing.assert_array_equal(header["w"], own["w"])
    assert codes(other.result) == ["requantized"]
    assert_near(other["w"], own["w"], 0.05)


def integers(*shape, dtype="u1"):
    limits = ml_dtypes.iinfo(np.dtype(dtype))
    return np.random.default_rng(2).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.abs(normal(*shape, seed=3)) / 50 + np.float32(0.01)


def test_other_tools_weights_against_onnx_runtime():
    product, restore = "y = MatMul(x, d)", "d = DequantizeLinear<axis=1>(w_quantized, s, z)"
    x_to_integers = "q, qs, qz = DynamicQuantizeLinear(x)"
    rescale = "f = Cast<to=1>(i) both = Mul(qs, s) y = Mul(f, both)"
    linear = "q = QuantizeLinear(x, one, nought) {} y = DequantizeLinear(i, step, middle)"
    nbits = "y = com.microsoft.MatMulNBits<K=40, N=6, bits={}, block_size=16>(x, w_Q4, s{})"
    bnb4 = "y = com.microsoft.MatMulBnb4<K=40, N=6, block_size=16, quant_type={}>(x, w_Bnb4, s)"
    by_column = {"w_quantized": integers(40, 6), "s": scales(6), "z": integers(6)}
    signed = {"w_quantized": integers(40, 6, dtype="i1"), "s": scales(6), "z": np.zeros(6, "i1")}
    by_row = by_column | {"w_quantized": integers(6, 40)}
    kernel = {"w_quantized": integers(6, 10, 2, 2), "s": np.float32(0.02), "z": np.uint8(120)}
    steps = {"one": np.float32(1), "nought": np.uint8(0), "step": np.float32(0.06)}
    steps["middle"] = np.uint8(128)
    operands = "q, one, nought, w_quantized, s, z, step, middle"
    nibbles = {"w_DQ_Q4": integers(40, 6, dtype=ml_dtypes.uint4), "s": scales(3, 6)}
    nibbles["z"] = integers(3, 6, dtype=ml_dtypes.uint4)
    cases = [
        (f"{restore} {product}", by_column),
        (f"{restore} {product}", signed),
        (f"{restore} {product}", by_column | {"s": np.float32(0.02), "z": np.uint8(128)}),
        (f"d = DequantizeLinear(w_quantized, s) {product}", by_column | {"z": None}),
        (
            f"d = DequantizeLinear<axis=0>(w_quantized, s, z) {product}",
            by_column | {"s": scales(40), "z": integers(40)},
        ),
        (f"d = DequantizeLinear<axis=0, block_size=16>(w_DQ_Q4, s, z) {product}", nibbles),
        (
            f"p = QuantizeLinear(w, s, z) d = DequantizeLinear(p, s, z) {product}",
            {"w": normal(40, 6) * 2, "s": scales(6), "z": integers(6, dtype="i1")},
        ),
        (
            f"a = Cast<to=1>(w_quantized) b = Cast<to=1>(z) c = Sub(a, b) d = Mul(s, c) {product}",
            by_column,
        ),
        (f"{x_to_integers} i = MatMulInteger(q, w_quantized, qz, z) {rescale}", by_column),
        (f"{x_to_integers} i = ConvInteger(q, w_quantized, qz, z) {rescale}", kernel),
        (
            f"{x_to_integers} j = ConvInteger(q, w_quantized, qz, z)"
            f"b = Constant<value=int32 {{0}}>() i = Add(j, b) {rescale}",
            kernel,
        ),
        (
            "a = com.microsoft.DynamicQuantizeMatMul(x, w_quantized, s, z)"
            "b = com.microsoft.DynamicQuantizeMatMul(x, w_quantized, s, z) y = Max(a, b)",
            signed,
        ),
        ("y = com.microsoft.DynamicQuantizeMatMul(x, w_quantized, s, z)", signed),
        (linear.format(f"i = QLinearMatMul({operands})"), signed | steps),
        (linear.format(f"i = QLinearConv({operands})"), kernel | steps),
        (
            "q = QuantizeLinear(x, one, nought)"
            "y = com.microsoft.QGemm<transB=1>(q, one, nought, w_quantized, s, z)",
            by_row | {"one": steps["one"], "nought": steps["nought"]},
        ),
        (nbits.format(4, ""), {"w_Q4": integers(6, 3, 8), "s": scales(18)}),
        (nbits.format(4, ", z"), {"w_Q4": integers(6, 3, 8), "s": scales(18), "z": integers(12)}),
        (nbits.format(8, ", z"), {"w_Q4": integers(6, 3, 16), "s": scales(18), "z": integers(18)}),
        (nbits.format(4, ", z"), {"w_Q4": integers(6, 3, 8), "s": scales(18), "z": normal(18) + 7}),
        (bnb4.format(0), {"w_Bnb4": integers(120), "s": scales(15)}),
        (bnb4.format(1), {"w_Bnb4": integers(120), "s": scales(15)}),
    ]
    found = []
    for body, weights in cases:
        identity = np.eye(40, dtype="f4").reshape((40, 10, 2, 2) if "Conv" in body else (40, 40))
        path, y = layer(body, identity, **{k: v for k, v in weights.items() if v is not None})
        found.append((export(path), y.reshape(40, 6).T, body))
    read([header for header, *_ in found])
    for header, expected, body in found:
        assert (list(header.values), codes(header.result)) == (["w"], []), body
        assert_near(header["w"], expected, 0.02 if "step" in body else 1e-5, body)
    # Zero points that change nothing are dropped.
    kinds = [header.views()["w"] for header, *_ in found[:3]]
    assert kinds == ["matrix_view", "scaled_matrix", "scaled_matrix"]


def test_integer_biases_and_tables_are_restored():
    weights = {"k": integers(4, 2, 1, 1, dtype="i1"), "s": scales(4), "z": np.zeros(4, "i1")}
    weights |= {"one": np.float32(0.5), "nought": np.uint8(3), "t_quantized": integers(5, 8)}
    weights |= {"b_quantized": np.int32([7, -70000, 0, 1]), "c": np.int32([1, 2, 3, -4])}
    body = """i = QLinearConv(x, one, nought, k, s, z, one, nought, b_quantized)
        y = DequantizeLinear(i, one, nought) v = DequantizeLinear<axis=0>(c, s)
        r = Gather(t_quantized, ids) u = DequantizeLinear(r, one, nought)"""
    inputs = {"x": "uint8[1, 2, 1, 1]", "ids": "int64[2]"}
    header = export(save(model_of(body, inputs, "y v u", **weights)))
    read([header])
    assert set(header.values) == {"k", "b", "c", "t"}
    assert_near(header["b"], weights["b_quantized"] * weights["s"] * 0.5)
    assert_near(header["c"], weights["c"] * weights["s"])
    assert_near(header["t"], (weights["t_quantized"] - 3.0) * 0.5)


def test_a_fused_embedding_is_restored():
    shapes = {"words": (9, 8), "places": (4, 8), "kinds": (2, 8), "gamma": (8,), "beta": (8,)}
    weights = {name: integers(*shape) for name, shape in shapes.items()}
    weights |= {f"{name}_s": np.float32(0.01 * n) for n, name in enumerate(shapes, 1)}
    weights |= {f"{name}_z": np.uint8(100 + n) for n, name in enumerate(shapes)}
    names = list(weights)
    operands = ", ".join(["ids", "ids", *names[:5], "ids", *names[5:]])
    body = f"y, count = com.microsoft.QEmbedLayerNormalization({operands})"
    model = model_of(body, {"ids": "int32[1, 2]"}, **weights)
    header = export(save(model))
    read([header])
    assert (set(header.values), codes(header.result)) == (set(shapes), [])
    total = sum(header[name][:2] for name in ("words", "places", "kinds"))
    normed = (total - total.mean(1, keepdims=True)) / total.std(1, keepdims=True)
    expected = run(model, {"ids": np.int32([[0, 1]])}, optimise=False)[0]
    assert_near(normed * header["gamma"] + header["beta"], expected, 1e-4)


def test_what_is_not_understood_is_named_and_not_written():
    nbits = "y = com.microsoft.MatMulNBits<K={}, N=6, bits={}, block_size=16>(x, w, s{})"
    packed = {"w": integers(6, 2, 8), "s": scales(12)}
    float8 = {"w": normal(32, 6).astype(ml_dtypes.float8_e4m3fn)}
    for body, weights in [
        (nbits.format(64, 2, ""), packed | {"s": scales(24)}),
        (nbits.format(4000, 4, ""), packed),
        (nbits.format(32, 4, ", z"), packed | {"z": normal(11)}),
        (
            "q = Cast<to=2>(x) i = MatMulInteger(q, w) r = Abs(i) f = Cast<to=1>(r) y = Mul(f, s)",
            {"w": integers(32, 6), "s": scales(6)},
        ),
        (nbits.format(32, 4, ", z, g"), packed | {"z": integers(6), "g": np.zeros(32, "i4")}),
        ("s = ReduceMax<keepdims=0>(x) d = DequantizeLinear(w, s) y = MatMul(x, d)", float8),
        (
            "c = Cast<to=1>(w) d = Add(c, s) y = MatMul(x, d)",
            {"w": integers(32, 6), "s": scales(6)},
        ),
    ]:
        result = export(save(model_of(body, {"x": "float[1, 32]"}, **weights))).result
        assert "w" not in [entry["name"] for entry in result["symbols"]], body
        assert codes(result) == ["not-exported"]
        assert "'w'" in result["findings"][0]["message"]
        assert "w" in result["left_out"]


def test_a_narrower_type_never_gives_a_larger_matrix():
    weights = {f"k{n}": normal(7, n, 1) for n in [1, 2, 3, 4, 5, 9, 27, 33, 48, 64]}
    weights["outliers"] = normal(7, 64, 1) * np.where(np.arange(64) % 32, 1, 30)[:, None]
    weights["masked"] = np.where(normal(7, 64, 1) > 1, -np.inf, 1)
    model = parse("g () => () {}")
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
        model.graph.input.append(helper.make_tensor_value_info(f"x{name}", 1, [1, None, 1]))
        model.graph.node.append(helper.make_node("Conv", [f"x{name}", name], [f"y{name}"]))
        model.graph.output.append(helper.make_tensor_value_info(f"y{name}", 1, None))
    widths = [["int4", "int4,zero_point", "mxfp4", "nvfp4"], ["int8", "fp8", "mxfp8"], ["fp16"]]
    headers = {to: export(save(model), f"--to={to}") for types in widths for to in types}
    read(headers.values())
    entries = {to: {e["name"]: e for e in h.result["converted"]} for to, h in headers.items()}
    for name, values in weights.items():
        sizes = [[entries[to][name]["bytes_after"] for to in types] for types in widths]
        assert max(sizes[0]) <= min(sizes[1]) <= max(sizes[1]) <= sizes[2][0], name
        for header in headers.values():
            found, expected = np.nan_to_num([header[name], values[..., 0]], neginf=-9)
            assert np.linalg.norm(found - expected) < 0.25 * np.linalg.norm(expected), name

    def outcome(to, name):
        return entries[to][name]["format"], entries[to][name].get("fallback")

    assert outcome("int4", "k27") == ("int4,block:32", None)
    assert entries["int4"]["k27"]["bytes_after"] == (7 * 27 + 1) // 2 + 7 * 4
    assert outcome("mxfp4", "k48") == ("int4,block:32", "shape")
    assert outcome("nvfp4", "k48") == ("nvfp4", None)
    assert outcome("int8", "k2") == ("float16", "shape")
    assert outcome("int4", "masked") == ("float16", "not-finite")


def test_rules_and_keep_name_weights_or_the_nodes_that_read_them():
    model, _ = language_model("f4")
    model.graph.node[3].name = "dense"
    convert(model, "fp16")
    for path in ("in.onnx", "out.onnx"):
        rules = ["--rule=dense=int4", "--rule=w=fp8", "--rule=k*=int8", "--rule=table=int8"]
        result = export(path, *rules, "--keep=kernel", "--zero-point").result
        formats = {entry["name"]: entry["format"] for entry in result["converted"]}
        assert formats == {"w": "int4,block:32,zero_point", "table": "int8,block:32,zero_point"}
        assert reasons(result) == {"bias": "one-dimensional", "kernel": "kept"}
    result = report("export", "in.onnx", "no.hpp", "--rule=nothing=int8", status=1)
    assert codes(result) == ["unmatched"]


def test_a_weight_is_followed_into_a_function():
    model = parse(
        """g (float[1, 8] x) => (float[1, 4] y) { y = mine.Dense(x, w) }
        <domain: "mine", opset_import: ["": 17]> Dense (a, b) => (c) { c = MatMul(a, b) }""",
        domains=', "mine": 1',
        w=normal(8, 4),
    )
    model.graph.node[0].name = "call"
    onnx.checker.check_model(model)
    (entry,) = export(save(model), "--rule=call=fp16").result["converted"]
    assert (entry["name"], entry["shape"]) == ("w", [4, 8])


def test_a_table_of_integers_is_left_out_with_a_warning():
    weights = {"remap": np.arange(100)[::-1].copy(), "table": normal(100, 8)}
    model = model_of("i = Gather(remap, x) y = Gather(table, i)", {"x": "int64[N]"}, **weights)
    result = export(save(model)).result
    assert (codes(result), result["left_out"]) == (["not-exported"], ["remap"])
