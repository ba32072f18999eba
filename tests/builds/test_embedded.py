"""The number library on a Cortex-M0."""

import numpy as np
import onnxruntime
from programs import need
from toolbox import COMMAND, FREESTANDING, INCLUDE, ROOT, STRICT, run

M0 = ["arm-none-eabi-g++", "-std=c++17", "-mcpu=cortex-m0", "-Os", *FREESTANDING, *STRICT, INCLUDE]
THERE_AND_BACK = """#include <fewbits/fewbits.hpp>
using fp8 = fewbits::float8_e4m3fn;
void there(const float* source, fp8* target, unsigned n) { fewbits::convert(source, target, n); }
void back(const fp8* source, float* target, unsigned n) { fewbits::convert(source, target, n); }
"""


def test_float8_and_back_is_512_bytes_of_code_and_nothing_else(tmp_path):
    run(*M0, "-c", "-xc++", "-", "-o", tmp_path / "m0.o", input=THERE_AND_BACK)
    rows = map(str.split, run("arm-none-eabi-size", "-A", tmp_path / "m0.o").splitlines())
    sizes = {
        row[0]: int(row[1]) for row in rows if row and row[0].startswith(".") and row[1] != "0"
    }
    print(sizes)
    assert sizes.pop(".text") <= 512
    assert set(sizes) <= {".comment", ".ARM.attributes"}
    assert run("arm-none-eabi-nm", "--undefined-only", tmp_path / "m0.o") == ""


def test_the_bare_metal_classifier_agrees_with_onnx_runtime(tmp_path):
    need("arm-none-eabi-gcc")
    need("qemu-system-arm")
    answers = np.array(
        list(run(ROOT / "examples/bare_metal/run", COMMAND, timeout=300).strip()), int
    )

    digits = ROOT / "examples/digits"
    run(COMMAND, "convert", digits / "digits.onnx", tmp_path / "fp8.onnx", "--to", "fp8")
    test_set = np.load(digits / "test_set.npz")
    session = onnxruntime.InferenceSession(tmp_path / "fp8.onnx")
    expected = session.run(None, {"pixels": test_set["pixels"][:60].astype(np.float32)})[0].argmax(
        1
    )
    np.testing.assert_array_equal(answers, expected)
    assert np.mean(answers == test_set["labels"][:60]) > 0.9
