"""Constants that would harm a model by far more than their own error, under default flags."""

import numpy as np
import onnx
import pytest
from command import reasons
from random_graphs import NORMALISATIONS
from support import check_fully, convert, error_by_spread, layer_of, normal, parse, run
from true_rounding import run_truly

f32 = np.float32
MODES = ["int8", "int4", "fp8", "fp16", "bf16"]
LIMITS = {"int8": 0.03, "int4": 0.25, "fp8": 0.08, "fp16": 0.01, "bf16": 0.02}


def stored(model, to, feeds, *flags):
    """The report, once the result has been held to the type's usual error."""
    result = convert(model, to, *flags)
    check_fully()
    runner = run_truly if "--compute" in flags else run
    assert error_by_spread(runner("out.onnx", feeds)[0], run(model, feeds)[0]) < LIMITS[to]
    return result


def converted(result):
    return {entry["name"]: entry for entry in result["converted"]}


def between(head, tail, inputs="float[N, 64] x", **constants):
    """Two layers from z to l, with nodes before and after."""
    graph = f"""g ({inputs}) => (float[?, ?] y) {{
        {head}  h = MatMul(z, w)  r = Relu(h)  l = MatMul(r, v)  {tail} }}"""
    return parse(graph, w=layer_of(64, 64, 1), v=layer_of(64, 64, 2), **constants)


X = {"x": normal(32, 64)}
SAME = "z = Identity(x)"


@pytest.mark.parametrize("to", MODES)
@pytest.mark.parametrize(
    "tail",
    [
        "y = Add(l, grid)",
        "t = Transpose(grid)  u = Transpose(t)  half = Mul(u, one)  y = Add(half, l)",
        "i = ArgMax<axis=1, keepdims=0>(x)  g = Gather(grid, i)  y = Add(l, g)",
    ],
)
def test_an_anchor_grid(tail, to):
    grid = f32(np.arange(32 * 64).reshape(32, 64) * 1.37 + 0.5)
    model = between(SAME, tail.replace("(x)", "(l)"), grid=grid, one=f32(1))
    result = convert(model, to)
    assert (reasons(result)["grid"], set(converted(result))) == ("data", {"w", "v"})


@pytest.mark.parametrize("to", MODES)
@pytest.mark.parametrize("mean", ["m = Identity(means)", "m = Gather(means, site)"])
def test_means_that_are_taken_off_the_input(mean, to):
    means = f32(47 + normal(32, 64))
    head = f"{mean}  c = Sub(x, m)  z = Div(c, spread)"
    inputs = "float[N, 64] x, int64[N] site"
    model = between(head, "y = Identity(l)", inputs, means=means, spread=f32(0.01))
    result = stored(model, to, {"x": means + normal(32, 64, seed=3) / 100, "site": np.arange(32)})
    assert set(converted(result)) == {"w", "v"}


@pytest.mark.parametrize("flags", [*MODES, "fp16 --compute"])
@pytest.mark.parametrize("shape", [(1500,), (1500, 1), (1500, 16)])
def test_a_table_of_ids(shape, flags):
    ids = f32(10001 + np.arange(np.prod(shape))).reshape(shape)
    rank = ", ".join("?" * len(shape))
    model = parse(f"g (int64[N] i) => (float[{rank}] y) {{ y = Gather(ids, i) }}", ids=ids)
    convert(model, *flags.split())
    np.testing.assert_array_equal(run_truly("out.onnx", {"i": np.arange(1500)})[0], ids)


@pytest.mark.parametrize("to", MODES)
@pytest.mark.parametrize("bias", ["b = Identity(table)", "b = Gather(table, places)"])
def test_a_mask_with_biases(bias, to):
    distance = np.arange(64)[:, None] - np.arange(64)
    table = f32(np.where(distance >= 0, 8.3 * np.arange(64), -1e4))
    graph = f"""g (float[64, 64] x, int64[64] places) => (float[64, 64] y) {{
        q = MatMul(x, w)  {bias}  s = Add(q, b)  p = Softmax(s)  y = MatMul(p, x) }}"""
    model = parse(graph, w=layer_of(64, 64, 1, 3), table=table)
    result = stored(model, to, {"x": normal(64, 64), "places": np.arange(64)})
    assert set(converted(result)) == {"w"}


@pytest.mark.parametrize(
    "weight",
    [
        "m = Mul(u, k)",
        "n = ReduceL2<axes=[0]>(u)  m = Div(u, n)",
        "a, b = Split<axis=1>(u)  m = Concat<axis=1>(b, a)",
    ],
)
def test_weights_that_are_worked_out_from_constants_are_weights(weight):
    graph = f"g (float[N, 64] x) => (float[N, 64] y) {{ {weight}  y = MatMul(x, m) }}"
    assert "u" in converted(stored(parse(graph, u=layer_of(64, 64), k=f32(2)), "int8", X))


@pytest.mark.parametrize("flag", ["--narrow=grid", "--rule=grid=fp8"])
def test_data_is_narrowed_on_request(flag):
    model = between(SAME, "y = Add(l, grid)", grid=normal(32, 64))
    assert "grid" in converted(convert(model, "fp8", flag))


ANGLES = 2 * np.pi * np.arange(256)[:, None] * np.arange(128) / 256
FRONT_END = {
    "cos": f32(np.hanning(256)[:, None] * np.cos(ANGLES)),
    "sin": f32(np.hanning(256)[:, None] * np.sin(ANGLES)),
    "bank": f32(np.maximum(0, 1 - abs(np.arange(128)[:, None] - 2 * np.arange(64)) / 2.5)),
    "floor": f32(1e-10),
    "power": f32(0.1),
}


@pytest.mark.parametrize("flags", [*MODES, "fp16 --compute", "int8 --activations=dynamic"])
@pytest.mark.parametrize("ending", ["f = Max(m, floor)  z = Log(f)", "z = Pow(m, power)"])
def test_an_audio_front_end(ending, flags):
    head = f"""re = MatMul(x, cos)  im = MatMul(x, sin)  a = Mul(re, re)  b = Mul(im, im)
        p = Add(a, b)  m = MatMul(p, bank)  {ending}"""
    model = between(head, "y = Identity(l)", "float[N, 256] x", **FRONT_END)
    sound = 0.5 * np.sin(2 * np.pi * 5.3 * np.arange(4096) / 256) + normal(4096, scale=0.002)
    to, *more = flags.split()
    result = convert(model, to, *more)
    assert {name for name, why in reasons(result).items() if why == "front-end"} == {
        "cos",
        "sin",
        "bank",
    }
    feeds = {"x": f32(sound).reshape(16, 256)}
    assert error_by_spread(run_truly("out.onnx", feeds)[0], run(model, feeds)[0]) < 2 * LIMITS[to]


def test_layers_before_a_log_softmax_or_a_norm_are_no_front_end():
    head = (
        "g = MatMul(x, u)  s = Mul(g, g)  m = ReduceMean<axes=[1]>(s)  d = Sqrt(m)  z = Div(g, d)"
    )
    model = between(head, "p = Softmax(l)  y = Log(p)", u=layer_of(64, 64, 3))
    assert set(converted(convert(model, "int8"))) == {"u", "w", "v"}


def units(decades, count=64, seed=0):
    return f32(10 ** np.random.default_rng(seed).uniform(0, decades, count))


@pytest.mark.parametrize("flags", [*MODES, "fp16 --compute", "int8 --activations=dynamic"])
@pytest.mark.parametrize("decades", [2, 7])
@pytest.mark.parametrize("node", ["MatMul(x, w)", "Gemm<transB=1>(x, t)"])
def test_inputs_in_their_own_units_are_evened_out(node, decades, flags):
    w = layer_of(64, 64) / units(decades)[:, None]
    weights = {"w": w} if "MatMul" in node else {"t": w.T.copy()}
    model = parse(f"g (float[N, 64] x) => (float[N, 64] y) {{ y = {node} }}", **weights)
    to, *more = flags.split()
    result = stored(model, to, {"x": normal(32, 64) * units(decades)}, *more)
    assert set(converted(result)) == set(weights)


@pytest.mark.parametrize("flags", [*MODES, "fp16 --compute"])
@pytest.mark.parametrize("is_folded", [True, False])
def test_inputs_keep_their_units_beside_an_embedding(is_folded, flags):
    sizes = np.concatenate([np.ones(32, f32), units(6, 32)])
    scaling = "z = Identity(c)" if is_folded else "z = Div(c, sizes)"
    graph = f"""g (int64[N] ids, float[N, 32] x) => (float[N, 64] y) {{
        e = Gather(table, ids)  c = Concat<axis=1>(e, x)  {scaling}  y = MatMul(z, w) }}"""
    w = layer_of(64, 64) / (sizes[:, None] if is_folded else 1)
    model = parse(graph, table=normal(50, 32), sizes=sizes, w=w)
    to, *more = flags.split()
    feeds = {"ids": np.arange(50), "x": normal(50, 32, seed=1) * sizes[32:]}
    assert {"table", "w"} <= set(converted(stored(model, to, feeds, *more)))


@pytest.mark.parametrize("to", ["int8", "int4", "fp8"])
@pytest.mark.parametrize("offset", [50, 300])
def test_a_head_whose_logits_share_a_large_offset(offset, to):
    graph = """g (float[N, 64] x) => (float[N, 1024] y) {
        h = MatMul(x, w)  n = LayerNormalization(h, gain, shift)  y = MatMul(n, head) }"""
    head, shift = layer_of(64, 1024, 1), np.zeros(64, f32)
    head[0], shift[0] = 3 + head[0] / 1000, offset
    model = parse(graph, w=layer_of(64, 64), head=head, gain=np.ones(64, f32), shift=shift)
    result = convert(model, to)
    assert (reasons(result)["head"], set(converted(result))) == ("logits", {"w"})


@pytest.mark.parametrize("flags", [*MODES, "fp16 --compute"])
def test_a_mean_that_is_folded_into_the_first_layer(flags):
    w = layer_of(64, 64) / f32(0.05)
    graph = "g (float[N, 64] x) => (float[N, 64] y) { h = Gemm(x, w, b)  y = MatMul(h, v) }"
    model = parse(graph, w=w, b=f32(-47.61 * w.sum(0)), v=layer_of(64, 64, 1))
    to, *more = flags.split()
    result = stored(model, to, {"x": 47.61 + normal(32, 64, scale=0.05)}, *more)
    assert (reasons(result)["w"], set(converted(result))) == ("uneven", {"v"})


@pytest.mark.parametrize("flags", ["int8", "int4", "int8 --activations=dynamic"])
@pytest.mark.parametrize(
    "cause",
    [
        "h = MatMul(x, loud)  z = Relu(h)",
        "h = MatMul(x, u)  z = LayerNormalization(h, sizes)",
        "h = MatMul(x, u)  t = Tanh(h)  z = Mul(sizes, t)",
    ],
)
def test_channels_of_unequal_size_inside_a_model(cause, flags):
    sizes, u = units(3), layer_of(64, 64)
    graph = f"g (float[N, 64] x) => (float[N, 64] y) {{ {cause}  y = MatMul(z, v) }}"
    weights = {"loud": u * sizes, "u": u, "sizes": sizes, "v": layer_of(64, 64, 1) / sizes[:, None]}
    to, *more = flags.split()
    entry = converted(stored(parse(graph, **weights), to, X, *more))["v"]
    assert (entry["scheme"], entry["fallback"]) == (to, "equalised")


@pytest.mark.parametrize("between_them", ["z = Relu(h)", "z = Conv<group=64>(h, deep)"])
def test_a_convolution_after_channels_of_unequal_size(between_them):
    sizes = units(3)[:, None, None]
    graph = f"""g (float[1, 32, 50] x) => (float[1, 32, 48] y) {{
        h = Conv(x, w)  {between_them}  y = Conv(z, v) }}"""
    w, v = normal(64, 32, 1) * sizes, normal(32, 64, 3, seed=1) / sizes.reshape(64, 1)
    model = parse(graph, w=w, v=v, deep=np.ones((64, 1, 1), f32))
    entries = converted(stored(model, "int8", {"x": normal(1, 32, 50)}))
    assert (entries["w"]["block_size"], entries["v"]["fallback"]) == (32, "equalised")


def test_an_uneven_weight_that_is_reshaped_keeps_its_results():
    graph = "g (float[N, 32] x) => (float[N, 128] y) { r = Reshape(w, shape)  y = MatMul(x, r) }"
    model = parse(graph, w=layer_of(64, 64) / units(3)[:, None], shape=np.int64([32, 128]))
    stored(model, "int8", {"x": normal(32, 32)})


def test_an_uneven_weight_that_two_layers_share_stays_wide():
    graph = """g (float[N, 64] x) => (float[N, 64] y) {
        a = MatMul(x, w)  n = Abs(x)  b = MatMul(n, w)  y = Add(a, b) }"""
    model = parse(graph, w=layer_of(64, 64) / units(3)[:, None])
    assert reasons(stored(model, "int8", {"x": normal(32, 64) * units(3)})) == {"w": "uneven"}


@pytest.mark.parametrize("flags", ["", "--zero-point", "--form=dequantize"])
def test_blocks_of_zeros_add_no_error(flags):
    w = normal(1024, 64, scale=1e-3)
    w[512:], w[:, 7] = 0, 0
    graph = """g (float[N, 64] x) => (float[N, 64] y) {
        h = MatMul(x, u)  r = Abs(h)  y = MatMul(r, w) }"""
    stored(parse(graph, u=layer_of(64, 1024), w=w), "int8", X, *flags.split())


@pytest.mark.parametrize("to", ["int8", "int4"])
def test_the_models_own_input_is_not_rounded(to):
    model = between("z = Add(x, x)", "y = Identity(l)")
    entries = converted(convert(model, to))
    assert [entries[name]["activations"] for name in "wv"] == ["exact", "blocks"]
    w, x = normal(64, 64), normal(32, 64, seed=1)
    w[0], x[:, 0] = 0, 1000
    model = parse("g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }", w=w)
    stored(model, to, {"x": x})
    x[3, 5] = np.nan
    assert np.isnan(run("out.onnx", {"x": x})[0]).all(1).tolist() == [n == 3 for n in range(32)]


@pytest.mark.parametrize("flags", ["int8", "int4", "int8 --activations=dynamic"])
@pytest.mark.parametrize(
    "nodes",
    [
        "a = Sqrt(h)",
        "l = Log(h)  t = Tanh(l)  a = Add(t, h)",
        "c = Constant<value_float = 1.5>()  a = Pow(h, c)",
        "r = Relu(h)  a = Div(r, r)",
    ],
)
def test_a_nan_between_layers_is_not_rounded_away(nodes, flags):
    graph = (
        f"g (float[N, 64] x) => (float[N, 64] y) {{ h = MatMul(x, u) {nodes} y = MatMul(a, w) }}"
    )
    model, feeds = parse(graph, u=layer_of(64, 64), w=layer_of(64, 64, 1)), {"x": normal(200, 64)}
    convert(model, *flags.split())
    assert np.isnan(run(model, feeds)[0]).all() and np.isnan(run("out.onnx", feeds)[0]).all()


@pytest.mark.parametrize("nodes", NORMALISATIONS)
def test_a_normalisation_makes_no_stray_nan(nodes):
    nodes = nodes.replace("@a", "h").replace("$", "n").replace("MEAN", "ReduceMean<axes = [-1]>")
    graph = (
        f"g (float[N, 64] x) => (float[N, 64] y) {{ h = MatMul(x, u) {nodes} y = MatMul(n, w) }}"
    )
    small = {"one": 1, "two": 2, "eps": 1e-5, "gain": [1] * 64, "bias": [0] * 64}
    small = {name: np.float32(value) for name, value in small.items()}
    model = parse(graph, u=layer_of(64, 64), w=layer_of(64, 64, 1), **small)
    assert converted(convert(model, "int8"))["w"]["activations"] == "blocks"


@pytest.mark.parametrize("width", [64, 96])
@pytest.mark.parametrize(("to", "middle"), [("int8", 0x80), ("int4", 0x88)])
def test_a_lookup_spells_out_its_zero_points(to, middle, width):
    graph = f"g (int64[N] ids) => (float[N, {width}] y) {{ y = Gather(table, ids) }}"
    stored(parse(graph, table=normal(50, width)), to, {"ids": np.arange(50)}, "--narrow=table")
    model = onnx.load("out.onnx")
    (zeros,) = (t for t in model.graph.initializer if t.name == model.graph.node[0].input[3])
    assert set(zeros.raw_data) == {middle}


@pytest.mark.parametrize(
    ("head", "is_raw"),
    [
        (SAME, True),
        ("z = ai.onnx.ml.Scaler<offset=[900.0], scale=[1.0]>(x)", True),
        ("z = ai.onnx.ml.Imputer<imputed_value_floats=[1.0]>(x)", True),
        ("z = ai.onnx.ml.Scaler<offset=[900.0], scale=[0.01]>(x)", False),
        ("z = Tanh(x)", False),
    ],
)
def test_a_pipeline_with_no_scaler(head, is_raw):
    model = between(head, "y = Identity(l)")
    model.producer_name = "skl2onnx"
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    assert set(converted(convert(model, "fp16"))) == {"w", "v"}
    assert set(converted(convert(model, "int8", "--narrow=*"))) == {"w", "v"}
    assert reasons(convert(model, "int8")) == dict.fromkeys("wv" * is_raw, "unscaled")
