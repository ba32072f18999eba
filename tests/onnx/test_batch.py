"""`edit --batch` gives a model that treats each sample as the original did, or names a node."""

import numpy as np
import pytest
from command import codes, report
from support import check_fully, files_in, normal, parse, run, save

CONSTANTS = {
    "w": normal(1, 9, 4, seed=1),
    "r": normal(1, 9, 3, seed=2),
    "token": normal(1, 1, 4),
    "zeros": np.zeros((1, 1, 3), np.float32),
    "first": np.int64([0]),
    "rounds": np.int64(3),
}
TIME_FIRST = "t = Transpose<perm = [1, 0, 2]>(x)"
LOOP = """l = Loop(rounds, , x) <body = b (int64 i, bool c, float[1, 6, 4] h)
    => (bool d, float[1, 6, 4] k)
    { d = Identity(c)  a = Gather<axis = 1>(x, i)  m = Unsqueeze(a, one)  k = Add(h, m) }>"""


def edit(nodes, size, inputs="", opset=17, status=0, **shapes):
    constants = {name: value for name, value in CONSTANTS.items() if name in nodes}
    constants |= {name: np.int64(shape) for name, shape in shapes.items()}
    model = parse(f"g (float[1, 6, 4] x{inputs}) => (float[] y) {{ {nodes} }}", opset, **constants)
    return model, report("edit", save(model), "out.onnx", "--batch", size, status=status)


@pytest.mark.parametrize("size", ["N", "?", 3])
@pytest.mark.parametrize(
    ("nodes", "shapes"),
    [
        ("f = Reshape(x, s)  y = Softmax(f)", {"s": [1, -1]}),
        ("f = Reshape<allowzero = 1>(x, s)  y = Softmax(f)", {"s": [1, 3, 8]}),
        ("f = Reshape(x, s)  g = Softmax(f)  y = Reshape(g, u)", {"s": [6, 4], "u": [1, 24]}),
        (
            f"""{TIME_FIRST}  f = Reshape(t, s)  g = Softmax(f)  h = Reshape(g, u)
                y = Transpose<perm = [1, 0, 2]>(h)""",
            {"s": [6, 4], "u": [6, 1, 4]},
        ),
        (f"{LOOP}  y = Reshape(l, s)", {"s": [1, 24], "one": [1]}),
        ('y = Resize<mode = "linear">(x, , , s)', {"s": [1, 6, 9]}),
    ],
)
def test_the_new_size_is_carried_through_constants(nodes, shapes, size):
    if TIME_FIRST in nodes:
        # [6, 1, 4] to [6, 4] fits both [6 * batch, 4] and [6, batch * 4].
        assert codes(edit(nodes, size, status=1, **shapes)[1]) == ["fixed-reshape"]
        shapes = shapes | {"s": [-1, 4]}
    model, result = edit(nodes, size, **shapes)
    assert codes(result) == ["carried-batch"]
    check_fully()
    x = normal(3, 6, 4)
    one_by_one = np.concatenate([run(model, {"x": sample[None]})[0] for sample in x])
    np.testing.assert_allclose(run("out.onnx", {"x": x})[0], one_by_one, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "nodes",
    [
        "[here] y = Concat<axis = 1>(token, x)",
        "[here] y = Squeeze(x, first)",
        "[here] y = Gather(x, first)",
        "[here] y = ReduceMean(x)",
        "f = Flatten<axis = 0>(x)  [here] y = Softmax(f)",
        f"{TIME_FIRST}  [here] y = GRU<hidden_size = 3>(t, w, r, , , zeros)",
    ],
)
def test_a_node_that_the_batch_cannot_pass_is_named_and_nothing_is_written(nodes):
    (finding,) = edit(nodes, "N", status=1)[1]["findings"]
    assert files_in() == ["in.onnx"]
    assert finding["code"] == "fixed-batch"
    assert "'here'" in finding["message"]


def test_each_input_gets_the_batch_on_its_own_axis_or_not_at_all():
    nodes = f"m = Mul(x, gain)  {TIME_FIRST.replace('(x)', '(m)')}"
    nodes += "  all, y = GRU<hidden_size = 3>(t, w, r, , , state)"
    _, result = edit(nodes, "N", ", float[1] gain, float[1, 1, 3] state")
    assert codes(result) == []
    assert [port["shape"] for port in result["inputs"]] == [["N", 6, 4], [1], [1, "N", 3]]
    feeds = {"x": normal(5, 6, 4), "gain": normal(1), "state": normal(1, 5, 3)}
    assert run("out.onnx", feeds)[0].shape == (1, 5, 3)


@pytest.mark.parametrize("size", ["N", "?", 3])
def test_dim_names_a_reshape_that_keeps_the_old_size(size):
    graph = "g (float[1, 6, 4] x) => (float[1, n] y) { y = Reshape(x, s) }"
    path = save(parse(graph, s=np.int64([1, -1])))
    assert codes(report("edit", path, "out.onnx", f"--dim=x:0={size}")) == ["fixed-reshape"]


@pytest.mark.parametrize("opset", [9, 11, 13, 18])
def test_fixed_inputs_fix_the_outputs_at_any_opset(opset):
    cut = "Slice(s, one, two)" if opset > 9 else "Slice<starts = [1], ends = [2]>(s)"
    model = parse(
        f"""g (float[n, c, 4] x) => (float[a, b] y) {{
            s = Shape(x)  m = {cut}  t = Concat<axis = 0>(m, rest)  y = Reshape(x, t) }}""",
        opset,
        **{name: np.int64([size]) for name, size in [("one", 1), ("two", 2), ("rest", -1)]},
    )
    result = report("edit", save(model), "out.onnx", "--batch=2", "--dim=c=5")
    assert result["outputs"][0]["shape"] == [5, 8]
