"""The number library on a Cortex-M0 and a Cortex-M4F."""

import numpy as np
import onnxruntime
import pytest
from programs import need
from toolbox import COMMAND, FREESTANDING, INCLUDE, ROOT, STRICT, run

M0 = ["arm-none-eabi-g++", "-std=c++17", "-mcpu=cortex-m0", "-Os", *FREESTANDING, *STRICT, INCLUDE]
M4F = ["arm-none-eabi-gcc", "-std=c++17", "-mcpu=cortex-m4", "-mfloat-abi=hard", *STRICT, INCLUDE]
BOARD = ROOT / "examples/bare_metal"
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


@pytest.mark.parametrize(
    "call",
    [
        "dequantize_mxfp4(packed, values, scales, n)",
        "quantize_mxfp4(values, packed, scales, n)",
        "linalg::matvec(linalg::mxfp4_matrix(packed, scales, n, n), values, values + n)",
    ],
)
def test_little_stack_even_in_a_hosted_build(call, tmp_path):
    source = f"""#include <fewbits/fewbits.hpp>
using namespace fewbits;
void f(float* values, std::uint8_t* packed, float8_e8m0fnu* scales, unsigned n) {{ {call}; }}"""
    run(*M4F, "-Os", "-fstack-usage", "-c", "-xc++", "-", "-o", tmp_path / "m4.o", input=source)
    frames = [int(line.split("\t")[1]) for line in (tmp_path / "m4.su").read_text().splitlines()]
    print(call, sum(frames))
    assert 0 < sum(frames) <= (1024 if call.startswith("quantize") else 256)


def on_cortex_m4(folder, job, count, *flags):
    sources = [ROOT / "tests/builds/cortex_m4.cpp", BOARD / "board.cpp"]
    build = ["-O2", "-DNDEBUG", *FREESTANDING, f"-DJOB={job}", f"-DCOUNT={count}", "-nostartfiles"]
    run(*M4F, *build, *sources, "-T", BOARD / "board.ld", "-o", folder / "m4.elf")
    machine = ["-machine", "mps2-an386", "-nographic", "-monitor", "none", "-serial", "none"]
    console = ["-chardev", "stdio,id=c", "-semihosting-config", "enable=on,chardev=c"]
    program = ["-kernel", folder / "m4.elf"]
    return run("qemu-system-arm", *machine, *console, *program, *flags, input="", timeout=120)


def test_the_float16_instructions_keep_the_bits_in_every_mode(tmp_path):
    assert on_cortex_m4(tmp_path, "float16_in_every_mode", 0) == "y"


@pytest.mark.parametrize(
    ("job", "most"),
    [
        ("float8_dot", 10),
        ("mxfp4_dot", 10),
        ("conversion<float,float16>", 14),
        ("conversion<float16,float>", 12),
        ("conversion<float,bfloat16>", 14),
    ],
)
def test_instructions_for_each_element(job, most, tmp_path):
    def executed(count):
        trace = ["-singlestep", "-d", "exec,nochain", "-D", tmp_path / "trace"]
        on_cortex_m4(tmp_path, job, count, *trace)
        return (tmp_path / "trace").read_text().count("Trace")

    each = (executed(2048) - executed(1024)) / 1024
    print(job, each)
    assert 2 < each <= most


def test_the_bare_metal_classifier_agrees_with_onnx_runtime(tmp_path):
    need("arm-none-eabi-gcc")
    need("qemu-system-arm")
    answers = np.array(list(run(BOARD / "run", COMMAND, timeout=300).strip()), int)

    digits = ROOT / "examples/digits"
    run(COMMAND, "convert", digits / "digits.onnx", tmp_path / "fp8.onnx", "--to", "fp8")
    test_set = np.load(digits / "test_set.npz")
    session = onnxruntime.InferenceSession(tmp_path / "fp8.onnx")
    expected = session.run(None, {"pixels": test_set["pixels"][:20].astype(np.float32)})[0].argmax(
        1
    )
    np.testing.assert_array_equal(answers, expected)
    assert np.mean(answers == test_set["labels"][:20]) >= 0.9


def test_clang_tidy_finds_nothing_in_the_bare_metal_program(tmp_path):
    model = ROOT / "examples/digits/digits.onnx"
    run(COMMAND, "export", model, tmp_path / "digits.hpp", "--to", "fp8", "--namespace", "digits")
    flags = ["-std=c++17", INCLUDE, "-isystem", tmp_path]
    run("clang-tidy", "--quiet", BOARD / "main.cpp", "--", *flags)
