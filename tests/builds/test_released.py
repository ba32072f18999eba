"""Programs that were written for the release still build, and print what they did."""

import re

import pytest
from toolbox import CXX, INCLUDE, ROOT, STRICT, cmake_project, run

RELEASED = ROOT / "tests/released"


@pytest.mark.parametrize("name", ["types", "matvec", "in_place", "own_format"])
def test_an_example_of_the_number_library(name, tmp_path):
    source = RELEASED / f"{name}.cpp"
    run(CXX, "-std=c++17", *STRICT, INCLUDE, source, "-o", tmp_path / name)
    promised = re.findall(r"';? +// (.*)", source.read_text())
    assert promised
    assert run(tmp_path / name).splitlines() == promised


@pytest.mark.long
def test_the_example_of_the_rewriter(tmp_path):
    source = (RELEASED / "edit_model.cpp").read_text()
    run(*cmake_project(tmp_path, f"add_subdirectory({ROOT} fewbits)", "onnx", source))
    run("ninja", "-C", tmp_path / "build")
    model = ROOT / "examples/digits/digits.onnx"
    *weights, size = run(tmp_path / "build/user", model, tmp_path / "out.onnx").splitlines()
    assert sum(line.endswith(": converted") for line in weights) == 3
    assert size == f"{(tmp_path / 'out.onnx').stat().st_size} bytes"
    assert (tmp_path / "out.onnx").stat().st_size < 0.3 * model.stat().st_size
