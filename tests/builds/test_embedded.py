"""The number library on a Cortex-M0 and a Cortex-M4F."""

import re

import numpy as np
import onnxruntime
import pytest
from programs import need
from toolbox import COMMAND, FREESTANDING, INCLUDE, ROOT, STRICT, run

M0 = ["arm-none-eabi-g++", "-std=c++17", "-mcpu=cortex-m0", "-Os", *FREESTANDING, *STRICT, INCLUDE]
M4F = ["arm-none-eabi-gcc", "-std=c++17", "-mcpu=cortex-m4", "-mfloat-abi=hard", *STRICT, INCLUDE]
CORES = {"M4F": M4F}
CORES |= {core: [*M4F[:2], f"-mcpu=cortex-{core.lower()}", *M4F[4:]] for core in ("M0", "M4")}
CORES |= {f"{core} -Os": [*CORES[core], "-Os"] for core in ("M0", "M4")}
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


def on_cortex_m4(folder, job, count, *flags, core="M4F"):
    """It runs the code of an M0 too."""
    sources = [ROOT / "tests/builds/cortex_m4.cpp", BOARD / "board.cpp"]
    build = ["-O2", "-DNDEBUG", *FREESTANDING, f"-DJOB={job}", f"-DCOUNT={count}", "-nostartfiles"]
    run(
        M4F[0],
        *build,
        *CORES[core][1:],
        *sources,
        "-T",
        BOARD / "board.ld",
        "-o",
        folder / "m4.elf",
    )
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
    each = (executed(tmp_path, job, 2048) - executed(tmp_path, job, 1024)) / 1024
    print(job, each)
    assert 2 < each <= most


def executed(folder, job, count, core="M4F"):
    trace = ["-singlestep", "-d", "exec,nochain", "-D", folder / "trace"]
    on_cortex_m4(folder, job, count, *trace, core=core)
    return (folder / "trace").read_text().count("Trace")


@pytest.mark.parametrize(
    ("core", "job", "most"),
    [
        ("M0", "integer_product", 6.3),
        ("M4", "integer_product", 2.3),
        ("M0 -Os", "integer_product", 6.3),
        ("M4 -Os", "integer_product", 2.3),
        ("M0", "int8_product<linalg::products::int8,0>", 242 / 20),
        ("M4", "int8_product<linalg::products::int8,0>", 118 / 20),
        ("M0", "int8_product<linalg::products::int8,32>", 15),
        ("M4", "int8_product<linalg::products::int8,32>", 8),
    ],
)
def test_instructions_for_each_multiply_add_of_64_by_128(core, job, most, tmp_path):
    each = (executed(tmp_path, job, 8192, core) - executed(tmp_path, job, 0, core)) / 8192
    print(core, job, each)
    assert 1 < each <= most


@pytest.mark.parametrize("core", ["M0", "M4"])
def test_the_loops_for_integers_are_exact(core, tmp_path):
    assert on_cortex_m4(tmp_path, "integers_are_exact", 0, core=core) == "y"


def test_the_bare_metal_classifier_agrees_with_onnx_runtime(tmp_path):
    need("arm-none-eabi-gcc")
    need("qemu-system-arm")
    program = tmp_path / "digits.elf"
    answers = np.array(list(run(BOARD / "run", COMMAND, program, timeout=300).strip()), int)
    symbols = run("arm-none-eabi-nm", program)
    assert "matvec" in symbols or "add_integer_sums" in symbols
    assert not re.search(r"__aeabi_(c?[fd]|u?[il]2[fd])|[sd]f[23]\b", symbols), "it has soft floats"

    digits = ROOT / "examples/digits"
    test_set = np.load(digits / "test_set.npz")
    session = onnxruntime.InferenceSession(digits / "digits_int8.onnx")
    expected = session.run(None, {"pixels": test_set["pixels"][:20].astype(np.float32)})[0].argmax(
        1
    )
    np.testing.assert_array_equal(answers, expected)
    assert np.mean(answers == test_set["labels"][:20]) >= 0.9


def test_clang_tidy_finds_nothing_in_the_bare_metal_program(tmp_path):
    model = ROOT / "examples/digits/digits_int8.onnx"
    run(COMMAND, "export", model, tmp_path / "digits.hpp", "--namespace", "digits")
    flags = ["-std=c++17", INCLUDE, "-isystem", tmp_path]
    run("clang-tidy", "--quiet", BOARD / "main.cpp", "--", *flags)
