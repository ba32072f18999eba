"""An exported header compiles cleanly, and its views multiply as the model does."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from checkpoints import (
    DIGITS,
    ROOT,
    SCHEMES,
    UP,
    convert,
    dequantize,
    load,
    normal,
    save_file,
    save_folder,
)
from command import codes, reasons, report

CXX = os.environ.get("CXX", "c++")
PROGRAM = """#include <cstdio>
%s
template <class View> void show(const View& w) {
  float x[256], y[256];
  for (unsigned i = 0; i != 256; ++i) x[i] = float(i %% 7) - 3;
  fewbits::linalg::matvec(w, x, y);
  for (std::size_t i = 0; i != w.rows(); ++i) std::printf("%%.9g ", double(y[i]));
}
template <class T, std::size_t N> void show(const T (&values)[N]) {
  for (const float value : values) std::printf("%%.9g ", double(value));
}
void show_all() { %s }
"""


def shown(symbols):
    """The values of each array, or the product of each view and a fixed vector."""
    includes = "".join(f'#include "{path}"\n' for path in Path().glob("*.hpp"))
    calls = "".join(f'show({symbol}); std::puts("");' for symbol in symbols)
    Path("main.cpp").write_text(PROGRAM % (includes, calls))
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wconversion", "-Wpedantic", "-Werror"]
    # Freestanding leaves out the vector kernels, which take longest to compile.
    flags += ["-ffreestanding", "-fno-pic", f"-I{ROOT}/include"]
    subprocess.run([CXX, *flags, "-c", "main.cpp"], check=True)
    assert not re.search(rb"\.(data|bss)\._Z", Path("main.o").read_bytes()), (
        "it is not all in flash"
    )
    Path("start.cpp").write_text("void show_all(); int main() { show_all(); }")
    subprocess.run([CXX, "-no-pie", "start.cpp", "main.o"], check=True)
    lines = subprocess.check_output("./a.out", text=True).splitlines()
    return [np.float32(line.split()) for line in lines]


def product(matrix):
    return np.float64(matrix) @ (np.arange(matrix.shape[1]) % 7 - 3)


def test_each_scheme_holds_what_a_checkpoint_of_it_does():
    save_folder({UP: normal(40, 128, dtype="f4")}, {})
    names = ["fp8", "mxfp8", "mxfp4", "nvfp4", "int8", "int8-block", "int4", "int4-channel"]
    choices = [SCHEMES[name][0] for name in names]
    choices += ["--to=fp16", "--to=bf16", "--to=fp8 --scale=none"]
    for n, flags in enumerate(choices):
        report("export", "in", f"{n}.hpp", f"--namespace=mine::n{n}", *flags.split())
        convert("in", f"out{n}", flags)
    symbols = [f"mine::n{n}::model_layers_0_mlp_up_proj_weight" for n in range(len(choices))]
    for n, found in enumerate(shown(symbols)):
        np.testing.assert_allclose(found, product(dequantize(load(f"out{n}"))[UP]), atol=1e-5)


def test_names_are_harmless_and_onnx_matrices_have_a_row_for_each_output():
    names = ["a.b", "a_b", "A/B", "a_b_2", "int", "errno", "EOF", "0", "", "é", "storage", "x\\"]
    names += ["*/\n#error", "x??/", "\u202ex", "tensor_int", "y" * 1000]
    values = {name: np.float32([n, 0.1]) for n, name in enumerate(names)}
    result = report("export", save_file(values), "names.hpp")
    assert Path("names.hpp").read_text().isascii()
    report("export", DIGITS, "digits.hpp", "--namespace=digits")
    *arrays, first = shown(
        [f"model::{e['symbol']}" for e in result["symbols"]] + ["digits::layer1_weight"]
    )
    np.testing.assert_array_equal(arrays, [values[e["name"]] for e in result["symbols"]])
    assert len(arrays) == len(names)
    (weight,) = (t for t in onnx.load(DIGITS).graph.initializer if t.name == "layer1.weight")
    np.testing.assert_allclose(first, product(onnx.numpy_helper.to_array(weight).T), atol=1e-4)


def test_what_does_not_fit_keeps_its_type():
    tensors = {"odd": normal(4, 40), "nan": np.full((4, 32), np.nan, "f4"), "mine": normal(4, 32)}
    save_file(tensors | {"ids": np.arange(3), "good": normal(4, 2, 16)})
    result = report("export", "in.safetensors", "out.hpp", "--to=mxfp4", "--keep=mine")
    assert reasons(result) == {"odd": "shape", "nan": "not-finite", "mine": "kept"}
    assert result["data_bytes"] == sum(t.nbytes for t in tensors.values()) + 4 * 17
    assert codes(result) == ["not-exported"]


@pytest.mark.parametrize(
    "flag", ["--namespace=a;b", "--namespace=class", "--scale=channel", "--to=int3"]
)
def test_wrong_usage(flag):
    assert codes(report("export", DIGITS, "out.hpp", flag, status=2)) == ["usage"]


def test_a_glob_that_matches_nothing_is_an_error():
    result = report("export", DIGITS, "out.hpp", "--to=int8", "--keep=nothing", status=1)
    assert (codes(result), os.listdir()) == (["unmatched"], [])


def test_the_model_is_not_overwritten():
    before = save_file({"a": normal(2)}).read_bytes()
    assert codes(report("export", "in.safetensors", "in.safetensors", status=2)) == ["usage"]
    assert Path("in.safetensors").read_bytes() == before


def test_a_header_never_replaces_the_models_data():
    onnx.save(onnx.load(DIGITS), "m.onnx", save_as_external_data=True, location="m.onnx_data")
    before = Path("m.onnx_data").read_bytes()
    assert codes(report("export", "m.onnx", "m.onnx_data", status=1)) == ["output"]
    assert Path("m.onnx_data").read_bytes() == before
