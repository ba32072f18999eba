"""What must stay exact is found from its use, in storage and in compute alike."""

import numpy as np
import onnx
import pytest
from command import codes, reasons
from support import assert_close, check_fully, convert, normal, parse, run, wide_nodes
from true_rounding import run_truly

f32 = np.float32
MODES = ["fp16", "bf16", "fp8", "fp16 --compute", "bf16 --compute"]


def assert_survives(model, feeds, mode, share=0.02):
    result = convert(model, *mode.split())
    check_fully()
    assert_close(run_truly("out.onnx", feeds), run(model, feeds), share)
    return result


@pytest.mark.parametrize("mode", MODES)
def test_a_table_of_angles(mode):
    angles = f32(np.outer(np.arange(4096), 1e4 ** (-np.arange(8) / 8)))
    graph = "g (int64[8] p) => (float[8, 8] y) { a = Gather(angles, p)  y = Cos(a) }"
    result = assert_survives(parse(graph, angles=angles), {"p": np.arange(3001, 3009)}, mode)
    assert reasons(result) == {"angles": "steering"}


@pytest.mark.parametrize("mode", MODES)
def test_a_matrix_of_frequencies_for_an_input(mode):
    graph = "g (float[4, 32] x) => (float[4, 32] y) { a = MatMul(x, rates)  y = Sin(a) }"
    assert_survives(
        parse(graph, rates=normal(32, 32, scale=50)), {"x": normal(4, 32, seed=1)}, mode
    )


def test_a_phase_that_is_summed_from_a_layers_result():
    model = parse(
        """g (float[1, 16, 200] x) => (float[1, 1, 800] y) {
           c = Conv(x, ones)  turns = Mul(c, step)  phase = CumSum(turns, axis)
           fine = Resize<mode = "linear">(phase, , scales)
           wave = Sin(fine)  y = Conv(wave, w) }""",
        ones=np.ones((1, 16, 1), f32),
        step=f32(12.3456),
        axis=np.int64(2),
        scales=f32([1, 1, 4]),
        w=normal(1, 1, 1),
    )
    result = assert_survives(model, {"x": np.round(normal(1, 16, 200)) + 2}, "fp16 --compute")
    assert [node["name"] for node in result["converted_nodes"]] == ["c", "y"]


@pytest.mark.parametrize("mode", ["fp16", "fp16 --compute"])
def test_the_coordinates_of_a_warp(mode):
    model = parse(
        """g (float[1, 3, 2, 4000] x) => (float[1, 3, 2, 4000] y) {
           flow = Conv(x, w)  moved = Add(grid, flow)  at = Transpose<perm = [0, 2, 3, 1]>(moved)
           y = GridSample<align_corners = 1>(x, at) }""",
        w=normal(2, 3, 1, 1, scale=2e-4),
        grid=f32([np.meshgrid(np.linspace(-1, 1, 4000), [-1, 1])]),
    )
    assert_survives(model, {"x": normal(1, 3, 2, 4000)}, mode)


@pytest.mark.parametrize("step", ["Identity(side)", "ReduceMax<keepdims = 0>(boxes)"])
def test_boxes_that_are_shifted_apart_by_class(step):
    model = parse(
        f"""g (float[1, 50, 16] x, float[1, 1, 50] score) => (int64[n, 3] kept) {{
            raw = MatMul(x, w)  jitter = Sigmoid(raw)  boxes = Add(jitter, object)  step = {step}
            shift = Mul(label, step)  shifted = Add(boxes, shift)
            kept = NonMaxSuppression(shifted, score, most, overlap) }}""",
        w=normal(16, 4),
        object=f32([900, 900, 930, 930]),
        side=f32(700),
        most=np.int64([50]),
        overlap=f32([0.5]),
        label=f32(60),
    )
    feeds = {"x": normal(1, 50, 16), "score": abs(normal(1, 1, 50))}
    result = assert_survives(model, feeds, "fp16 --compute", share=0)
    assert {"boxes", "shifted"} <= set(wide_nodes(result))


@pytest.mark.parametrize("mode", ["fp16", "fp8", "fp16 --compute", "fp16 --compute --narrow=*"])
@pytest.mark.parametrize("least", [1e-8, 1e-7])
@pytest.mark.parametrize(
    "division", ["y = Div(x, spread)", "s = Identity(spread)  i = Reciprocal(s)  y = Mul(x, i)"]
)
def test_a_divisor_with_a_few_tiny_values(division, least, mode):
    spread = np.abs(normal(32, 64)) + f32(0.5)
    spread[0, :8] = least
    x = normal(32, 64, seed=1)
    x[0, :8] = 0
    model = parse(f"g (float[32, 64] x) => (float[32, 64] y) {{ {division} }}", spread=spread)
    if "Reciprocal" in division:
        mode = mode.removesuffix(" --narrow=*")  # which may overflow the reciprocal
    assert reasons(assert_survives(model, {"x": x}, mode)) == {"spread": "divisor"}


@pytest.mark.parametrize(
    "power",
    [
        "p = Pow(a, two)  q = Pow(b, two)  t = Add(p, q)  s = MatMul(t, bank)",
        "p = Mul(a, a)  q = Mul(b, b)  h = Mul(q, two)  s = Sum(p, h)",
        "p = Mul(a, a)  s = MatMul(p, bank)",
        "t = Transpose(a)  g = MatMul(t, a)  s = Abs(g)",
    ],
)
def test_a_sum_of_squares_however_it_is_spelt(power):
    model = parse(
        f"""g (float[16, 16] x) => (float[16, 16] y) {{
            h0 = Relu(x)  a = MatMul(h0, u)  b = MatMul(h0, v)  {power}
            l = Log(s)  y = MatMul(l, v) }}""",
        u=np.abs(normal(16, 16, seed=1)),
        v=np.abs(normal(16, 16, seed=2)),
        bank=np.abs(normal(16, 16, seed=3)),
        two=f32(2),
    )
    result = assert_survives(model, {"x": np.abs(normal(16, 16)) * 40}, "fp16 --compute")
    assert {"a", "y"} <= {node["name"] for node in result["converted_nodes"]}


def test_a_squared_relu_is_no_sum_of_squares():
    graph = """g (float[4, 32] x) => (float[4, 32] y) {
        a = MatMul(x, w)  r = Relu(a)  s = Mul(r, r)  y = MatMul(s, w) }"""
    assert convert(parse(graph, w=normal(32, 32)), "fp16", "--compute")["left_nodes"] == []


@pytest.mark.parametrize("flags", [[], ["--compute"]])
def test_narrowing_an_input_that_must_stay_exact_is_warned_of(flags):
    graph = "g (float[4] ids) => (float[4, 8] y) { i = Cast<to = 7>(ids)  y = Gather(table, i) }"
    result = convert(parse(graph, table=normal(5000, 8)), "fp16", "--convert-io", *flags)
    assert codes(result) == ["interface"]
    assert "'ids'" in result["findings"][0]["message"]
    (port,) = onnx.load("out.onnx").graph.input
    assert port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
