"""`compare` and `tune` pass only what the samples tested, and say what they did not test."""

from pathlib import Path

import numpy as np
import pytest
from command import codes, report
from support import normal, parse, passthrough, run, save

CONSTANTS = {"zero": np.float32(0), "far": np.float32(1e4), "none": np.zeros(64, bool)}
X = normal(4, 64, seed=9)


def network(body, outputs="float[] y", seed=0, path="a.onnx"):
    """`h` is a layer that depends on the seed, and `v` a weight that does not."""
    graph = f"g (float[n, 64] x) => ({outputs}) {{ h = MatMul(x, w)  {body} }}"
    weights = {"w": normal(64, 64, seed=seed), "v": normal(64, 64, seed=5)}
    np.save("x.npy", X)
    return save(parse(graph, **weights, **CONSTANTS), path)


def compare(body, *flags, outputs="float[] y", seed=1, status=0):
    paths = network(body, outputs), network(body, outputs, seed, "b.onnx")
    return report("compare", *paths, "--inputs=x.npy", *flags, status=status)


def compare_arrays(a, b, *flags, status=0):
    paths = save(passthrough(y=np.float32(a))), save(passthrough(y=np.float32(b)), "b.onnx")
    return report("compare", *paths, *flags, status=status)


SILENT = {
    "NaN": "z = Mul(h, zero)  y = Div(z, z)",
    "infinite": "a = Abs(h)  y = Div(a, zero)",
    "minus infinite": "z = Mul(h, zero)  y = Log(z)",
    "empty": "y = Compress<axis = 1>(h, none)",
    "dead": "l = Sub(h, far)  y = Relu(l)",
    "saturated": "l = Add(h, far)  y = Tanh(l)",
    "clipped": "a = Abs(h)  l = Add(a, far)  y = Min(l, far)",
    "uniform": "z = Mul(h, zero)  y = Softmax(z)",
}


@pytest.mark.parametrize("kind", SILENT)
def test_outputs_that_say_nothing_pass_neither_command(kind):
    result = compare(SILENT[kind], status=1)
    assert codes(result) == ["untested"]
    assert result["verdict"] == "Failed: 1 sample did not test 'y'."
    assert result["outputs"][0]["passed"] is False
    tuned = report("tune", "a.onnx", "out.onnx", "--to=fp16", "--inputs=x.npy", status=1)
    assert codes(tuned) == ["untested"]
    assert not Path("out.onnx").exists()


def test_many_equal_labels_say_nothing_but_one_is_an_answer():
    compare("y = Greater(h, far)", outputs="bool[] y", status=1)
    body = "m = ReduceMax<keepdims = 0>(h)  y = Greater(m, far)"
    assert codes(compare(body, outputs="bool y")) == []


def test_a_few_numbers_among_nan_are_too_few_but_masked_logits_are_not():
    def mostly(filler):
        return np.concatenate([X[:, :3], np.full((4, 61), filler)], 1)

    assert codes(compare_arrays(mostly(np.nan), mostly(np.nan), status=1)) == ["untested"]
    assert codes(compare_arrays(mostly(-np.inf), mostly(-np.inf), "--max-kl=0")) == []


@pytest.mark.parametrize("kind", ["empty", "dead"])
def test_a_silent_output_is_excused_only_if_others_test_its_layers(kind):
    outputs = "float[] y, float[] other"
    result = compare(f"{SILENT[kind]}  other = Neg(h)", outputs=outputs, seed=0)
    assert codes(result) == ["untested"]
    assert "did not test 'y'" in result["verdict"]
    assert [output["passed"] for output in result["outputs"]] == [None, True]
    apart = f"{SILENT[kind]}  other = MatMul(x, v)"
    compare(apart, outputs=outputs, status=1)
    assert codes(compare(apart, "--output=other", outputs=outputs)) == []


def test_a_count_of_no_detections_excuses_no_boxes():
    body = SILENT["empty"] + "  count = Size(y)"
    assert codes(compare(body, outputs="float[] y, int64 count", status=1)) == ["untested"]


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_rows_that_are_padding_do_not_dilute_a_share(filler):
    a, b = (np.concatenate([rows, np.full((16, 64), filler)]) for rows in (X, -X))
    [output] = compare_arrays(a, b, "--min-top1=0.7", status=1)["outputs"]
    assert output["top1"] == 0


def test_nan_does_not_dilute_the_share_that_is_outside():
    a, b = ([value, np.nan, np.nan, np.nan] for value in (2, 3))
    assert compare_arrays(a, b, "--max-outside=0.5", status=1)["outputs"][0]["share_outside"] == 1


def test_samples_that_test_nothing_are_named_and_tune_takes_the_one_that_does():
    path = network("l = Log(x)  y = MatMul(l, v)")
    Path("samples").mkdir()
    for number in range(5):
        np.save(f"samples/{number}.npy", np.exp(X) if number == 3 else X)
    for words in (["compare", path, path], ["tune", path, "out.onnx", "--to=fp16"]):
        result = report(*words, "--inputs=samples", "--max-rms=0.01")
        assert result["verdict"].endswith("on 1 sample.")
        assert any("4 of the 5 samples" in note for note in result["notes"])
        assert codes(result) == ["nan"]


def test_values_below_the_default_atol_are_still_compared():
    compare_arrays(X * 1e-5, X * -1e-5, status=1)
    compare_arrays(X * 1e-5, X * 1.001e-5)
    compare_arrays(X * 1e-5, X * -1e-5, "--atol=0.01")


@pytest.mark.parametrize("last", ["Identity", "Softmax", "LogSoftmax"])
def test_logits_probabilities_and_their_logarithms_have_one_divergence(last):
    def log_shares(seed):
        logits = np.float64(np.tanh(X @ normal(64, 64, seed=seed)))
        return logits - np.log(np.exp(logits).sum(-1, keepdims=True))

    a, b = log_shares(0), log_shares(1)
    [output] = compare(f"t = Tanh(h)  y = {last}(t)", "--max-kl=0.01", status=1)["outputs"]
    assert output["kl"] == pytest.approx((np.exp(a) * (a - b)).sum(-1).mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 5, 8, 12), 1), ((1, 9, 4, 4), 1), ((1, 8, 8, 5), 3)]
)
def test_the_classes_of_an_image_are_found(shape, axis):
    a = normal(*shape)
    b = a.copy()
    b.swapaxes(0, axis)[2] += 6
    (found,) = compare_arrays(a, b, "--min-top1=0.99", status=1)["outputs"]
    assert found["top1"] == pytest.approx(np.mean(a.argmax(axis) == b.argmax(axis)))


def test_a_probability_may_underflow_but_not_vanish_or_lose_its_sum():
    compare_arrays([0.5, 0.5, 1e-9], [0.5, 0.5, 0], "--max-kl=1e-6")
    compare_arrays([0.5, 0.4, 0.1], [0.6, 0.4, 0], "--max-kl=0.1", status=1)
    compare_arrays([0.5, 0.5], [1, 1], "--max-kl=0.1", status=1)


@pytest.mark.parametrize("last", ["Sigmoid", "Softmax<axis = 0>"])
def test_other_shares_get_no_softmax_either(last):
    result = compare(f"y = {last}(h)", "--max-kl=1", status=1)
    assert codes(result) == ["tolerance", "unfit-criterion"]
    assert result["outputs"][0]["kl"] is None


def test_a_criterion_that_fits_nothing_is_not_said_to_be_met():
    result = compare_arrays([[2]], [[2.1]], "--min-cosine=0.9", "--max-rms=0.1")
    assert codes(result) == ["unfit-criterion"]
    assert "meets --max-rms 0.1 on" in result["verdict"]


# The made-up sample

ATTENTION = "t = Transpose<perm = {}>(x)  s = MatMul(h, t)  p = Softmax(s)  y = MatMul(p, x)"
POOLING = "p = Softmax<axis = 0>(h)  y = Mul(p, x)"


@pytest.mark.parametrize(
    ("shape", "body", "chosen"),
    [
        ("n, 64", ATTENTION.format([1, 0]), [64, 64]),
        ("?, ?, 64", ATTENTION.format([0, 2, 1]), [1, 64, 64]),
        ("n, 5, 64", ATTENTION.format([0, 2, 1]), [1, 5, 64]),
        ("n, 64", POOLING, [64, 64]),
    ],
)
def test_a_free_length_is_long_and_a_batch_is_not(shape, body, chosen):
    graph = f"g (float[{shape}] x) => (float[] y) {{ h = MatMul(x, w)  {body} }}"
    paths = [save(parse(graph, w=normal(64, 64, seed=n)), f"{n}.onnx") for n in (0, 1)]
    result = report("compare", *paths, "--min-cosine=0.999", status=1)
    assert f"x {chosen}" in result["notes"][-1]


def made_up(inputs, body, *flags, **constants):
    """The output of a model on the made-up sample."""
    model = parse(f"g ({inputs}) => (float[] y) {{ {body} }}", **constants)
    report("run", save(model), "--save=out.npz", *flags)
    return np.load("out.npz")["y"]


def test_a_free_length_is_one_that_the_model_takes():
    assert made_up("float[1, n] x", "y = Add(x, w)", w=normal(1, 16)).shape == (1, 16)
    assert made_up("float[1, n] x", "y = Add(x, w)", w=normal(1, 7)).shape == (1, 7)
    positions = """s = Shape(x)  n = Gather(s, one)  at = Range(zero, n, one)
                   p = Gather(table, at)  y = Add(x, p)"""
    constants = {"zero": np.int64(0), "one": np.int64(1), "table": normal(20)}
    assert made_up("float[1, n] x", positions, **constants).shape == (1, 20)
    cache = 'float[1, past] x, float[1, 1] new, float[1, "past + 1"] mask'
    assert made_up(cache, "c = Concat<axis = 1>(x, new)  y = Mul(c, mask)").shape == (1, 65)


@pytest.mark.parametrize("shape", ["n", "b, n", "b, 1"])
def test_made_up_tokens_include_both_ends_of_the_vocabulary(shape):
    body = "table = Cast<to = 1>(stored)  y = Gather(table, ids)"
    seen = set(made_up(f"int64[{shape}] ids", body, stored=np.arange(9000)).ravel())
    assert {*range(32), 8998, 8999} <= seen
    assert len(seen) > 55


def test_a_made_up_mask_hides_something():
    head = "g (float[1, n] x, int64[1, n] attention_mask) => (float[1, n] y)"
    masked = parse(head + "{ m = Cast<to = 1>(attention_mask)  y = Mul(x, m) }")
    result = report(
        "compare", save(masked), save(parse(head + "{ y = Identity(x) }"), "b.onnx"), status=1
    )
    assert not result["outputs"][0]["passed"]


def test_no_shape_is_dropped():
    body, default = "y = Add(x, bias)", np.float32([0])
    assert made_up("float[1] x, float[m] bias", body, "--shape=bias=3", bias=default).shape == (3,)
    path = network("y = Neg(h)")
    assert codes(report("compare", path, path, "--shape=n=2", "--shape=x=3,64", status=1)) == [
        "input-shape"
    ]
    report("compare", path, path, "--shape=n=2", "--shape=n=3", status=2)


def test_tune_meets_a_special_token_that_alone_overflows():
    table = normal(5000, 64)
    table[2] *= 300
    # No bound sees through the Div.
    graph = """g (int64[1, n] ids) => (float[1, n, 64] y) {
        e = Gather(table, ids)  s = Softsign(e)  a = Abs(s)  d = Sub(one, a)  r = Div(s, d)
        h = MatMul(r, w)  y = Softsign(h) }"""
    model = parse(graph, table=table, w=normal(64, 64, seed=1, scale=30), one=np.float32(1))
    result = report("tune", save(model), "out.onnx", "--to=fp16", "--min-cosine=0.99")
    assert {node["name"]: node["reason"] for node in result["left_nodes"]}["h"] == "overflow"
    assert np.isfinite(run("out.onnx", {"ids": np.int64([[2]])})).all()
