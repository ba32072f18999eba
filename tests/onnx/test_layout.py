"""A weight belongs to the operator that uses it, whatever rearranges it on the way."""

import numpy as np
import onnx.parser
import pytest
from command import reasons, report
from support import check_fully, convert, normal, parse, run, save

CONSTANTS = {
    "matrix": [64, 48],
    "flat": [-1],
    "cube": [48, 4, 16],
    "zero": [0],
    "end": [64],
    "halves": [64, 64],
}
CHAIN = " ".join(f"a{n + 1} = Identity(a{n})" for n in range(20))
# The weight's shape, the nodes that make a [64, 48] `v` of it, and the weight's axes that run along
# the 48 channels and along the 64 that are summed.
PATHS = {
    "flatten": ((64, 4, 12), "v = Flatten(w)", 2, 0),
    "reshape": ((64, 48, 1), "v = Reshape(w, matrix)", 1, 0),
    "merged rows": ((2, 32, 48), "v = Reshape(w, matrix)", 2, 1),
    "by way of a vector": ((64, 12, 4), "f = Reshape(w, flat) v = Reshape(f, matrix)", 1, 0),
    "squeeze": ((1, 64, 48), "v = Squeeze(w, zero)", 2, 1),
    "slice": ((80, 48), "v = Slice(w, zero, end, zero)", 1, 0),
    "split": ((128, 48), "u, v = Split(w, halves)", 1, 0),
    "cast like": ((64, 48), "v = CastLike(w, x)", 1, 0),
    "flatten and transpose": ((48, 4, 16), "f = Flatten(w) v = Transpose(f)", 0, 2),
    "transpose between reshapes": (
        (48, 64),
        "c = Reshape(w, cube) t = Transpose<perm = [1, 2, 0]>(c) v = Reshape(t, matrix)",
        0,
        1,
    ),
    "a long chain": ((64, 48), f"a0 = Identity(w) {CHAIN} v = Identity(a20)", 1, 0),
}


def layer_behind(path, values=None):
    shape, nodes, _, _ = PATHS[path]
    used = {name: np.int64(numbers) for name, numbers in CONSTANTS.items() if name in nodes}
    graph = f"g (float[n, 64] x) => (float[n, 48] y) {{ {nodes} [mm] y = MatMul(x, v) }}"
    return parse(graph, w=normal(*shape) if values is None else values, **used)


@pytest.mark.parametrize("mode", [[], ["--compute"]])
@pytest.mark.parametrize("path", PATHS)
def test_keeping_a_node_keeps_its_weight(path, mode):
    assert reasons(convert(layer_behind(path), "fp16", *mode)) == {}
    assert reasons(convert(layer_behind(path), "fp16", "--keep=mm", *mode)) == {"w": "kept"}


@pytest.mark.parametrize("form", ["cast", "dequantize"])
@pytest.mark.parametrize("path", PATHS)
def test_scales_follow_the_axes_of_the_reader(path, form):
    shape, _, channel, summed = PATHS[path]
    (entry,) = convert(layer_behind(path), "fp8", "--scale=block:8", "--form", form)["converted"]
    assert (entry["scale"], entry["axis"], entry["block_size"]) == ("block", summed, 8)

    # Channels this far apart survive only with scales of their own.
    sizes = np.float32(10) ** -(4 * (np.arange(shape[channel]) % 4))
    spread = normal(*shape) * np.expand_dims(sizes, [n for n in range(len(shape)) if n != channel])
    model = layer_behind(path, spread.astype(np.float32))
    (entry,) = convert(model, "fp8", "--form", form)["converted"]
    is_along_one_axis = path not in ("flatten", "by way of a vector")
    found = entry["format"], entry["axis"], entry.get("fallback")
    if is_along_one_axis or form == "dequantize":
        assert found == ("float8_e4m3fn,channel", channel, None if is_along_one_axis else "loader")
    else:
        assert found == ("float8_e4m3fn,channel", summed, None)
    check_fully()
    feeds = {"x": np.eye(64, dtype=np.float32)}
    (before,), (after,) = run(model, feeds), run("out.onnx", feeds)
    assert np.all(np.linalg.norm(after - before, axis=0) < 0.05 * np.linalg.norm(before, axis=0))
    (tried,) = report("inspect", "in.onnx", "--weights", "--to=fp8")["weights"]
    if "fallback" not in entry:
        assert tried["effects"]["float8_e4m3fn"]["max_error"] == entry["max_error"]


def test_a_weight_is_followed_into_a_function():
    graph = "g (float[n, 64] x) => (float[n, 48] y) { y = local.layer(x, w) }"
    model = parse(graph, domains=', "local": 1', w=normal(64, 48, 1))
    body = "layer (x, w) => (y) { v = Flatten(w) [mm] y = MatMul(x, v) }"
    header = '<domain: "local", opset_import: ["": 17]>'
    model.functions.append(onnx.parser.parse_function(header + body))
    assert reasons(convert(model, "fp16", "--keep=mm")) == {"w": "kept"}
    assert convert(model, "fp8")["converted"][0]["axis"] == 1


def test_random_tokens_stay_within_a_table_however_far_away():
    nodes = f"a0 = Identity(x) {CHAIN} y = Gather(w, a20)"
    graph = f"g (int64[200] x) => (float[200, 8] y) {{ {nodes} }}"
    table = np.repeat(np.arange(5, dtype=np.float32)[:, None], 8, axis=1)
    path = save(parse(graph, w=table))
    assert report("compare", path, path)["outputs"][0]["max_magnitude"] == 4


@pytest.mark.parametrize(
    ("shape", "flags", "expected"),
    [
        ((64, 48), ["fp16"], {"scheme": "float16", "scale": "none"}),
        ((4, 512), ["fp8"], {"scheme": "float8_e4m3fn", "scale": "tensor"}),
        ((4, 4, 512), ["fp8", "--scale=block:32"], {"scale": "channel", "axis": 2}),
    ],
)
def test_the_report_says_what_a_weight_really_got(shape, flags, expected):
    graph = "g (float[2, k] x) => (float y) { p = MatMul(x, w) y = ReduceSum<keepdims = 0>(p) }"
    (entry,) = convert(parse(graph, w=normal(*shape)), *flags)["converted"]
    assert {key: entry[key] for key in expected} == expected
    assert "block_size" not in entry
