"""The Python package as its users install it."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from test_packaging import repository  # noqa: F401
from toolbox import BUILD, CXX, ENVIRONMENT, INCLUDE, MODELS, MODELS_INCLUDE, ROOT, package, run

STAND_IN = ROOT / "tools/python/source_build"
# Nothing of the checkout or of its environment.
BARE = {"PATH": "/usr/bin:/bin"}
USE = """
import os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
import {order}
assert fewbits.__file__.startswith(sys.prefix)
model, _ = fewbits.tune_model(onnx.load("digits.onnx"), None, lambda *_: True, to="fp16")
onnxruntime.InferenceSession(model.SerializeToString())
try:
    fewbits.cast(1.0, "fp8", "wrong")
except ValueError:
    print(fewbits.cast(1e3, "fp8"), model.ByteSize() < 0.6 * os.path.getsize("digits.onnx"))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return Path(package("wheel", tmp_path_factory.mktemp("wheel")))


def use(environment, folder):
    shutil.copy(ROOT / "examples/digits/digits.onnx", folder)
    for order in ("fewbits, onnx, onnxruntime", "onnxruntime, onnx, fewbits"):
        printed = run(
            environment / "bin/python", "-c", USE.format(order=order), cwd=folder, env=BARE
        )
        assert printed == "448 True\n"
    tune = "tune", "digits.onnx", "half.onnx", "--to=fp16", "--min-top1=1"
    assert "Wrote half.onnx" in run(environment / "bin/fewbits", *tune, cwd=folder, env=BARE)


def test_the_wheel_is_for_the_stable_abi_and_has_its_licences(wheel):
    assert "-cp311-abi3-linux_" in wheel.name
    names = zipfile.ZipFile(wheel).namelist()
    licensed = {Path(name).parent.name for name in names if name.endswith("/LICENSE")}
    assert licensed >= {"libonnx", "libprotobuf", "libzip", "libstdcxx", "cli11", "nanobind"}
    assert {"fewbits/py.typed", "fewbits/_core.pyi", "fewbits/_core.abi3.so"} <= set(names)
    assert not any("libonnxruntime" in name for name in names)


def test_the_wheel_needs_nothing_of_the_checkout(tmp_path, wheel):
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "v")
    run(tmp_path / "v/bin/python", "-m", "pip", "install", "--no-index", wheel, env=BARE)
    use(tmp_path / "v", tmp_path)
    (installed,) = tmp_path.glob("v/lib/*/site-packages/fewbits")
    libraries = run("ldd", installed / "bin/fewbits", installed / "_core.abi3.so", env=BARE)
    assert "libonnx" in libraries
    assert not any(word in libraries for word in (str(ENVIRONMENT), str(BUILD), "not found"))


@pytest.mark.download
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_in_a_fresh_environment(tmp_path, request, monkeypatch, source):
    """From git it takes minutes, and the system packages that the manual names."""
    if source == "wheel":
        wanted = [f"{request.getfixturevalue('wheel')}[onnxruntime]"]
    else:
        wanted = [f"git+{request.getfixturevalue('repository').as_uri()}", "onnx", "onnxruntime"]
    run(sys.executable, "-m", "venv", tmp_path / "v")
    for name in ("CXX", "CMAKE_PREFIX_PATH", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", BARE["PATH"])
    run(tmp_path / "v/bin/pip", "install", *wanted)
    use(tmp_path / "v", tmp_path)


def test_the_stand_in_header_agrees_with_onnx_runtimes(tmp_path):
    header = (STAND_IN / "onnxruntime_c_api.h").read_text()
    facts = re.findall(r"(\w+) = \d", header)
    for name, body in re.findall(r"struct (\w+) \{(.*?)\};", header, re.S):
        for member in re.findall(r"\(\*(\w+)\)", body):
            facts += [f"offsetof({name}, {member})", f"signature({name}{{}}.{member})"]
    assert len(facts) > 130
    source = """#include <onnxruntime_c_api.h>
        #include <iostream>
        #include <typeinfo>
        template <class R, class... A>
        auto signature(R (*)(A...)) { return typeid(R(A...)).name(); }
        int main() { std::cout"""
    source += "".join(f" << {fact} << '\\n'" for fact in facts) + "; }"
    printed = []
    for folder in (STAND_IN, ENVIRONMENT / "include/onnxruntime/core/session"):
        run(CXX, "-std=c++17", f"-I{folder}", "-xc++", "-", input=source, cwd=tmp_path)
        printed.append(dict(zip(facts, run(tmp_path / "a.out").split(), strict=True)))
    assert printed[0] == printed[1]


@pytest.mark.long
def test_the_stand_in_header_has_all_that_the_library_calls():
    source = MODELS / "bundles/onnx_run.cpp"
    flags = ["-DONNX_ML", "-DONNX_NAMESPACE=onnx", INCLUDE, MODELS_INCLUDE, f"-I{STAND_IN}"]
    run(CXX, "-std=c++17", "-fsyntax-only", *flags, "-isystem", ENVIRONMENT / "include", source)
