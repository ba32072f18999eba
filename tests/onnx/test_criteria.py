"""The criteria of `compare`, against NumPy, and what it says of many outputs."""

import re

import numpy as np
import pytest
from command import codes, fewbits, report
from support import lowest_cosine, normal, parse, passthrough, save


def compare(a, b, *flags, status=0):
    """Compares two models that return these arrays, under their names with `_seen` added."""
    paths = save(passthrough(**a), "a.onnx"), save(passthrough(**b), "b.onnx")
    return report("compare", *paths, *flags, status=status)


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def figures(a, b):
    a, b = np.float64(a), np.float64(b)
    return {
        "lowest_cosine": lowest_cosine(a, b),
        "relative_error": np.linalg.norm(b - a) / np.linalg.norm(a),
        "top1": (a.argmax(-1) == b.argmax(-1)).mean(),
        "kl": (np.exp(log_softmax(a)) * (log_softmax(a) - log_softmax(b))).sum(-1).mean(),
        "share_outside": 1 - np.isclose(b, a, rtol=0.01, atol=0.001).mean(),
    }


A = normal(4, 50, 30, scale=3)
B = A + normal(4, 50, 30, seed=1, scale=0.3)
FLAGS = {
    "lowest_cosine": "--min-cosine",
    "relative_error": "--max-rms",
    "top1": "--min-top1",
    "kl": "--max-kl",
    "share_outside": "--max-outside",
}


@pytest.mark.parametrize(("shape", "offset"), [((700, 3), 0), ((2, 3, 1500), 0), ((40,), 1000)])
def test_the_figures_are_numpys(shape, offset):
    a = normal(*shape, scale=3) + offset
    b = a + normal(*shape, seed=1)
    [output] = compare({"y": a}, {"y": b}, "--max-rms=9")["outputs"]
    expected = figures(a, b)
    assert {key: output[key] for key in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("figure", FLAGS)
def test_a_criterion_holds_up_to_its_figure_and_the_advice_would_pass(figure):
    flag, value = FLAGS[figure], figures(A, B)[figure]
    slack = -1e-6 if flag.startswith("--min") else 1e-6
    compare({"y": A}, {"y": B}, f"{flag}={value + slack}")
    [found] = compare({"y": A}, {"y": B}, f"{flag}={value - slack}", status=1)["findings"]
    compare({"y": A}, {"y": B}, flag, re.search(rf"{flag} ([\d.e-]*\d)", found["advice"])[1])


def test_every_criterion_must_hold_and_a_tolerance_only_if_it_is_given():
    for flags, status in [
        ("--min-cosine=0.9 --max-rms=0.5", 0),
        ("--min-cosine=0.9 --max-rms=0.01", 1),
        ("--min-cosine=0.9 --rtol=0.01", 1),
        ("--min-cosine=0.9 --atol=0.6", 1),
        ("--min-cosine=0.9 --atol=0.6 --max-outside=0.1", 0),
        ("--max-outside=0.1 --atol=0.6", 0),
    ]:
        compare({"y": A}, {"y": B}, *flags.split(), status=status)


def test_only_the_chosen_outputs_are_judged():
    a, b = {"good": A, "bad": A}, {"good": A, "bad": B * np.float32(np.inf)}
    result = compare(a, b, "--output=g*", "--min-cosine=1")
    assert [output["passed"] for output in result["outputs"]] == [True, None]
    assert codes(result) == ["not-finite"]
    compare(a, b, "--output=g*", "--output=bad_seen", status=1)
    assert "'good_seen'" in compare(a, b, "--output=good", status=2)["findings"][0]["advice"]


@pytest.mark.parametrize("flag", ["--min-cosine=0", "--min-top1=0", "--max-outside=1"])
def test_a_new_nan_fails_any_criterion(flag):
    b = A.copy()
    b[0, 0, 0] = np.nan
    assert "NaN" in compare({"y": A}, {"y": b}, flag, status=1)["findings"][0]["message"]


def test_logits_that_both_models_mask_are_passed_over():
    a, b = (np.concatenate([x, np.full((4, 50, 2), -np.inf, "f")], -1) for x in (A, B))
    [output] = compare({"y": a}, {"y": b}, "--max-kl=1")["outputs"]
    assert output["kl"] == pytest.approx(figures(A, B)["kl"])
    assert output["lowest_cosine"] == pytest.approx(figures(A, B)["lowest_cosine"])


def test_an_output_that_no_criterion_fits_is_held_to_the_tolerance():
    result = compare({"y": np.float32([[1]])}, {"y": np.float32([[9]])}, "--min-top1=1", status=1)
    assert result["outputs"][0]["top1"] is None
    assert "no criterion fits" in result["findings"][0]["message"]


@pytest.mark.parametrize("first", [1000, 2**60])
def test_integers_are_labels(first):
    a, b = {"y": np.int64([first, 5, 6, 7])}, {"y": np.int64([first + 1, 5, 6, 7])}
    for flag in ("--atol=10", "--min-cosine=0.5", "--min-top1=0.8"):
        [output] = compare(a, b, flag, status=1)["outputs"]
        assert (output["labels"], output["outside"], output["top1"]) == (True, 1, 0.75)
    compare(a, b, "--min-top1=0.75")
    compare(a, b, "--max-outside=0.25")


@pytest.mark.parametrize("flag", ["--min-top1=99", "--min-top1=99%", "--min-cosine=0,99"])
def test_a_senseless_criterion_is_refused(flag):
    [found] = compare({"y": A}, {"y": A}, flag, status=2)["findings"]
    assert flag.split("=")[0] in found["message"]


def test_61_outputs_fit_a_screen_with_the_verdict_and_the_worst_first():
    names = ["logits", *(f"present.{n}.{part}" for n in range(30) for part in ("key", "value"))]
    a = dict.fromkeys(names, A[0, :2])
    b = dict.fromkeys(names, B[0, :2]) | {"logits": A[0, :2], "present.7.value": -A[0, :2]}
    assert len(compare(a, b, status=1)["outputs"]) == 61
    done = fewbits("compare", "a.onnx", "b.onnx", status=1)
    assert done.stdout.startswith("Failed: 60 of 61 outputs")
    rows = re.findall(r"^  (\S+_seen(?: and \d+ more)?) ", done.stdout, re.M)
    assert rows[0] == "present.7.value_seen and 29 more"
    assert rows[1:] == ["present.0.key_seen and 29 more", "logits_seen"]
    assert len((done.stdout + done.stderr).splitlines()) < 15


def test_inside_points_to_the_nan_that_reaches_the_output_and_then_to_the_steepest_growth():
    def model(k, big, far):
        return parse(
            """g (float[64] x) => (float[64] y, float[64] z) {
                [first] a = Mul(x, k)  [harmless] huge = Mul(a, big)  t = Tanh(huge)
                [up] u = Add(t, far)  [cancels] d = Sub(u, hundred)  y = Relu(d)
                [begins] again = Mul(a, big)  [spreads] z = Sub(again, again) }""",
            k=np.float32(k),
            big=np.float32(big),
            far=np.float32(far),
            hundred=np.float32(100),
        )

    paths = save(model(1, 1e30, 100), "a.onnx"), save(model(1.05, np.inf, 100.5), "b.onnx")
    result = report("compare", *paths, "--inside", status=1)
    pointers = [result[key] for key in ("first_parting", "first_not_finite", "largest_growth")]
    assert [entry["node"] for entry in pointers] == ["first", "begins", "cancels"]
    assert pointers[2]["growth"] == pytest.approx(0.5 - 0.005, abs=1e-4)
    said = fewbits("compare", *paths, "--inside", status=1).stdout
    assert re.findall(r"node '(\w+)'", said) == ["begins", "cancels"]


def classifier(labels, factor, path):
    model = parse(
        f"""g (float[2, 3] x) => (seq(map(int64, float)) y) {{
            p = Mul(x, k)  y = ai.onnx.ml.ZipMap<classlabels_int64s = {labels}>(p) }}""",
        domains=', "ai.onnx.ml": 1',
        k=np.float32(factor),
    )
    return save(model, path)


def test_the_keys_of_a_map_must_be_equal_and_count_in_no_figure():
    first = classifier([100, 200, 300], 1, "a.onnx")
    second = classifier([100, 200, 300], 1.1, "b.onnx")
    [output] = report("compare", first, second, "--max-rms=0.001", status=1)["outputs"]
    assert (output["count"], output["relative_error"]) == (6, pytest.approx(0.1, rel=1e-5))
    [output] = report("compare", first, classifier([1, 2, 3], 1, "c.onnx"), status=1)["outputs"]
    assert output["mismatch"] == "it has other keys"
