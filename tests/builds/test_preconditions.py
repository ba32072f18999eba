"""A debug build stops at a call that breaks a rule of the manual. NDEBUG removes the checks."""

import signal

import pytest
from toolbox import CXX, FREESTANDING, INCLUDE, ROOT, STRICT, attempt, run

PRODUCT_IN_PLACE = """#include <fewbits/fewbits.hpp>
float w[4], x[2];
int main() { fewbits::linalg::matvec(fewbits::linalg::matrix(w, 2, 2), x, x); }
"""


def test_each_broken_rule_is_named(tmp_path):
    source, program = ROOT / "tests/builds/preconditions.cpp", tmp_path / "program"
    run(CXX, "-std=c++17", *STRICT, INCLUDE, source, "-o", program)
    assert run(program, 0) == "nothing\n"
    for number in range(1, source.read_text().count("if (is_next(")):
        done = attempt(program, number, cwd=tmp_path)
        assert done.returncode == -signal.SIGABRT, number
        assert done.stdout.strip() in done.stderr.partition("fewbits: ")[2]


@pytest.mark.parametrize("is_checked", [True, False])
def test_a_freestanding_build_traps_with_no_library(is_checked, tmp_path):
    flags = ["-std=c++17", "-Os", *FREESTANDING, *STRICT, INCLUDE, *["-DNDEBUG"] * (not is_checked)]
    run(CXX, *flags, "-c", "-xc++", "-", "-o", tmp_path / "main.o", input=PRODUCT_IN_PLACE)
    assert "assert" not in run("nm", "--undefined-only", tmp_path / "main.o")
    assert (b"y overlaps x" in (tmp_path / "main.o").read_bytes()) == is_checked
    run(CXX, tmp_path / "main.o", "-o", tmp_path / "program")
    assert (attempt(tmp_path / "program", cwd=tmp_path).returncode < 0) == is_checked
