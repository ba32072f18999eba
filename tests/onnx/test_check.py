"""`fewbits check` on graphs, and for each runtime. ONNX Runtime confirms its own verdicts."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from command import codes, fewbits, report
from onnx import helper
from support import convert, normal, parse, run, save
from tricky_models import NAMES

X = {"x": normal(2, 4)}
CODES = np.ones((4, 4), ml_dtypes.float8_e4m3fn)
ZERO = np.zeros((), ml_dtypes.float8_e4m3fn)


def graph(body, opset=19, ir=9, domains="", y="float[2, 4]", **initializers):
    return parse(f"g (float[2, 4] x) => ({y} y) {{ {body} }}", opset, ir, domains, **initializers)


def runs_rightly(model):
    try:
        return np.allclose(run(model, X), run(model, X, optimise=False), atol=1e-5)
    except Exception:
        return False


def check(model, target, status):
    return report("check", save(model), f"--target={target}", status=status)


BRANCH = (
    "c = Constant<value = bool {{1}}>()  y = If(c) <then_branch = t () => (float[2, 4] r) {{ {} }},"
    " else_branch = e () => (float[2, 4] i) {{ i = Identity(x) }}>"
)
FAULTS = {
    "cycle": (graph("[a] p = Add(x, q)  q = Relu(p)  y = Neg(p)"), "cycle", "'p'"),
    "captured cycle": (graph(BRANCH.format("r = Relu(y)")), "cycle", "'y'"),
    "undefined": (graph("[a] y = Add(x, ghost)"), "undefined", "'ghost' is read by Add node 'a'"),
    "undefined inside": (graph(BRANCH.format("r = Relu(ghost)")), "undefined", "'ghost'"),
    "no output": (graph("z = Relu(x)"), "undefined", "'y' is an output"),
    "twice": (graph("[a] y = Relu(x)  [b] y = Neg(x)"), "defined-twice", "'a' and by Neg node 'b'"),
    "shadow": (
        graph(BRANCH.format("x = Constant<value_float = 1.0>()  r = Relu(x)")),
        "defined-twice",
        "'x'",
    ),
    "operands": (graph("y = Add(x, n)", n=np.ones(4, np.int64)), "type-mismatch", "tensor(int64)"),
    "output": (graph("y = Relu(x)", y="float16[2, 4]"), "type-mismatch", "output 'y'"),
    "shapes": (graph("y = MatMul(x, w)", w=normal(3, 4)), "shape-mismatch", "MatMul"),
    "attribute": (graph("y = Relu<slope = 1>(x)"), "schema", "slope"),
    "operator": (graph("y = Gelu(x)"), "unknown-operator", "Gelu"),
    "domain": (graph("y = mine.Op(x)"), "no-opset", "'mine'"),
    "opset": (
        graph("w = Cast<to = 1>(q)  y = MatMul(x, w)", 18, q=CODES),
        "type-not-allowed",
        "opset 18",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_in_the_graph(fault):
    model, code, words = FAULTS[fault]
    assert not runs_rightly(model)
    findings = check(model, "onnx", 1)["findings"]
    assert findings[0]["code"] == code
    assert words in findings[0]["message"]
    if code != "unknown-operator":
        assert convert(model, "fp16", status=1)["findings"][0] == findings[0]
        assert report("inspect", "in.onnx", status=1)["findings"] == findings


def test_what_no_rule_could_judge_is_named():
    unknown = graph("y = com.microsoft.Novel(x)", domains=', "com.microsoft": 1')
    for model, target, words in [
        (unknown, "onnx", "'com.microsoft.Novel'"),
        (unknown, "ort", "'com.microsoft.Novel'"),
        (graph("y = Relu(x)"), "ort:9.0", "ONNX Runtime 9.0"),
        (graph("y = Relu(x)"), "trt:99", "TensorRT 99.0"),
    ]:
        [found] = check(model, target, 0)["findings"]
        assert found["code"] == "unchecked"
        assert words in found["message"]


def test_all_findings_are_listed():
    model = graph(
        "a = Add(x, u)  b = Add(x, n)  b = Neg(v)  p = Neg(p)  y = Relu<k = 1>(x)",
        n=np.ones(4, int),
        w=normal(4),
    )
    model.graph.initializer[1].dims[0] = 5
    expected = [
        "cycle",
        "defined-twice",
        "payload-size",
        "schema",
        "type-mismatch",
        "undefined",
        "undefined",
    ]
    assert sorted(codes(check(model, "onnx", 1))) == expected


def test_advice_names_the_opset_that_is_needed():
    assert "opset 19" in check(FAULTS["opset"][0], "onnx", 1)["findings"][0]["advice"]
    assert "opset 20" in check(FAULTS["operator"][0], "onnx", 1)["findings"][0]["advice"]


def test_a_type_too_new_for_the_ir_version_is_a_warning():
    model = graph("w = Cast<to = 1>(q)  y = MatMul(x, w)", ir=7, q=CODES)
    assert runs_rightly(model)
    assert codes(check(model, "onnx", 0)) == ["ir-version"]


@pytest.mark.parametrize("name", NAMES)
def test_what_runtimes_accept_is_at_most_a_warning(tricky, name):
    expected = {"unsorted_nodes": {"unsorted"}, "stale_value_info": {"stale-annotation"}}
    result = report("check", tricky / name / "model.onnx", "--target=onnxruntime")
    assert set(codes(result)) == expected.get(name, set())


def dequantized(operands, after, scale, **more):
    body = f"w = DequantizeLinear({operands})  v = {after}  y = MatMul(x, v)"
    return graph(body, q=normal(4, 4).astype(CODES.dtype), s=np.float32(scale), **more)


TRANSPOSE = "Transpose<perm = [1, 0]>(w)"
FOR_ONNX_RUNTIME = {
    "plain": (graph("y = Relu(x)"), None),
    "opset": (graph("y = Relu(x)", 27, 13), "runtime-version"),
    "ir": (graph("y = Relu(x)", ir=14), "runtime-version"),
    "domain": (graph("y = mine.Op(x)", domains=', "mine": 1'), "unsupported-operator"),
    "dropped kernel": (graph("y = RandomNormalLike(x)", 22, 10), "unsupported-operator"),
    "names": (graph("[a] h = Relu(x)  [a] y = Neg(h)"), "duplicate-name"),
    "bfloat16": (
        graph("b = Cast<to = 16>(x)  r = Relu(b)  y = Cast<to = 1>(r)"),
        "unsupported-type",
    ),
    "bfloat16 moved": (graph("b = Cast<to = 16>(x)  r = Flatten(b)  y = Cast<to = 1>(r)"), None),
    "float64": (graph("d = Cast<to = 11>(x)  r = Erf(d)  y = Cast<to = 1>(r)"), "unsupported-type"),
    "float4": (graph("b = Cast<to = 23>(x)  y = Cast<to = 1>(b)", 23, 11), "unsupported-type"),
    "lone scale": (dequantized("q, s", TRANSPOSE, 1), "float8-rule"),
    "no perm": (dequantized("q, s, z", "Transpose(w)", [1] * 4, z=ZERO.repeat(4)), "float8-rule"),
    "zero point": (dequantized("q, s, z", "Relu(w)", 1, z=CODES[0, 0]), "float8-rule"),
    "sound float8": (dequantized("q, s, z", TRANSPOSE, [1] * 4, z=ZERO.repeat(4)), None),
}


@pytest.mark.parametrize("kind", FOR_ONNX_RUNTIME)
def test_the_verdict_for_onnx_runtime_is_its_own(kind):
    model, code = FOR_ONNX_RUNTIME[kind]
    if kind != "no perm":  # which makes the runtime ask for absurd amounts of memory
        assert runs_rightly(model) == (code is None)
    result = check(model, "onnxruntime", 1 if code else 0)
    errors = {f["code"] for f in result["findings"] if f["severity"] == "error"}
    assert errors == ({code} if code else set())
    assert report("check", "in.onnx")["ok"]


@pytest.mark.parametrize(
    ("target", "opset", "status"),
    [
        ("onnxruntime:1.16.3", 19, 0),
        ("onnxruntime:1.16.3", 20, 1),
        ("onnxruntime:1.17", 20, 0),
        ("tensorrt:8.6", 17, 0),
        ("tensorrt:8.6", 18, 1),
        ("tensorrt:10.1", 21, 1),
        ("tensorrt:10.8", 21, 0),
        ("tensorrt", 8, 1),
        ("tensorrt", 25, 1),
    ],
)
def test_opset_limits_follow_the_version(target, opset, status):
    check(graph("y = Relu(x)", opset), target, status)


@pytest.mark.parametrize(
    ("flags", "target", "expected"),
    [
        ("fp16", "tensorrt:8.6", []),
        ("bf16", "tensorrt:8.6", ["unsupported-type"]),
        ("bf16", "tensorrt", []),
        ("fp8", "tensorrt", ["float8-rule"]),
        ("fp8 --form=dequantize", "tensorrt", []),
        ("fp8 --form=dequantize --scale=block:2", "tensorrt", ["float8-rule"]),
        ("fp8 --form=dequantize --scale=block:3", "tensorrt", ["float8-rule"] * 2),
        ("float8_e5m2 --form=dequantize", "tensorrt", ["unsupported-type"]),
    ],
)
def test_what_tensorrt_makes_of_each_conversion(flags, target, expected):
    convert(graph("y = MatMul(x, w)", 17, w=normal(4, 4)), *flags.split(), "--min-elements=1")
    assert codes(check(onnx.load("out.onnx"), target, 1 if expected else 0)) == expected


def test_tensorrts_rules_for_float8_scales_and_storage():
    model = dequantized("q, s", "Relu(w)", [1, 0, 1, 1])
    in_int32_data = helper.make_tensor("q", onnx.TensorProto.FLOAT8E4M3FN, (4, 4), [1.0] * 16)
    model.graph.initializer[0].CopyFrom(in_int32_data)
    messages = " ".join(f["message"] for f in check(model, "tensorrt", 1)["findings"])
    assert all(words in messages for words in ("above zero", "missing axis", "int32_data"))


def test_tensorrts_operators_and_profiles():
    model = parse(
        "g (float[batch, 4, 4] x) => (float[batch] y) { a = Det(x)  b = Det(x)  y = Add(a, b) }"
    )
    done = fewbits("check", save(model), "--target=tensorrt", status=1)
    assert "'batch'), so building needs an optimisation profile" in done.stderr
    assert "does not support this operator (and 1 more" in done.stderr
    assert "documentation" in done.stdout
