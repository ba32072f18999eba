"""--rule gives some weights of an ONNX model another type than --to."""

from pathlib import Path

import numpy as np
import pytest
from command import codes, fewbits, reasons, report
from support import assert_close, check_fully, convert, normal, operators_in, parse, run, save

GRAPH = """g (int64[n] i) => (float[n, 64] y) {
    [lookup] e = Gather(table, i)
    [first] a = MatMul(e, w1)
    t = Transpose(w2)
    [second] b = MatMul(a, t)
    [head] y = MatMul(b, w3)
}"""
FEEDS = {"i": np.arange(9)}


def model(dtype=np.float32):
    names = ["table", "w1", "w2", "w3"]
    weights = {name: normal(64, 64, seed=n, dtype=dtype) / 8 for n, name in enumerate(names)}
    return parse(GRAPH if dtype == np.float32 else GRAPH.replace("float[", "float16["), **weights)


def formats(result):
    return {entry["name"]: entry["format"] for entry in result["converted"]}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("fp16 --rule=w2=int4", ["float16", "float16", "int4,block:32", "float16"]),
        ("fp16 --rule=second=int4", ["float16", "float16", "int4,block:32", "float16"]),
        (
            "int4 --rule=w1=bf16 --rule=w?=int8,block:16",
            ["int8,block:32", "bfloat16", "int8,block:16", "int8,block:16"],
        ),
        (
            "int8 --scale=block:64 --rule=head=int4 --rule=table=FP8",
            ["float8_e4m3fn,channel", "int8,block:64", "int8,block:64", "int4,block:32"],
        ),
        (
            "bf16 --form=dequantize --rule=w1=int8 --rule=w2=fp8,tensor",
            ["bfloat16", "int8,channel", "float8_e4m3fn,tensor", "bfloat16"],
        ),
        ("fp32 --rule=w[12]=int8", [None, "int8,block:32", "int8,block:32", None]),
        ("fp16 --rule=w1=float32 --rule=w3=int4 --keep=w3", ["float16", None, "float16", None]),
    ],
)
def test_the_first_rule_that_names_a_weight_or_its_reader_wins(flags, expected):
    found = formats(convert(model(), *flags.split()))
    assert [found.get(name) for name in ("table", "w1", "w2", "w3")] == expected
    check_fully()
    assert_close(run("out.onnx", FEEDS), run(model(), FEEDS), 0.2 if "int4" in flags else 0.06)


def test_a_weight_that_a_rule_leaves_is_reported():
    assert reasons(convert(model(), "int8", "--rule=w1=fp32")) == {"w1": "rule"}
    assert reasons(convert(model(np.float16), "int8", "--rule=w1=bf16")) == {"w1": "rule"}


def test_rules_follow_a_widening():
    result = convert(model(np.float16), "fp32", "--rule=first=int8", "--compute", "--convert-io")
    assert [entry["format"] for entry in result["converted"] if entry["scheme"] == "int8"] == [
        "int8,block:32"
    ]
    check_fully()
    assert operators_in().count("MatMulNBits") == 1
    assert_close(run("out.onnx", FEEDS), run(model(np.float16), FEEDS), 0.03)


def test_a_rule_reaches_into_a_function_whose_model_must_be_inlined():
    graph = """g (float[n, 64] x) => (float[n, 64] y) { h = local.Dense(x, w1) y = MatMul(h, w2) }
        <domain: "local", opset_import: ["": 17]> Dense(a, b) => (c) { [inner] c = MatMul(a, b) }"""
    made = parse(graph, domains=', "local": 1', w1=normal(64, 64), w2=normal(64, 64, seed=1))
    for glob in ("w1", "inner"):
        result = convert(made, "fp16", f"--rule={glob}=int8")
        assert formats(result) == {"w1": "int8,block:32", "w2": "float16"}
        assert result["inlined_functions"]


def test_a_departure_from_a_types_usual_scheme_is_explained():
    result = convert(model(), "int4", "--form=dequantize")
    found = {entry["name"]: entry.get("fallback") for entry in result["converted"]}
    assert found == {"table": "sensitive", "w1": "loader", "w2": "loader", "w3": "sensitive"}
    assert (
        "TensorRT"
        in fewbits("convert", "in.onnx", "out.onnx", "--to=int8", "--form=dequantize").stdout
    )
    assert not any("fallback" in entry for entry in convert(model(), "int8")["converted"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--rule=w1", "GLOB=TYPE"),
        ("--rule=w1=int3", "int3"),
        ("--rule=w1=nvfp4", "no kernel"),
        ("--rule=w1=int4,block:48", "group size 48"),
        ("--rule=w1=int4 --compute", "--compute"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(flags, words):
    command = ["convert", save(model()), "out.onnx", "--to=fp16", *flags.split()]
    assert words in fewbits(*command, status=2).stderr
    assert not Path("out.onnx").exists()


def test_a_rule_that_names_nothing_is_refused():
    assert codes(convert(model(), "fp16", "--rule=w9=int4", status=1)) == ["unmatched"]
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize("to", ["int8", "int4", "int4,block:16,zero_point"])
def test_inspect_foretells_what_integers_lose(to):
    converted = convert(model(), "fp16", f"--rule=*={to}")["converted"]
    weights = report("inspect", "in.onnx", "--weights", f"--to={to}")["weights"]
    foretold = {weight["name"]: weight["effects"][to]["relative_error"] for weight in weights}
    assert foretold == {entry["name"]: entry["relative_error"] for entry in converted}


def test_inspect_foretells_the_channels_that_a_kernel_gets():
    graph = "g (float[1, 64, 9] x) => (float[1, 8, 7] y) { y = Conv(x, w) }"
    made = save(parse(graph, w=normal(8, 64, 3)))
    (weight,) = report("inspect", made, "--weights", "--to=int8")["weights"]
    (converted,) = convert(made, "int8")["converted"]
    assert weight["effects"]["int8"]["relative_error"] == converted["relative_error"]


def test_inspect_tries_every_scheme_on_matrices_and_only_floats_on_vectors():
    graph = "g (float[n, 96] x) => (float[n, 40] y) { y = Gemm(x, w, b) }"
    made = save(parse(graph, w=normal(96, 40), b=normal(40)))
    effects = {w["name"]: w["effects"] for w in report("inspect", made, "--weights")["weights"]}
    further = {"int8": 0.005, "int4": 0.082, "mxfp8": 0.027, "mxfp4": 0.113, "nvfp4": 0.081}
    assert effects["w"].keys() - effects["b"].keys() == further.keys()
    for name, error in further.items():
        assert effects["w"][name]["relative_error"] == pytest.approx(error, rel=0.1)
