"""`convert --calibrate`, judged in ONNX Runtime on inputs that it has not seen."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from command import codes, fewbits
from support import check_fully, convert, layer_of, normal, operators_in, parse, run

CALIBRATE = ["--calibrate", "--inputs=samples"]
TWO_LAYERS = (
    "g (float[N, 100] x) => (float[N, 70] y) { h = MatMul(x, u)  y = Gemm<transB=1>(h, v) }"
)


def rows(seed, count=300, dtype="f4"):
    """The columns mostly move together."""
    return (
        normal(count, 8, seed=seed) @ normal(8, 100, seed=99) + normal(count, 100, seed=seed) / 4
    ).astype(dtype)


def save_samples(make=lambda seed: {"x": rows(seed)}, count=4):
    Path("samples").mkdir()
    for seed in range(count):
        np.savez(f"samples/{seed}.npz", **make(seed))


def two_layers(graph=TWO_LAYERS, dtype="f4"):
    return parse(graph, u=layer_of(100, 161).astype(dtype), v=layer_of(70, 161, 1).astype(dtype))


def error_of(model, feeds):
    return np.linalg.norm(
        np.float64(run("out.onnx", feeds, optimise=False)[0]) - run(model, feeds)[0]
    )


@pytest.mark.parametrize(
    "flags",
    [
        "int4",
        "int4 --zero-point",
        "int4 --form=dequantize",
        "int8 --form=dequantize",
        "int8 --scale=channel",
        "fp8",
        "int4 --scale=block:128",
    ],
)
def test_the_same_nodes_give_better_outputs(flags):
    model, feeds = two_layers(), {"x": rows(50)}
    save_samples()
    convert(model, *flags.split())
    operators, plain = operators_in(), error_of(model, feeds)
    result = convert(model, *flags.split(), *CALIBRATE)
    check_fully()
    assert (operators_in(), [e["calibrated"] for e in result["converted"]]) == (
        operators,
        [True] * 2,
    )
    assert error_of(model, feeds) < 0.5 * plain
    how = result["calibration"]
    assert (how["used"], how["held_out"], how["output"]) == (3, 1, "y")
    held_out = {"x": rows(3)}
    expected = error_of(model, held_out) / np.linalg.norm(run(model, held_out)[0])
    assert how["calibrated"]["relative_error"] == pytest.approx(expected, 0.2)


@pytest.mark.parametrize(
    ("graph", "dtype", "shape"),
    [
        (TWO_LAYERS.replace("float", "float16"), "f2", lambda x: x),
        (
            TWO_LAYERS.replace("[N, 100]", "[100, N]").replace("MatMul", "Gemm<transA=1>"),
            "f4",
            np.transpose,
        ),
        (
            """g (float[N, 1, 100] x) => (float[N, 1, 70] y) {
                h = MatMul(x, u)  t = Transpose(v)  y = MatMul(h, t) }""",
            "f4",
            lambda x: x[:, None],
        ),
    ],
)
def test_however_a_product_is_spelt(graph, dtype, shape):
    model, feeds = two_layers(graph, dtype), {"x": shape(rows(50, dtype=dtype))}
    save_samples(lambda seed: {"x": shape(rows(seed, 40, dtype))}, 12)
    convert(model, "int4")
    plain = error_of(model, feeds)
    convert(model, "int4", *CALIBRATE)
    assert error_of(model, feeds) < 0.5 * plain


def test_the_dynamic_form_keeps_its_codes_within_64():
    save_samples()
    convert(two_layers(), "int8", "--activations=dynamic", *CALIBRATE)
    stored = [onnx.numpy_helper.to_array(t) for t in onnx.load("out.onnx").graph.initializer]
    assert [np.abs(np.int32(t)).max() for t in stored if t.dtype == np.int8] == [
        64
    ]  # The first layer reads the input.


@pytest.mark.parametrize("taken", [True, False])
def test_a_branch_that_no_sample_takes_gets_the_usual_search(taken):
    graph = """g (float[N, 100] x, bool c) => (float[N, 70] y) {
        y = If<then_branch = a () => (float[N, 70] p) { p = MatMul(x, u) },
               else_branch = b () => (float[N, 70] q) { q = MatMul(x, v) }>(c) }"""
    model = parse(graph, u=layer_of(100, 70), v=layer_of(100, 70, 1))
    save_samples(lambda seed: {"x": rows(seed), "c": np.array(taken)})
    both = [{"x": rows(50), "c": np.array(c)} for c in (taken, not taken)]
    convert(model, "int4")
    plain = [error_of(model, feeds) for feeds in both]
    result = convert(model, "int4", *CALIBRATE)
    (found,) = result["findings"]
    assert found["message"].startswith(
        f"'{'v' if taken else 'u'}' got the usual search, because no"
    )
    assert (error_of(model, both[0]) < 0.5 * plain[0], error_of(model, both[1])) == (True, plain[1])


def test_a_weight_that_is_read_both_ways_round_is_said_to_be():
    graph = TWO_LAYERS.replace(
        "y = Gemm<transB=1>(h, v)", "g = Gemm<transB=1>(h, u)  y = MatMul(g, v)"
    )
    save_samples()
    model = parse(graph, u=layer_of(100, 100), v=layer_of(100, 70, 1))
    (found,) = convert(model, "int8", *CALIBRATE)["findings"]
    assert found["message"].startswith("'u' got the usual search, because it is not a matrix")


@pytest.mark.parametrize("wrong", [-100, 300])
def test_an_id_that_the_table_lacks(wrong):
    graph = "g (int64[N] ids) => (float[N, 70] y) { h = Gather(t, ids)  y = MatMul(h, v) }"
    save_samples(lambda seed: {"ids": np.array([1, wrong if seed == 2 else 299])})
    model = parse(graph, t=rows(0), v=layer_of(100, 70))
    (found,) = convert(model, "int8", *CALIBRATE, status=1)["findings"]
    assert (found["code"], found["file"]) == ("token", "samples/2.npz")


def test_if_the_held_out_sample_is_unlike_the_others_the_model_is_the_plain_one():
    save_samples(lambda seed: {"x": rows(seed) if seed < 3 else normal(300, 100)})
    convert(two_layers(), "int4")
    plain = Path("out.onnx").read_bytes()
    result = convert(two_layers(), "int4", *CALIBRATE)
    assert (codes(result), Path("out.onnx").read_bytes()) == (["calibration-worse"], plain)


def test_one_sample_is_enough_and_threads_change_nothing():
    save_samples(count=1)
    assert convert(two_layers(), "int4", *CALIBRATE, "--threads=1")["calibration"]["held_out"] == 0
    done = fewbits(
        "convert",
        "--inputs",
        "samples/0.npz",
        "in.onnx",
        "again.onnx",
        "--to=int4",
        "--calibrate",
        "--threads=3",
    )
    assert "the one sample that it was calibrated on" in done.stdout
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()


@pytest.mark.parametrize(("seed", "value"), [(0, np.nan), (3, np.nan), (1, np.inf)])
def test_a_sample_that_is_not_finite_is_named(seed, value):
    save_samples(lambda n: {"x": rows(n) + np.float32(value if n == seed else 0)})
    (found,) = convert(two_layers(), "int4", *CALIBRATE, status=1)["findings"]
    assert (found["code"], found["file"], Path("out.onnx").exists()) == (
        "not-finite",
        f"samples/{seed}.npz",
        False,
    )


@pytest.mark.parametrize(
    "flags",
    [
        "int4 --calibrate",
        "int4 --inputs=samples",
        "fp16 --calibrate --inputs=samples",
        "fp16 --compute --calibrate --inputs=samples",
        "int4 --imatrix=x",
        "int4 --calibrate --inputs=samples --max-size=1M",
    ],
)
def test_a_request_that_makes_no_sense(flags):
    save_samples()
    assert codes(convert(two_layers(), *flags.split(), status=2)) == ["usage"]


def test_the_page_is_as_private_as_the_samples():
    save_samples()
    Path("samples").chmod(0o700)
    convert(two_layers(), "int4", *CALIBRATE, "--report=page.html")
    assert Path("page.html").stat().st_mode & 0o777 == 0o600
