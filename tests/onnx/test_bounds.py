"""With no data, `--compute` keeps what the weights show could overflow out of float16."""

import numpy as np
import pytest
from command import codes, report
from support import (
    check_fully,
    convert,
    error_by_spread,
    layer_of,
    normal,
    operators_in,
    parse,
    run,
    save,
    wide_inside,
    wide_nodes,
)
from true_rounding import narrow_share, run_truly

f32 = np.float32
ONES, ZEROS = np.ones(64, f32), np.zeros(64, f32)
MEAN_SQUARE = "{y}2 = Pow({x}, two)  {y}m = ReduceMean<axes=[-1]>({y}2)  {y}e = Add({y}m, tiny)"
NORMS = [
    "{y} = LayerNormalization({x}, gain, shift)",
    "{y} = SimplifiedLayerNormalization({x}, gain)",
    MEAN_SQUARE + " {y}r = Sqrt({y}e)  {y} = Div({x}, {y}r)",
    MEAN_SQUARE + " {y}r = Sqrt({y}e)  {y}i = Reciprocal({y}r)  {y} = Mul({y}i, {x})",
]
SMALL = {"gain": ONES, "shift": ZEROS, "two": f32(2), "tiny": f32(1e-6)}


def computed(model, feeds, *flags, limit=0.02):
    result = convert(model, "fp16", "--compute", *flags)
    assert error_by_spread(run_truly("out.onnx", feeds)[0], run(model, feeds)[0]) < limit
    run("out.onnx", feeds)
    return result


def random_transformer(rng):
    """Blocks whose gains are spread over five orders of magnitude."""
    nodes, weights = ["h0 = Gather(table, ids)"], {"table": normal(100, 64)}

    def product(result, operand, rows, columns, most):
        w = layer_of(rows, columns, rng.integers(1 << 30), 10 ** rng.uniform(0, most))
        w[:, :2] *= 10 ** rng.uniform(0, most / 2)
        form = rng.integers(3)
        weights[f"{result}_w"] = w if form == 0 else w.T.copy()
        weights[f"{result}_b"] = normal(columns)
        spellings = [
            "{y} = MatMul({x}, {y}_w)",
            "{y} = Gemm<transB=1>({x}, {y}_w, {y}_b)",
            "{y}_t = Transpose({y}_w)  {y} = MatMul({x}, {y}_t)",
        ]
        nodes.append(spellings[form].format(x=operand, y=result))

    for n in range(3):
        nodes.append(rng.choice(NORMS).format(x=f"h{n}", y=f"n{n}"))
        product(f"a{n}", f"n{n}", 64, 96, 1.5)
        product(f"b{n}", f"n{n}", 64, 96, 1.5)
        nodes.append(f"r{n} = Relu(a{n})  p{n} = {rng.choice(['Mul', 'Add'])}(r{n}, b{n})")
        product(f"d{n}", f"p{n}", 96, 64, 2.5)
        nodes.append(f"h{n + 1} = Add(h{n}, d{n})")
    nodes.append(rng.choice(NORMS).format(x="h3", y="o"))
    product("y", "o", 64, 64, 0)
    return parse(
        f"g (int64[N] ids) => (float[N, 64] y) {{ {' '.join(nodes)} }}", **SMALL, **weights
    )


@pytest.mark.parametrize("seed", range(24))
def test_random_transformers_survive_with_nearly_every_product_narrow(seed):
    computed(random_transformer(np.random.default_rng(seed)), {"ids": np.arange(100)})
    assert narrow_share("out.onnx") >= 0.9


def loud_block(inside="", gain=3e4):
    graph = f"""g (float[N, 64] x) => (float[N, 64] y) {{
        n = LayerNormalization(x, gain, shift)  {inside or "d = MatMul(n, w)"}
        o = LayerNormalization(d, gain, shift)  y = MatMul(o, head) }}"""
    return parse(graph, w=layer_of(64, 64, 1, gain), head=layer_of(64, 64, 2), **SMALL)


X = {"x": normal(32, 64)}


def test_a_product_that_could_overflow_is_scaled_and_keeps_its_name():
    result = computed(loud_block(), X)
    check_fully()
    assert wide_inside(result) == {"o": "bound"}
    assert {node["name"] for node in result["converted_nodes"]} == {"d", "y"}
    assert operators_in().count("Mul") == 2


@pytest.mark.parametrize("flag", ["--keep=d", "--keep-compute=d", "--keep-op=Gemm"])
def test_a_product_that_is_kept_is_not_scaled(flag):
    computed(loud_block("d = Gemm<beta=2.0>(n, w, gain)"), X, flag)
    check_fully()
    assert "Mul" not in operators_in()


def test_a_model_that_fits_is_not_scaled_and_nor_is_bfloat16():
    assert wide_inside(computed(loud_block(gain=1), X)) == {}
    assert "Mul" not in operators_in()
    assert wide_inside(convert(loud_block(), "bf16", "--compute")).get("o") != "bound"
    assert "Mul" not in operators_in()


def test_the_bound_reaches_into_branches():
    branch = "b () => (float[N, 64] {0}) {{ {0} = MatMul(n, w) }}"
    inside = f"""c = Constant<value=bool {{1}}>()
        d = If<then_branch={branch.format("p")}, else_branch={branch.format("q")}>(c)"""
    computed(loud_block(inside), X)


def test_the_bound_reads_the_scales_of_integer_weights():
    convert(loud_block(), "int8")
    convert("out.onnx", "fp32", "--compute")
    expected = run("out.onnx", X)[0]
    convert("out.onnx", "fp16", "--compute")
    assert error_by_spread(run_truly("out.onnx", X)[0], expected) < 0.02


def test_attention_scores_that_overflow():
    inside = """q = MatMul(n, w)  k = MatMul(n, w)  t = Transpose(k)  s = MatMul(q, t)
        p = Softmax(s)  d = MatMul(p, n)"""
    wide = wide_inside(computed(loud_block(inside, gain=60), X))
    assert wide == dict.fromkeys("qktsp", "logits")
    assert "Mul" not in operators_in()


@pytest.mark.parametrize(
    "mean",
    [
        "m = ReduceMean<axes=[-1]>(h)",
        "s = ReduceSum(h, last)  m = Mul(s, share)",
        "s = ReduceSum<keepdims=0>(h, last)  a = Mul(share, s)  m = Unsqueeze(a, last)",
    ],
)
def test_a_variance_from_two_moments_is_worked_out_whole(mean):
    graph = f"""g (float[N, 64] x) => (float[N, 64] y) {{
        h = Gemm(x, w, far)  {mean}  m2 = Mul(m, m)  h2 = Mul(h, h)  t = ReduceSum(h2, last)
        q = Mul(t, share)  v = Sub(q, m2)  e = Add(v, tiny)  r = Sqrt(e)  i = Reciprocal(r)
        like = Shape(h)  wide = Expand(m, like)  c = Sub(h, wide)  n = Mul(c, i)
        y = MatMul(n, u) }}"""
    constants = {"far": ONES * 15, "last": np.array([-1]), "share": f32(1 / 64), "tiny": f32(1e-6)}
    model = parse(graph, 17, w=layer_of(64, 64, 1, 0.5), u=layer_of(64, 64), **constants)
    assert {"m", "c"} <= set(wide_nodes(computed(model, X, "--narrow=h")))


def test_samples_can_show_that_scores_stay_small():
    graph = """g (float[N, 64] x) => (float[N, 64] y) {
        e = MatMul(x, v)  n = LayerNormalization(e, gain, shift)  q = MatMul(n, w)  k = MatMul(n, w)
        t = Transpose(k)  s = MatMul(q, t)  p = Softmax(s)  y = MatMul(p, n) }"""
    v, gain = layer_of(64, 64, 1), ONES * 300
    v[:, 0], gain[0] = 1000, 0  # One channel takes all but a sliver of the norm.
    model = parse(graph, v=v, w=layer_of(64, 64), gain=gain, shift=ZEROS)
    del model.graph.node[1].input[2]
    model.graph.node[1].op_type = "SimplifiedLayerNormalization"
    feeds = {"x": f32(abs(normal(8, 64)) / 8)}
    assert wide_nodes(convert(model, "fp16", "--compute"))["s"] == "logits"
    np.savez("x.npz", **feeds)
    flags = ["--to=fp16", "--inputs=x.npz", "--max-rms=0.02"]
    assert "s" not in wide_nodes(report("tune", save(model), "out.onnx", *flags))
    assert error_by_spread(run_truly("out.onnx", feeds)[0], run(model, feeds)[0]) < 0.03


def test_scores_and_logits_with_a_large_offset_keep_their_digits():
    graph = """g (float[N, 64] x) => (float[N, 1024] y) {
        e = MatMul(x, v)  n = LayerNormalization(e, gain, shift)
        q = Gemm(n, w, near)  k = Gemm(n, w, far)
        t = Transpose(k)  s = MatMul(q, t)  p = Softmax(s)  a = MatMul(p, n)  h = MatMul(a, v)
        o = LayerNormalization(h, gain, offset)  l = MatMul(o, head)  y = LogSoftmax(l) }"""
    weights = {"w": layer_of(64, 64, 1, 0.5), "v": layer_of(64, 64), "head": layer_of(64, 1024, 2)}
    weights["head"][0] = 30
    offsets = {"near": np.eye(64)[0] * 10, "far": ONES * 3000, "offset": np.eye(64)[0] * 100}
    model = parse(graph, **weights, **SMALL, **{name: f32(one) for name, one in offsets.items()})
    result = computed(model, X)
    assert {node["name"] for node in result["converted_nodes"]} >= {"a", "h"}
    assert wide_nodes(result)["l"] == wide_nodes(result)["s"] == "logits"


@pytest.mark.parametrize("scaling", ["Div(c, spread)", "Mul(c, inverse)"])
def test_a_mean_that_is_out_of_range_does_not_hold_back_the_layers(scaling):
    graph = f"""g (float[N, 64] x) => (float[N, 64] y) {{
        c = Sub(x, mean)  z = {scaling}  h = MatMul(z, w)  r = Relu(h)  y = MatMul(r, w) }}"""
    mean, spread = f32([1.6e9] + [3] * 63), f32([1e7] + [0.5] * 63)
    model = parse(graph, mean=mean, spread=spread, inverse=1 / spread, w=layer_of(64, 64))
    computed(model, {"x": X["x"] * spread + mean})
    assert narrow_share("out.onnx") == 1


def test_a_sum_of_layers_that_each_fit():
    bias = normal(64)
    bias[5] = 20000
    steps = [
        f"n{n} = LayerNormalization(h{n}, gain, shift)  m{n} = MatMul(n{n}, w)"
        f" d{n} = Add(m{n}, bias)  h{n + 1} = Add(h{n}, d{n})"
        for n in range(4)
    ]
    graph = f"""g (float[N, 64] x) => (float[N, 64] y) {{ h0 = MatMul(x, w) {" ".join(steps)}
        o = LayerNormalization(h4, gain, shift)  y = MatMul(o, head) }}"""
    weights = {"w": layer_of(64, 64, 1, 500), "head": layer_of(64, 64, 2), "bias": bias}
    computed(parse(graph, **weights, **SMALL), X)
    assert narrow_share("out.onnx") == 1


@pytest.mark.parametrize("kind", ["MatMul", "Conv"])
def test_layers_that_grow_with_no_normalisation(kind):
    steps = " ".join(f"m{n} = {kind}(h{n}, w)  h{n + 1} = Relu(m{n})" for n in range(4))
    shape, w = ((32, 64), layer_of(64, 64, 1, 40))
    if kind == "Conv":
        shape, w = (1, 64, 32), w[..., None]
    graph = f"""g (float{list(shape)} h0) => (float{list(shape)} y) {{ {steps}
        y = {kind}(h4, back) }}"""
    computed(parse(graph, w=w, back=w / f32(1e4)), {"h0": normal(*shape)})


@pytest.mark.parametrize(("width", "depth", "size"), [(64, 2, 3), (256, 4, 0.2)])
def test_a_regressor_whose_weights_have_one_sign(width, depth, size):
    steps = " ".join(f"m{n} = MatMul(h{n}, w)  h{n + 1} = Relu(m{n})" for n in range(depth))
    graph = f"""g (float[N, 8] x) => (float[N, 1] y) {{
        m = MatMul(x, first)  h0 = Relu(m)  {steps}  y = MatMul(h{depth}, last) }}"""
    weights = {"w": normal(width, width, seed=1), "last": normal(width, 1, seed=2)}
    model = parse(
        graph, first=normal(8, width), **{k: abs(w) * f32(size) for k, w in weights.items()}
    )
    feeds = {"x": normal(32, 8)}
    assert run(model, feeds)[0].max() > 1e6
    computed(model, feeds)
    assert narrow_share("out.onnx") == 1


def test_a_single_huge_token_far_down_a_table():
    table = normal(5000, 64)
    table[4321] *= 300
    graph = """g (int64[N] ids) => (float[N, 64] y) {
        e = Gather(table, ids)  h = MatMul(e, w)  s = Softsign(h)  y = MatMul(s, head) }"""
    model = parse(graph, table=table, w=layer_of(64, 64, 1, 240), head=layer_of(64, 64, 2))
    computed(model, {"ids": np.int64([7, 4321])})


def test_an_output_that_could_overflow_is_warned_of():
    graph = "g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }"
    model = parse(graph, w=layer_of(64, 64, 1, 3e4))
    assert codes(convert(model, "fp16", "--compute", "--convert-io")) == ["interface"]


@pytest.mark.parametrize(
    "tail",
    [
        "a, b = Split<axis=1>(box)  y = Mul(a, b)",
        "a, b = Split<axis=1>(box)  area = Mul(a, b)  y = Concat<axis=1>(area, l, r)",
        "far = Add(box, offset)  y = Sub(far, offset)",
    ],
)
def test_arithmetic_after_the_last_layer(tail):
    graph = f"""g (float[N, 64] x) => (float[N, ?] y) {{ h = MatMul(x, w)  r = Relu(h)
        l = MatMul(r, head)  u = Sigmoid(l)  box = Mul(u, side)  {tail} }}"""
    weights = {"w": layer_of(64, 64), "head": layer_of(64, 4, 1)}
    result = computed(parse(graph, side=f32(1280), offset=f32(3e4), **weights), X, limit=0.005)
    assert (wide_nodes(result)["u"], narrow_share("out.onnx")) == ("outside", 1)


@pytest.mark.parametrize(
    ("head", "x"),
    [
        ("c = Sub(x, mean)  z = Div(c, spread)", 47.61 + normal(64, 32, scale=0.05)),
        (
            "t = Transpose(x)  u = Transpose(t)  c = Sub(u, mean)  z = Div(c, spread)",
            47.61 + normal(64, 32, scale=0.05),
        ),
        ("l = Log(x)  z = Sub(l, mean)", np.exp(47.61 + normal(64, 32))),
    ],
)
def test_arithmetic_before_the_first_layer(head, x):
    graph = f"""g (float[N, 32] x) => (float[N, 8] y) {{ {head}
        h = MatMul(z, w)  r = Relu(h)  y = MatMul(r, head) }}"""
    weights = {"w": layer_of(32, 64), "head": layer_of(64, 8, 1)}
    model = parse(graph, mean=np.full(32, 47.61, f32), spread=f32(0.05), **weights)
    computed(model, {"x": f32(x)})
    assert narrow_share("out.onnx") == 1


def test_a_cache_that_is_only_moved_stays_in_16_bits():
    graph = """g (float[N, 64] x, float[64, M] past) => (float[N, M] y, float[64, N] present) {
        k = MatMul(x, w)  present = Transpose(k)  p = Identity(past)  y = MatMul(k, p) }"""
    assert (
        convert(parse(graph, w=layer_of(64, 64)), "fp16", "--compute", "--convert-io")["casts"] == 0
    )
