"""`fewbits compare`, against NumPy and ONNX Runtime's Python package."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import backend_models
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from command import FEWBITS, codes, fewbits, report
from support import convert, externalize, files_in, normal, numpy_type, onnx_type, parse, run, save
from tricky_models import NAMES

EXACT = ("--rtol=0", "--atol=0")


def compare(a, b, *flags, status=0, **inputs):
    if inputs:
        np.savez("inputs.npz", **inputs)
        flags += ("--inputs=inputs.npz",)
    return report("compare", save(a, "a.onnx"), save(b, "b.onnx"), *flags, status=status)


def gives(values, inputs):
    """A model that takes `inputs` and returns `values`, whatever it is given."""
    return parse(f"g ({inputs}) => (float[] y) {{ y = Identity(w) }}", w=np.float32(values))


def dense(seed=0):
    return parse(
        """g (float[n, 64] x) => (float[n, 32] y) {
            [first] h = MatMul(x, w)  [act] a = Tanh(h)  [second] y = MatMul(a, v) }""",
        w=normal(64, 48, scale=0.1),
        v=normal(48, 32, seed=seed),
    )


def test_the_figures_are_numpys_over_all_samples():
    samples = [normal(5, 64, seed=1), normal(3, 64, seed=2)]
    for number, x in enumerate(samples):
        np.savez(f"{number}.npz", x=x)
    convert(dense(), "fp8")
    flags = ["--inputs=0.npz", "--inputs=1.npz", "--rtol=0.02", "--atol=0.05"]
    result = report("compare", "in.onnx", "out.onnx", *flags, status=1)

    a, b = (
        np.concatenate([run(path, {"x": x})[0] for x in samples]).astype(np.float64).ravel()
        for path in ("in.onnx", "out.onnx")
    )
    expected = {
        "count": 256,
        "share_outside": 1 - np.isclose(b, a, rtol=0.02, atol=0.05).mean(),
        "max_error": np.abs(b - a).max(),
        "max_relative_error": np.abs((b - a) / a).max(),
        "relative_error": np.linalg.norm(b - a) / np.linalg.norm(a),
        "cosine": a @ b / np.linalg.norm(a) / np.linalg.norm(b),
        "atol_needed": (np.abs(b - a) - 0.02 * np.abs(a)).max(),
    }
    [output] = result["outputs"]
    assert {key: output[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert output["cosine"] == pytest.approx(expected["cosine"], abs=1e-7)
    assert codes(result) == ["tolerance"]
    assert result["true_rounding"] == [False, False]
    fewbits("compare", "in.onnx", "out.onnx", *flags[:3], f"--atol={output['atol_needed'] * 1.01}")


def test_the_tolerance_is_relative_to_the_first_model():
    one, two = gives([1], ""), gives([2], "")
    compare(two, one, "--rtol=0.5", "--atol=0")
    compare(one, two, "--rtol=0.5", "--atol=0", status=1)


@pytest.mark.parametrize("a", [1, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("b", [1, np.inf, -np.inf, np.nan])
def test_a_value_that_is_not_finite_is_close_only_to_its_like(a, b):
    close = np.allclose(b, a, equal_nan=True)
    result = compare(gives([a, 0], ""), gives([b, 0], ""), "--atol=1e30", status=0 if close else 1)
    assert ("nan" in codes(result)) == bool(np.isnan(a) and np.isnan(b))


def test_outputs_that_cannot_be_paired_fail():
    assert codes(compare(gives([1, 2], ""), gives([[1, 2]], ""), status=1)) == ["mismatch"]
    other = parse("g () => (float[] z) { z = Identity(w) }", w=np.float32([1, 2]))
    assert codes(compare(gives([1, 2], ""), other, status=1)) == ["unmatched", "mismatch"]


CHAIN = "s = Mul(h, h)  r = Sqrt(s)  q = Div(r, h)"
PLACES = {
    "graph": f"h = Cast<to = T>(x)  {CHAIN}  y = Cast<to = 1>(q) }}",
    "branch": f"""h = Cast<to = T>(x)  yes = Constant<value = bool {{1}}>()
        o = If(yes) <then_branch = a () => (NAME[4] q) {{ {CHAIN} }},
                     else_branch = b () => (NAME[4] e) {{ e = Identity(h) }}>
        y = Cast<to = 1>(o) }}""",
    "loop": f"""c = Cast<to = T>(x)  once = Constant<value = int64 {{1}}>()
        o = Loop(once, "", c) <body = a (int64 i, bool go, NAME[4] h) => (bool on, NAME[4] q) {{
            on = Identity(go)  {CHAIN} }}>
        y = Cast<to = 1>(o) }}""",
    "sequence": f"""c = Cast<to = T>(x)  none = SequenceEmpty<dtype = T>()
        one = SequenceInsert(none, c)  h = ConcatFromSequence<axis = 0>(one)
        {CHAIN}  y = Cast<to = 1>(q) }}""",
    "function": f"""c = Cast<to = T>(x)  o = local.F(c)  y = Cast<to = 1>(o) }}
        <domain: "local", opset_import: ["": 17]> F (h) => (q) {{ {CHAIN} }}""",
}


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize("place", PLACES)
def test_every_16_bit_value_is_rounded_as_numpy_rounds_it(place, name):
    if (place, name) == ("sequence", "bfloat16"):
        pytest.skip("ONNX has no sequences of bfloat16")
    x = np.float32([300, 1e-4, 3.01, 1e20 if name == "bfloat16" else 5e-4])
    with np.errstate(all="ignore"):
        h = x.astype(numpy_type(name))
        expected = np.sqrt(h * h) / h
    assert np.isinf(np.float32(expected)).any()
    body = PLACES[place].replace("= T>", f"= {onnx_type(name)}>").replace("NAME", name)
    model = parse("g (float[4] x) => (float[4] y) {" + body, domains=', "local": 1')
    result = compare(gives(expected, "float[4] x"), model, *EXACT, x=x)
    assert result["true_rounding"] == [False, True]


def test_a_plain_cpu_run_hides_the_overflow():
    model = parse("g (float[1] x) => (float[1] y) {" + PLACES["graph"].replace("= T>", "= 10>"))
    ones, x = gives([1], "float[1] x"), np.float32([300])
    compare(ones, model, "--no-true-rounding", x=x)
    assert compare(ones, model, x=x, status=1)["outputs"][0]["not_finite"] == 1


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_16_bit_inputs_and_weights_are_rounded(name):
    x, w = normal(2000), normal(2000, seed=1).astype(numpy_type(name))
    model = parse(f"g ({name}[2000] x) => ({name}[2000] y) {{ y = Mul(x, w) }}", w=w)
    compare(gives(x.astype(w.dtype) * w, "float[2000] x"), model, *EXACT, x=x)


def test_inside_names_the_first_node_where_the_models_part():
    other = dense(seed=1)
    other.graph.node[1].output[0] = other.graph.node[2].input[0] = "renamed"
    result = compare(dense(), other, "--inside", status=1)
    assert [(entry["node"], entry["within"]) for entry in result["inside"]] == [
        ("first", True),
        ("act", True),
        ("second", False),
    ]
    assert result["first_parting"]["node"] == "second"
    assert (
        "MatMul node 'second'"
        in fewbits("compare", "a.onnx", "b.onnx", "--inside", status=1).stdout
    )
    assert compare(dense(), dense(), "--inside")["first_parting"] is None


@pytest.mark.parametrize("name", NAMES)
def test_tricky_models_run(tricky, name):
    model, inputs = tricky / name / "model.onnx", tricky / name / "inputs.npz"
    convert(model, "fp8")
    result = report("compare", model, "out.onnx", "--inputs", inputs, "--inside", *EXACT, status=1)
    feeds = dict(np.load(inputs))
    pairs = zip(run(model, feeds), run("out.onnx", feeds), strict=True)
    errors = [np.abs(np.float64(a) - np.float64(b)).max(initial=0) for a, b in pairs]
    assert [output["max_error"] for output in result["outputs"]] == pytest.approx(errors, abs=1e-5)


LAYOUTS = {
    "plain": lambda x: x,
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "float64": lambda x: np.asfortranarray(x.astype(">f8")),
    "float16": lambda x: x.astype(np.float16),
}


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_that_numpy_writes_an_array_is_read(write, layout):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    write("x.npz", **{"in/x.npy:0": LAYOUTS[layout](x)})
    port = 'float[2, 3, 4] "in/x.npy:0"'
    echo = parse(f'g ({port}) => (float[] y) {{ y = Identity("in/x.npy:0") }}')
    compare(gives(x, port), echo, "--inputs=x.npz", *EXACT)


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("int32", np.int64([-3, 7])),
        ("int64", np.array([3, 7], ">u2")),
        ("bool", np.array([True, False])),
        ("float", np.float64(2.5)),
        ("bfloat16", np.array([1.5, -3], ml_dtypes.bfloat16)),
        ("string", np.array(["1.5", "-300"])),
        ("string", np.array([b"1.5", b"-300"])),
    ],
)
def test_other_types_are_read(kind, given):
    port = f"{kind}[] x"
    cast = parse(f"g ({port}) => (float[] y) {{ y = Cast<to = 1>(x) }}")
    compare(gives(given.astype(np.float32), port), cast, *EXACT, x=given)


def test_an_empty_array_is_read_though_it_tests_nothing():
    echo = parse("g (float[] x) => (float[] y) { y = Identity(x) }")
    result = compare(gives(np.zeros((0, 3)), "float[] x"), echo, x=np.zeros((0, 3)), status=1)
    assert codes(result) == ["untested"]


def test_text_is_compared():
    echo = parse("g (string[2] x) => (string[2] y) { y = Identity(x) }")
    words = np.array(["Grüße 😀", ""], ">U9")
    fixed = parse("g (string[2] x) => (string[2] y) { y = Identity(w) }", w=words.astype(object))
    compare(fixed, echo, x=words)
    assert compare(fixed, echo, x=np.array(["Grüße", ""]), status=1)["outputs"][0]["outside"] == 1


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ({"image": normal(1, 64)}, "input-name"),
        ({}, "input-name"),
        ({"x": normal(1, 63)}, "input-shape"),
        ({"x": normal(64)}, "input-shape"),
        ({"x": np.ones((1, 64), np.int64)}, "input-type"),
    ],
)
def test_a_wrong_input_is_told_what_the_model_expects(inputs, code):
    np.savez("x.npz", **inputs)
    [found] = compare(dense(), dense(), "--inputs=x.npz", status=1)["findings"]
    assert (found["code"], found["file"]) == (code, "x.npz")
    assert "'x' as float32 [n, 64]" in found["advice"]


def test_integers_that_do_not_fit_are_refused():
    model = parse("g (int32[1] x) => (int32[1] y) { y = Identity(x) }")
    assert codes(compare(model, model, x=np.int64([2**31]), status=1)) == ["input-type"]


def test_files_that_are_not_samples_are_refused():
    np.savez("objects.npz", x=np.array([{}]))
    np.save("lone.npy", normal(1, 64))
    Path("lone.npy").write_bytes(Path("lone.npy").read_bytes()[:-4])
    np.savez("whole.npz", x=normal(1, 64))
    whole = Path("whole.npz").read_bytes()
    Path("cut.npz").write_bytes(whole[:-30])
    Path("flipped.npz").write_bytes(whole[:300] + bytes([whole[300] ^ 1]) + whole[301:])
    Path("folder").mkdir()
    for name in ["objects.npz", "lone.npy", "cut.npz", "flipped.npz", "folder"]:
        assert codes(compare(dense(), dense(), "--inputs", name, status=1)) == ["input-file"], name
    assert codes(compare(dense(), dense(), "--inputs=absent.npz", status=1)) == ["missing"]


@pytest.mark.parametrize(
    "folder",
    backend_models.cases(every=60)
    + [
        backend_models.DATA / "node" / f"test_{name}"
        for name in ["sequence_insert_at_front", "identity_opt", "string_concat", "if_opt"]
    ],
)
def test_onnxs_own_data_sets_are_read(folder):
    model, feeds = backend_models.load(folder)
    outputs = backend_models.run_or_skip(model, feeds)
    if backend_models.is_random(model):
        pytest.skip("its results are random")
    path = folder / "model.onnx"
    done = fewbits(
        "compare", path, path, "--json", "--inputs", folder / "test_data_set_0", status=None
    )
    if "cannot load the model" in done.stderr:
        pytest.skip("it needs a newer ONNX Runtime than the command's")
    result = json.loads(done.stdout)
    if not result["ok"]:
        parts = backend_models.flatten(outputs)
        assert set(codes(result)) == {"untested"}, done.stderr
        assert all(part.size == 0 or np.ptp(np.nan_to_num(part)) == 0 for part in parts)
    counts = [sum(part.size for part in backend_models.flatten([value])) for value in outputs]
    assert [output["count"] for output in result["outputs"]] == counts


def test_random_inputs_are_seeded_shaped_and_called_random():
    def error(*flags):
        [output] = compare(dense(), dense(seed=1), *flags, status=1)["outputs"]
        return output["count"], output["max_error"]

    assert error() == error() != error("--seed=1")
    assert error()[0] == 32
    assert error("--shape=n=5") == error("--shape=x=5,64") == error("--shape", "x=5x64")
    assert error("--shape=n=5")[0] == 160
    assert "random: x [1, 64]" in fewbits("compare", "a.onnx", "a.onnx").stdout
    assert codes(compare(dense(), dense(), "--shape=m=5", status=1)) == ["input-name"]
    assert codes(compare(dense(), dense(), "--shape=x=5,3", status=1)) == ["input-shape"]


def test_random_tokens_cover_their_table_and_other_inputs_follow_their_shape():
    model = parse(
        """g (int64[n] ids, int64[n] mask) => (float[n] y) {
            e = Gather(table, ids)  m = Cast<to = 1>(mask)  y = Mul(e, m) }""",
        table=np.arange(7, dtype=np.float32),
    )
    [output] = compare(model, model, "--shape=ids=500")["outputs"]
    assert (output["count"], output["max_magnitude"]) == (500, 6)


@pytest.mark.parametrize("flag", ["--rtol=-1", "--atol=nan", "--shape=x", "--shape=x=-1"])
def test_wrong_usage(flag):
    compare(dense(), dense(), flag, status=2)


def test_a_runtime_or_provider_that_is_absent_is_named():
    assert codes(compare(dense(), dense(), "--runtime=./absent.so", status=1)) == ["no-runtime"]
    for provider in ("cuda", "tensorrt", "Abacus"):
        [found] = compare(dense(), dense(), "--provider", provider, status=1)["findings"]
        assert f"provider '{provider}'" in found["message"]
    compare(dense(), dense(), "--provider=CPUExecutionProvider")


def test_another_build_of_the_runtime_can_be_named():
    libraries = sorted(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    if not libraries:
        pytest.skip("this Python package of ONNX Runtime has no shared library")
    result = compare(dense(), dense(), "--runtime", libraries[0])
    assert result["runtime"] == onnxruntime.__version__


def test_the_runtime_is_found_with_nothing_activated_and_only_when_needed():
    traced = {"LD_DEBUG": "files"}
    save(dense())
    assert "libonnxruntime" in fewbits("compare", "in.onnx", "in.onnx", env=traced).stderr
    done = fewbits("convert", "in.onnx", "out.onnx", "--to=fp16", env=traced)
    assert "libonnxruntime" not in done.stderr


def test_ctrl_c_ends_a_run_that_would_not_and_leaves_no_file():
    endless = parse(
        """g (float x) => (float[] y) { yes = Constant<value = bool {1}>()
            y = Loop("", yes, x) <body = b (int64 i, bool go, float v) => (bool on, float u) {
                on = Identity(go)  u = Neg(v) }> }"""
    )
    command = [FEWBITS, "compare", save(endless), "in.onnx"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": "."}) as process:
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
    assert files_in() == ["in.onnx"]


@pytest.mark.long
def test_a_model_over_2_gib_runs():
    rows = 600_000
    model = parse("g (int64[1] i) => (float[1, 1024] y) { y = Gather(w, i) }")
    table = model.graph.initializer.add(
        name="w", data_type=onnx.TensorProto.FLOAT, dims=[rows, 1024]
    )
    externalize(table, "w.bin")
    last = normal(1, 1024)
    with open("w.bin", "wb") as data:
        data.seek((rows - 1) * 4096)
        data.write(last.tobytes())
    compare(gives(last, "int64[1] i"), model, *EXACT, i=np.int64([rows - 1]))
