"""What crashes ONNX Runtime is not written, a crash is an error, and `check` knows the releases."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import codes, fewbits, report
from support import convert, files_in, layer_of, normal, operators_in, parse, save

LOAD = """
import onnxruntime, sys
for path in sys.argv[1:]:
    print(path, flush=True)
    onnxruntime.InferenceSession(path)
"""
WAYS = [
    "u = Identity(t)",
    "u = Mul(t, half)",
    "u = Relu(t)",
    "u = Transpose<perm=[0, 2, 1]>(t)",
    "u = Transpose<perm=[2, 1, 0]>(t)",
]


def test_no_transposed_product_crashes_the_optimiser():
    paths = []
    orders, modes = itertools.permutations(range(3)), [[], ["--keep=y"]]
    for order, way, product, flags in itertools.product(orders, WAYS, ["u, a", "a, u"], modes):
        graph = f"""g (float[?, ?, 64] x, float[?, ?] a) => (float[?, ?, ?] y) {{
            m = MatMul(x, w)  h = Tanh(m)  t = Transpose<perm={list(order)}>(h)  {way}
            y = MatMul({product}) }}"""
        convert(parse(graph, w=layer_of(64, 64), half=np.float32(0.5)), "fp16", "--compute", *flags)
        paths.append(Path("out.onnx").rename(f"{len(paths)}.onnx"))
    done = subprocess.run([sys.executable, "-c", LOAD, *paths], capture_output=True, text=True)
    assert done.returncode == 0, onnx.printer.to_text(onnx.load(done.stdout.split()[-1]).graph)


@pytest.mark.parametrize(("other", "is_hidden"), [("?, ?", True), ("?, ?, ?", False)])
def test_only_the_pattern_that_crashes_is_hidden_and_checked_for(other, is_hidden):
    graph = f"""g (TYPE[?, ?, ?] x, TYPE[{other}] a) => (TYPE[?, ?, ?] y) {{
        t = Transpose<perm=[1, 2, 0]>(x)  y = MatMul(t, a) }}"""
    convert(parse(graph.replace("TYPE", "float")), "fp16", "--compute", "--convert-io")
    assert ("Sum" in operators_in()) == is_hidden
    assert codes(report("check", "out.onnx", "--target=ort")) == []
    found = report("check", save(parse(graph.replace("TYPE", "float16"))), "--target=ort")
    assert codes(found) == ["may-crash"] * is_hidden
    convert("in.onnx", "int8")
    assert ("Sum" in operators_in()) == is_hidden


@pytest.fixture(scope="module")
def crashing_runtime(tmp_path_factory):
    """A library whose every call succeeds and does nothing, until a model is loaded."""
    folder = tmp_path_factory.mktemp("runtime")
    (folder / "crash.cpp").write_text("""
        #include <csignal>
        #include <cstdlib>
        using call = void* (*)(...);
        static void* succeed(...) { return nullptr; }
        static void* crash(...) { std::raise(std::atoi(std::getenv("SIGNAL"))); return nullptr; }
        static call api[400];
        static void* get_api(...) {
          for (call& next : api) next = succeed;
          api[7] = crash; // CreateSession
          return api;
        }
        static void* version(...) { return const_cast<char*>("1.99"); }
        static call base[] = {get_api, version};
        extern "C" void* OrtGetApiBase() { return base; }""")
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "crash.cpp", "-o", "crash.so"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "crash.so"


@pytest.mark.parametrize("signal", [6, 11])
@pytest.mark.parametrize(
    "command",
    ["compare in.onnx", "run --save=y.npz", "tune out.onnx --to=fp16", "tune out.onnx --to=int4"],
)
def test_a_crash_is_an_error_that_leaves_nothing_behind(crashing_runtime, command, signal):
    save(parse("g (float[2, 64] x) => (float[2, 64] y) { y = MatMul(x, w) }", w=normal(64, 64)))
    Path("tmp").mkdir()
    name, *rest = command.split()
    variables = os.environ | {"SIGNAL": str(signal), "TMPDIR": "tmp"}
    words = [name, "in.onnx", *rest, "--runtime", crashing_runtime, "--json"]
    done = fewbits(*words, status=1, env=variables)
    assert "ONNX Runtime crashed" in done.stderr
    assert codes(json.loads(done.stdout)) == ["crash"]
    assert files_in() == ["in.onnx", "tmp"]


GRAPHS = {
    "first": "g (float[N, 128] x) => (float[N, 128] y) { y = MatMul(x, w) }",
    "inner": """g (float[N, 128] x) => (float[128, 128] y) {
        t = Transpose(x)  h = MatMul(t, x)  y = MatMul(h, w) }""",
    "softmax": """g (float[N, 128] x) => (float[N, 128] y) {
        h = MatMul(x, w)  p = Softmax(h)  y = MatMul(p, w) }""",
    "norm": """g (float[N, 128] x) => (float[N, 128] y) <float two = {2}, float tiny = {1e-5}> {
        h = MatMul(x, w)  m = ReduceMean<axes=[-1]>(h)  c = Sub(h, m)  p = Pow(c, two)
        v = ReduceMean<axes=[-1]>(p)  e = Add(v, tiny)  r = Sqrt(e)  z = Div(c, r)
        s = Mul(z, gain)  n = Add(s, gain)  y = MatMul(n, w) }""",
    "table": "g (int64[N] x) => (float[N, 128] y) { y = Gather(w, x) }",
}
# The first minor release of each form.
FORMS = [
    ("first", "fp8", 16),
    ("first", "int4", 17),
    ("softmax", "fp16 --compute", 17),
    ("norm", "fp16 --compute", 18),
    ("first", "int4 --form=dequantize", 19),
    ("inner", "int8", 22),
    ("first", "int8", 23),
    ("table", "int8", 23),
]
RUN = """
import numpy, onnxruntime, sys
x = numpy.ones(1, "i8") if sys.argv[1] == "table" else numpy.ones((1, 128), "f4")
onnxruntime.InferenceSession("out.onnx").run(None, {"x": x})
"""


def model_of(graph):
    if graph == "norm":
        return parse(GRAPHS[graph], 14, w=layer_of(128, 128), gain=normal(128))
    return parse(GRAPHS[graph], 18, w=normal(128, 128))


@pytest.mark.parametrize(("graph", "flags", "first"), FORMS)
def test_check_knows_the_first_release_of_each_form(graph, flags, first):
    convert(model_of(graph), *flags.split())
    assert codes(report("check", "out.onnx", f"--target=ort:1.{first}")) == []
    assert "runtime-version" in codes(
        report("check", "out.onnx", f"--target=ort:1.{first - 1}", status=1)
    )


@pytest.mark.download
@pytest.mark.parametrize(("graph", "flags", "first"), FORMS)
def test_those_are_the_first_published_releases_that_run_them(graph, flags, first):
    convert(model_of(graph), *flags.split())
    for minor in (first - 1, first):
        folder = Path(__file__).parents[2] / f"build/runtimes/cpu-1.{minor}"
        if not folder.exists():
            wanted = ["--no-deps", f"--target={folder}", f"onnxruntime==1.{minor}.*", "numpy<2"]
            subprocess.run([sys.executable, "-m", "pip", "install", "-q", *wanted], check=True)
        variables = os.environ | {"PYTHONPATH": str(folder)}
        done = subprocess.run(
            [sys.executable, "-c", RUN, graph], env=variables, capture_output=True
        )
        assert (done.returncode == 0) == (minor == first), done.stderr


def test_check_finds_a_lookup_that_is_wrong_with_cuda():
    convert(parse(GRAPHS["table"], w=normal(128, 128)), "int8")
    assert codes(report("check", "out.onnx", "--target=cuda")) == []
    model = onnx.load("out.onnx")
    del model.graph.node[0].input[3]
    assert codes(report("check", save(model), "--target=ort")) == []
    assert codes(report("check", "in.onnx", "--target=cuda", status=1)) == ["quantization-rule"]
