"""What `convert --compute` puts in 16 bits, what it keeps in float32, and why."""

import re

import numpy as np
import onnx
import pytest
from command import codes, fewbits, reasons
from onnx import TensorProto, helper
from support import (
    arrays_in,
    assert_close,
    check_fully,
    convert,
    interface,
    nodes_in,
    normal,
    parse,
    run,
    save,
    wide_nodes,
)
from true_rounding import run_truly

X = normal(4, 64, seed=1)
WEIGHTS = {name: normal(64, 64, seed=seed, scale=1 / 8) for seed, name in enumerate(["u", "v"], 2)}
LOWEST = np.finfo(np.float32).min


def between_layers(nodes, inputs="", opset=17, **constants):
    """A model in which `nodes` make b from a, with a MatMul before them and another after."""
    graph = f"""g (float[4, 64] x{inputs}) => (float[4, 64] y) {{
        a = MatMul(x, u)  {nodes}  y = MatMul(b, v) }}"""
    arrays = {k: np.float32(c) if isinstance(c, float) else c for k, c in constants.items()}
    return parse(graph, opset, **WEIGHTS, **arrays)


def left_wide(model, *flags, to="float16", share=0.01, **feeds):
    """Converts a model, checks it under true rounding, and gives each float32 node's reason."""
    result = convert(model, to, "--compute", *flags)
    check_fully()
    feeds = {"x": X} | feeds
    assert_close(run_truly("out.onnx", feeds), run(model, feeds), share)
    if to == "float16":
        run("out.onnx", feeds)
    return wide_nodes(result)


def casts_in(path="out.onnx"):
    return [node for node in nodes_in(onnx.load(path)) if node.op_type == "Cast"]


def each(names, reason):
    return dict.fromkeys(names.split(), reason)


def test_a_plain_network_has_one_cast_at_each_end():
    assert left_wide(between_layers("r = Relu(a)  b = Add(r, half)", half=0.5)) == {}
    assert [(node.input[0], node.output[0]) for node in casts_in()] == [
        ("x", "x_float16"),
        ("y_float16", "y"),
    ]
    assert {array.dtype for array in arrays_in().values()} == {np.dtype(np.float16)}


@pytest.mark.parametrize("square", ["Mul(a, a)", "Pow(a, two)", "Pow(a, whole_two)"])
@pytest.mark.parametrize("size", [1e-4, 1, 400])
def test_rms_normalisation_survives_any_size_of_input(square, size):
    model = between_layers(
        f"""s = {square}  m = ReduceMean<axes = [-1]>(s)  e = Add(m, eps)  r = Sqrt(e)
            n = Div(a, r)  b = Mul(n, gain)""",
        two=2.0,
        whole_two=np.int64(2),
        eps=1e-10,
        gain=1 + normal(64, scale=0.1),
    )
    assert left_wide(model, x=X * size) == each("s m r n b", "statistic") | {"e": "range"}


def test_layer_normalisation_stays_whole_between_two_casts():
    model = between_layers(
        """mean = ReduceMean<axes = [-1]>(a)  c = Sub(a, mean)  s = Pow(c, two)
           m = ReduceMean<axes = [-1]>(s)  e = Add(m, eps)  r = Sqrt(e)  n = Div(c, r)
           g = Mul(n, gain)  h = Add(g, gain)  b = Relu(h)""",
        two=2.0,
        eps=1e-3,
        gain=1 + normal(64, scale=0.1),
    )
    assert left_wide(model, x=X * 400) == each("mean c s m e r n g h", "statistic")
    assert len(casts_in()) == 4


def test_a_variance_from_two_moments_has_an_exact_mean():
    model = between_layers(
        """c = Add(a, far)  s = Mul(c, c)  second = ReduceMean<axes = [1]>(s)
           mean = ReduceMean<axes = [1]>(c)  m2 = Mul(mean, mean)  var = Sub(second, m2)
           r = Sqrt(var)  b = Div(a, r)""",
        far=20.0,
    )
    assert left_wide(model) == each("s second mean m2 var r b", "statistic") | {"c": "casts"}


def test_a_factor_in_an_attribute_counts_as_a_constant():
    model = between_layers("m = Gemm<alpha = 1e6>(a, u)  b = Mul(m, down)", down=1e-6)
    assert left_wide(model) == each("m b", "range")


def test_a_softmax_that_is_spelt_out_does_not_overflow():
    model = between_layers("e = Exp(a)  s = ReduceSum(e, axes)  b = Div(e, s)", axes=[1])
    assert left_wide(model, x=X * 6, share=0.02) == each("e s b", "statistic")


def test_a_cube_that_feeds_no_reduction_is_narrowed():
    assert left_wide(between_layers("c = Pow(a, three)  b = Tanh(c)", three=3.0)) == {}


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "masking",
    [
        "m = Where(hidden, lowest, a)",
        "h = Cast<to = 1>(hidden)  p = Mul(h, lowest)  m = Add(a, p)",
        "s = Shape(a) f = ConstantOfShape<value = float[1] {-3.4e38}>(s) m = Where(hidden, f, a)",
    ],
)
def test_a_mask_stays_wide_up_to_the_softmax_even_for_a_row_that_is_all_hidden(masking, to):
    model = between_layers(f"{masking}  b = Softmax(m)", ", bool[4, 64] hidden", lowest=LOWEST)
    hidden = np.arange(64) >= np.array([[0], [5], [30], [64]])
    wide = left_wide(model, to=to, share=0.05, hidden=hidden)
    assert (wide["m"], wide["b"]) == ("range", "range")
    assert not {"a", "y"} & set(wide)


def test_a_mask_of_minus_infinity_is_narrowed():
    model = between_layers(
        "m = Where(hidden, low, a)  b = Softmax(m)", ", bool[64] hidden", low=-np.inf
    )
    assert left_wide(model, hidden=np.arange(64) > 9) == {}


@pytest.mark.parametrize(("up", "down"), [(1e6, 1e-6), (1e-9, 1e9)])
def test_data_stays_wide_for_as_long_as_a_constant_has_it_out_of_range(up, down):
    model = between_layers(
        "s = Mul(a, up)  r = Relu(s)  m = MatMul(r, u)  t = Mul(m, down)  b = Tanh(t)",
        up=up,
        down=down,
    )
    # A power of two brings large values into range for the product.
    assert left_wide(model) == each("s r t b" if up > 1 else "s r m t", "range")


@pytest.mark.parametrize("clip", ["Clip(a, zero, huge)", "Min(a, huge)", "Max(a, lowest)"])
def test_a_bound_that_is_never_reached_widens_only_its_own_node(clip):
    model = between_layers(f"b = {clip}", zero=0.0, huge=1e30, lowest=LOWEST)
    assert left_wide(model) == {"b": "range"}


def test_a_bound_that_lifts_the_data_out_of_range_is_not_clamped():
    assert left_wide(between_layers("b = Max(a, huge)", huge=1e6)) == each("b y", "range")


def test_a_guard_in_an_attribute_still_guards():
    model = between_layers("r = Relu(a)  c = Clip<min = 1e-12>(r)  b = Log(c)", opset=10)
    assert set(left_wide(model)) == {"c", "b"}


def test_a_product_of_constants_is_not_cast_out_of_range():
    model = between_layers("k = Mul(c, c)  d = Div(a, k)  b = Mul(d, k)", c=300.0)
    assert set(left_wide(model)) == {"k", "d", "b"}


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["int64", "float"])
def test_rotary_angles_stay_exact_even_through_a_matmul(kind, to):
    model = between_layers(
        "p = Cast<to = 1>(positions)  angle = MatMul(p, rates)  c = Cos(angle)  b = Mul(a, c)",
        f", {kind}[4, 1] positions",
        rates=np.linspace(0.01, 1, 64, dtype=np.float32)[None],
    )
    positions = np.array([[1], [2049], [70001], [99999]], "float32" if kind == "float" else kind)
    wide = left_wide(model, to=to, share=0.03, positions=positions)
    assert {"angle", "c"} <= set(wide) <= {"p", "angle", "c"}


def test_a_count_stays_wide_and_its_root_does_not_hold_back_the_data():
    counted = "n = Size(big)  count = Cast<to = 1>(n)"
    big = np.zeros(100_000, bool)
    by_count = between_layers(f"{counted}  d = Div(a, count)  b = Mul(d, count)", big=big)
    assert left_wide(by_count) == each("count d b", "position")
    by_root = between_layers(f"{counted}  root = Sqrt(count)  b = Div(a, root)", big=big)
    assert left_wide(by_root) == each("count root", "position")


def test_whole_numbers_that_feed_a_layer_do_not_widen_the_network():
    model = parse(
        """g (int64[4, 64] x) => (float[4, 64] y) {
           f = Cast<to = 1>(x)  a = MatMul(f, u)  b = Relu(a)  y = MatMul(b, v) }""",
        **WEIGHTS,
    )
    assert left_wide(model, x=np.arange(256).reshape(4, 64)) == {"f": "position"}


def test_a_region_that_the_author_cast_to_float32_stays_there():
    model = between_layers(
        """up = Cast<to = 1>(a)  s = Softmax(up)  t = Tanh(s)  down = Cast<to = 1>(t)
           r = Neg(down)  b = Add(r, a)"""
    )
    assert left_wide(model) == each("s t", "author")


def test_a_matmul_of_two_operands_that_were_both_cast_stays_wide():
    model = between_layers(
        """q = Cast<to = 1>(a)  t = Transpose(a)  k = Cast<to = 1>(t)  s = MatMul(q, k)
           p = Softmax(s)  down = Cast<to = 1>(p)  b = MatMul(down, a)"""
    )
    wide = left_wide(model, x=X / 4)
    assert (wide["s"], wide["p"]) == ("author", "author")
    assert "b" not in wide


def test_cast_like_follows_its_model():
    model = between_layers("k = CastLike(two, a)  b = Mul(a, k)", two=np.int64(2))
    assert set(left_wide(model)) <= {"k"}


def test_an_unknown_operator_keeps_float32_on_both_sides():
    model = between_layers("c = custom.Thing(a)  b = Relu(c)")
    model.opset_import.append(helper.make_opsetid("custom", 1))
    model.graph.value_info.append(helper.make_tensor_value_info("c", TensorProto.FLOAT, None))
    result = convert(model, "float16", "--compute")
    check_fully()
    assert [(node["name"], node["reason"]) for node in result["left_nodes"]] == [("c", "unknown")]
    assert [node.input[0] for node in casts_in()] == ["x", "a", "c", "y_float16"]


@pytest.mark.parametrize(("length", "pays"), [(1, False), (3, False), (4, True)])
def test_an_island_must_pay_for_its_casts(length, pays):
    names = ["x", *(f"h{number}" for number in range(length - 1)), "y"]
    nodes = " ".join(f"{names[n + 1]} = Tanh({names[n]})" for n in range(length))
    wide = left_wide(parse(f"g (float[4, 64] x) => (float[4, 64] y) {{ {nodes} }}"))
    assert wide == ({} if pays else each(" ".join(names[1:]), "casts"))
    assert len(casts_in()) == (2 if pays else 0)


@pytest.mark.parametrize(
    ("node", "flag", "kept"),
    [
        ("b = Relu(a)", "--keep=b", "b"),
        ("[activation] b = Relu(a)", "--keep=act*", "activation"),
        ("b = Relu(a)", "--keep-op=Relu", "b"),
        ("b = Relu(a)", "--keep=v", "y"),
    ],
)
def test_any_node_can_be_kept(node, flag, kept):
    assert left_wide(between_layers(node), flag) == {kept: "kept"}
    assert (arrays_in()["v"].dtype == np.float32) == (flag == "--keep=v")


def test_narrow_overrules_a_precaution_but_never_destroys_a_constant():
    nodes = "s = Mul(a, a)  m = ReduceMean<axes = [1]>(s)  e = Add(m, eps)  b = Div(a, e)"
    assert left_wide(between_layers(nodes, eps=1e-5), "--narrow=*") == {}
    assert left_wide(between_layers(nodes, eps=1e-12), "--narrow=*") == {"e": "range"}


def test_a_weight_is_stored_narrow_though_its_operator_stays_wide():
    model = between_layers("s = CumSum(table, one)  b = Add(a, s)", one=1, table=normal(4, 64))
    convert(model, "float16", "--compute", "--min-elements=100")
    assert arrays_in()["table_float16"].dtype == np.float16
    assert reasons(convert(model, "float16", "--compute")) == {"table": "small"}


def test_a_weight_that_overflows_keeps_its_layer_wide_unless_a_policy_is_given():
    model = between_layers("m = MatMul(a, w)  b = Tanh(m)", w=np.eye(64, dtype=np.float32) * 1e5)
    assert left_wide(model) == each("m b", "range")
    result = convert(model, "float16", "--compute", "--saturation=finite")
    assert (wide_nodes(result), codes(result)) == ({"b": "bound"}, ["overflow"])
    assert arrays_in()["w"].max() == 65504


def test_weights_that_were_stored_narrow_lose_their_casts():
    model = between_layers("b = Relu(a)")
    convert(model, "float16")
    assert left_wide(onnx.load("out.onnx")) == {}
    assert len(casts_in()) == 2


def test_converting_twice_changes_nothing_more():
    convert(between_layers("e = Exp(a)  b = Log(e)"), "float16", "--compute")
    once = onnx.load("out.onnx")
    convert(once, "float16", "--compute")
    assert onnx.load("out.onnx") == once


def test_a_running_sum_in_a_loop_stays_wide():
    model = between_layers(
        """b = Loop(rounds, , a) <body = body (int64 i, bool go, float[4, 64] sum)
               => (bool on, float[4, 64] next) {
             on = Identity(go)  step = MatMul(x, u)  next = Add(sum, step) }>""",
        rounds=np.int64(3000),
    )
    assert left_wide(model)["next"] == "sensitive"


def test_a_mask_is_followed_round_a_loop():
    model = between_layers(
        """m = Loop(rounds, , a) <body = body (int64 i, bool go, float[4, 64] state)
               => (bool on, float[4, 64] next) {
             on = Identity(go)  t = Transpose(state)  back = Transpose(t)
             next = Where(hidden, lowest, back) }>
           b = Softmax(m)""",
        rounds=np.int64(2),
        hidden=np.array([[True], [False], [False], [False]]),
        lowest=LOWEST,
    )
    assert left_wide(model) == each("m b t back next", "range")


def test_scan_has_one_type_on_both_sides_of_its_border():
    model = between_layers(
        """last, b = Scan(start, a) <num_scan_inputs = 1, body = body (float[64] h, float[64] row)
               => (float[64] next, float[64] seen) {
             m = MatMul(h, u)  s = Add(m, row)  next = Tanh(s)  seen = Neg(next) }>""",
        start=np.zeros(64, np.float32),
    )
    assert left_wide(model) == {}
    assert len(casts_in()) == 2


def test_a_kept_node_keeps_the_whole_sequence_that_it_reads():
    model = between_layers("rows = SplitToSequence(a)  b = ConcatFromSequence<axis = 0>(rows)")
    assert left_wide(model, "--keep=b") == {"rows": "container", "b": "kept"}


def test_bfloat16_raises_the_opset_only_as_far_as_its_heavy_operators_need():
    dense = convert(between_layers("b = Relu(a)", opset=11), "bfloat16", "--compute")
    assert (dense["opset"]["after"], dense["left_nodes"]) == (13, [])
    model = parse(
        "g (float[1, 4, 8, 8] x) => (float[1, 4, 6, 6] y) { y = Conv(x, w) }", w=normal(4, 4, 3, 3)
    )
    assert left_wide(model, to="bfloat16", share=0.02, x=normal(1, 4, 8, 8)) == {}
    assert onnx.load("out.onnx").opset_import[0].version == 22


def test_convert_io_takes_globs():
    model = between_layers("b = Add(a, extra)", ", float[4, 64] extra")
    result = convert(model, "float16", "--compute", "--convert-io", "ex*")
    assert (result["converted_io"], codes(result)) == (["extra"], [])
    assert [kind for _, kind in interface("out.onnx")[0]] == ["tensor(float)", "tensor(float16)"]
    assert convert(model, "float16", "--convert-io", "--compute")["casts"] == 0


def test_convert_io_warns_of_an_input_that_steers():
    model = between_layers("c = Sin(angle)  b = Mul(a, c)", ", float[64] angle")
    result = convert(model, "float16", "--compute", "--convert-io")
    assert codes(result) == ["interface"]
    assert "'angle'" in result["findings"][0]["message"]


@pytest.mark.parametrize(
    "flags",
    ["--to=fp8 --compute", "--to=fp8 --convert-io", "--to=fp16 --compute --scale=tensor"],
)
def test_options_that_contradict_each_other_are_wrong_usage(flags):
    fewbits("convert", save(between_layers("b = Relu(a)")), "out.onnx", *flags.split(), status=2)


def test_an_opset_that_is_not_known_yet_is_refused():
    result = convert(between_layers("b = Relu(a)", opset=99), "float16", "--compute", status=1)
    assert codes(result) == ["opset"]


def test_the_text_report_gives_each_reason():
    model = between_layers("e = Exp(a)  b = Log(e)")
    printed = fewbits("convert", save(model), "out.onnx", "--to=fp16", "--compute").stdout
    assert "2 of 4 float32 nodes now in float16" in printed
    assert re.search(r"e and 1 more +it belongs to .* exponentials", printed)


NORMALISATIONS = {
    "rms": """s = Pow(c, two)  m = ReduceMean<axes = [-1]>(s)  e = Add(m, eps)  r = Sqrt(e)
              n = Div(c, r)  h = Mul(gain, n)""",
    "reciprocal": """s = Pow(c, two)  m = ReduceMean<axes = [-1]>(s)  e = Add(m, eps)  r = Sqrt(e)
                     i = Div(one, r)  n = Mul(c, i)  h = Mul(gain, n)""",
    "layer": """mean = ReduceMean<axes = [-1]>(c)  d = Sub(c, mean)  s = Pow(d, two)
                m = ReduceMean<axes = [-1]>(s)  e = Add(m, eps)  r = Sqrt(e)  n = Div(d, r)
                g = Mul(n, gain)  h = Add(g, gain)""",
}


KEPT = [pytest.param(n, marks=pytest.mark.long) for n in ("a", "c", "h", "b", "y", "a c", "b y")]


@pytest.mark.parametrize("kept", ["", *KEPT])
@pytest.mark.parametrize("opset", [16, 17])
@pytest.mark.parametrize("flags", ["", "--narrow=*", "--min-elements=1"])
@pytest.mark.parametrize("after", ["Relu(h)", "Add(h, c)"])
@pytest.mark.parametrize("kind", NORMALISATIONS)
def test_onnx_runtime_can_fuse_a_normalisation_wherever_the_casts_fall(
    kind, after, flags, opset, kept
):
    model = between_layers(
        f"c = Add(a, x)  {NORMALISATIONS[kind]}  b = {after}",
        opset=opset,
        one=1.0,
        two=2.0,
        eps=1e-5,
        gain=1 + normal(64, scale=0.1),
    )
    left_wide(model, *flags.split(), *(f"--keep={name}" for name in kept.split()))


@pytest.mark.parametrize(("rows", "opset"), [(64, 13), (4, 11)])
def test_a_float64_model_gets_the_opset_that_widens_its_weights(rows, opset):
    weight = normal(rows, 64, dtype=np.float64)
    graph = f"g (double[{rows}, 64] x) => (double[{rows}, 64] y) {{ y = Add(x, w) }}"
    result = convert(parse(graph, opset=11, w=weight), "bf16", "--compute")
    assert result["opset"]["after"] == opset
    check_fully()
    (seen,) = run("out.onnx", {"x": np.zeros_like(weight)})
    np.testing.assert_allclose(seen, weight, rtol=2**-8)


def test_a_square_is_seen_through_any_chain_of_copies():
    copies = "  ".join(f"v{n + 1} = Identity(v{n})" for n in range(300))
    squares = "  ".join(f"s{n} = Mul(v0, v{n})  m{n} = ReduceMean(s{n})" for n in (150, 300, 7))
    body = f"v0 = MatMul(x, w)  {copies}  {squares}  y = Sum(m150, m300, m7)"
    model = parse(f"g (float[4, 64] x) => (float[1, 1] y) {{ {body} }}", w=normal(64, 64))
    left = wide_nodes(convert(model, "float16", "--compute"))
    assert [left[name] for name in ("s150", "s300", "s7")] == ["statistic"] * 3
