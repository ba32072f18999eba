"""`--activations dynamic`, and `tune` for integers."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import codes, fewbits, reasons, report
from support import (
    arrays_in,
    check_fully,
    convert,
    error_by_spread,
    layer_of,
    lowest_cosine,
    normal,
    operators_in,
    parse,
    run,
    save,
)
from tricky_models import NAMES, model_and_feeds

DYNAMIC = ["int8", "--activations=dynamic"]


def forms(result):
    return {
        e["name"]: e.get("activations") if e["scheme"] == "int8" else "int4"
        for e in result["converted"]
    }


@pytest.mark.parametrize(("node", "opset"), [("MatMul(x, w)", 11), ("Gemm<transB=1>(x, t)", 18)])
def test_the_dynamic_form_is_the_product_of_integers_that_cannot_saturate(node, opset):
    w, x = normal(300, 70), normal(9, 300, seed=1) * np.logspace(-4, 4, 9, dtype="f4")[:, None]
    x[4] = 0
    graph = f"g (float[N, 300] x) => (float[N, 70] y) {{ y = {node} }}"
    name = "w" if "MatMul" in node else "t"
    result = convert(parse(graph, opset, **{name: w if name == "w" else w.T.copy()}), *DYNAMIC)
    check_fully()
    assert (operators_in().count("DynamicQuantizeMatMul"), result["opset"]["after"]) == (1, opset)
    assert (result["activations"], forms(result)) == ("dynamic", {name: "dynamic"})

    integers, scales = arrays_in()[f"{name}_int8"], arrays_in()[f"{name}_scale"]
    assert (np.abs(np.int32(integers)).max(0) == 64).all()
    np.testing.assert_allclose(scales, np.abs(w).max(0) / 64, 1e-6)
    largest = np.abs(x).max(1, keepdims=True) + np.float32(1e-30)
    step = np.ptp(x / largest) / 255
    expected = (np.rint(x / largest / step) * step) @ (integers * scales)
    assert error_by_spread(run("out.onnx", {"x": x})[0] / largest, expected) < 0.002


@pytest.mark.parametrize(
    ("activation", "form"),
    [
        ("p = Mul(a, b)", "blocks"),
        ("r = Relu(a)  p = Mul(r, r)", "blocks"),
        ("s = Sigmoid(a)  p = Mul(s, a)", "dynamic"),
        ("p = Relu(a)", "dynamic"),
    ],
)
def test_the_result_of_a_gate_keeps_its_blocks(activation, form):
    graph = f"""g (float[N, 64] x) => (float[N, 64] y) {{
        h = MatMul(x, f)  a = MatMul(h, u)  b = MatMul(h, v)  {activation}  y = MatMul(p, w) }}"""
    model = parse(graph, **{name: layer_of(64, 64, seed) for seed, name in enumerate("fuvw")})
    assert forms(convert(model, *DYNAMIC)) == {
        "f": "exact",
        "u": "dynamic",
        "v": "dynamic",
        "w": form,
    }
    named = forms(convert(model, *DYNAMIC, "--narrow=[fw]", "--rule=u=int8"))
    assert named == {"f": "dynamic", "u": "blocks", "v": "dynamic", "w": "dynamic"}


@pytest.mark.parametrize("name", NAMES)
def test_tricky_models_bear_it(tricky, name):
    original, feeds = model_and_feeds(tricky / name)
    convert(original, *DYNAMIC)
    for got, want in zip(run("out.onnx", feeds), run(original, feeds), strict=True):
        assert np.linalg.norm(got - want) <= 0.05 * np.linalg.norm(want)


def test_the_models_input_is_not_rounded_even_if_the_other_layers_are_too_small():
    graph = "g (float[N, 64] x) => (float[N, 3] y) { h = MatMul(x, w)  y = MatMul(h, v) }"
    assert forms(convert(parse(graph, w=normal(64, 64), v=normal(64, 3)), *DYNAMIC)) == {
        "w": "exact"
    }


@pytest.mark.parametrize("to", ["int8", "int4"])
@pytest.mark.parametrize("name", NAMES)
def test_tricky_models_are_tuned(tricky, name, to):
    original, feeds = model_and_feeds(tricky / name)
    flags = [f"--to={to}", "--inputs", tricky / name / "inputs.npz", "--max-rms=0.05"]
    report("tune", original, "out.onnx", *flags)
    for got, want in zip(run("out.onnx", feeds), run(original, feeds), strict=True):
        assert np.linalg.norm(got - want) <= 0.05 * np.linalg.norm(want)


def encoder(frail=1.0):
    """Six mild residual layers, one that the output depends on wholly, and a table."""
    steps = [
        f"m{n} = MatMul(h{n}, w{n})  t{n} = Tanh(m{n})  h{n + 1} = Add(h{n}, t{n})"
        for n in range(6)
    ]
    graph = f"""g (int64[N] ids, float[N, 64] spikes) => (float[N, 64] y) {{
        h0 = Gather(table, ids)  {" ".join(steps)}  s = Add(h6, spikes)  f = MatMul(s, frail)
        b = MatMul(spikes, exact)  y = Sub(f, b) }}"""
    weights = {f"w{n}": layer_of(64, 64, n, 0.1) for n in range(6)}
    last = layer_of(64, 64, 9, frail)
    return save(parse(graph, table=normal(20, 64), frail=last, exact=last, **weights))


def sample(seed, spike=0.0, rows=20):
    spikes = np.zeros((rows, 64), np.float32)
    spikes[0, 0] = spike
    return {"ids": np.random.default_rng(seed).integers(0, 20, rows), "spikes": spikes}


def tuned(to, cosine, samples, *flags, status=0):
    Path("samples").mkdir(exist_ok=True)
    for number, feeds in enumerate(samples):
        np.savez(f"samples/{number}.npz", **feeds)
    command = [
        "tune",
        encoder(),
        "out.onnx",
        f"--to={to}",
        f"--min-cosine={cosine}",
        "--keep=exact",
    ]
    result = report(*command, "--inputs=samples", "--save-recipe=r.json", *flags, status=status)
    if status != 0:
        return result
    for feeds in samples:
        assert lowest_cosine(run("out.onnx", feeds)[0], run("in.onnx", feeds)[0]) >= cosine
    for replay in (result["replay"], ["--recipe=r.json"]):
        fewbits("convert", "in.onnx", "again.onnx", *replay)
        assert onnx.load("again.onnx") == onnx.load("out.onnx")
    return result


def test_int4_goes_to_the_matrices_that_bear_it():
    result = tuned("int4", 0.999, [sample(n) for n in range(8)])
    assert {name for name, form in forms(result).items() if form != "int4"} == {"table", "frail"}
    assert (len(result["held_back"]), codes(result)) == (2, [])
    recipe = json.loads(Path("r.json").read_text())
    assert (recipe["version"], recipe["to"]) == (2, "int4")


def test_loose_criteria_take_one_attempt_and_narrow_the_table_too():
    result = tuned("int4", 0.9, [sample(0)])
    assert (result["attempts"], set(forms(result).values())) == (1, {"int4"})


@pytest.mark.parametrize(("rows", "fallback"), [(40, None), (4, "blocks")])
def test_int8_is_dynamic_but_where_the_samples_have_outliers(rows, fallback):
    """On a batch the runtime's float product is the faster fallback, and on few rows its blocks."""
    result = tuned("int8", 0.995, [sample(0, spike=60, rows=rows)])
    assert forms(result) == {"table": None, "frail": fallback} | {
        f"w{n}": "dynamic" for n in range(6)
    }


def test_a_weight_that_8_bits_harm_stays_wide():
    result = tuned("int4", 0.9995, [sample(0, spike=2000)])
    assert reasons(result) == {"frail": "tolerance", "exact": "kept"}
    assert "int4" in forms(result).values()


def test_samples_that_were_held_back_can_overturn_the_choice():
    samples = [sample(n, spike=2000 * (n == 3)) for n in range(5)]
    result = tuned("int8", 0.995, samples)
    assert (codes(result), reasons(result)["frail"]) == (["held-back"], "tolerance")


def test_criteria_that_nothing_meets_are_refused_with_some_that_8_bits_would():
    (found,) = tuned("int4", 1, [sample(0)], status=1)["findings"]
    assert found["code"] == "tolerance"
    assert not Path("out.onnx").exists()
    offer = float(found["advice"].split("--min-cosine ")[1].split()[0])
    assert reasons(tuned("int4", offer, [sample(0)])) == {"exact": "kept"}


def test_with_no_time_the_model_stays_as_it_is():
    result = tuned("int4", 0.999, [sample(0)], "--time-limit=0")
    assert (codes(result), result["converted"]) == (["stopped"], [])


def test_a_model_of_convolutions_gains_little_and_is_told_why():
    graph = "g (float[1, 64, 9] x) => (float[1, 64, 9] y) { y = Conv(x, w) }"
    path = save(parse(graph, w=normal(64, 64, 1)))
    (found,) = report("tune", path, "out.onnx", "--to=int4", "--max-rms=0.05")["findings"]
    assert (found["code"], "MatMul" in found["advice"]) == ("little-gain", True)
