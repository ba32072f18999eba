"""Misuse does not compile, and the compiler's first complaint says what to do."""

import re

import pytest
from toolbox import CXX, INCLUDE, attempt

BULK = "bulk.hpp"
TYPES = "types.hpp"
INTEGERS_BY_FLOATS = "matvec(linalg::matrix((std::int8_t*)p, 1, 1), (float*)p, (float*)p);"
CASES = [
    (TYPES, "basic_float<float_format<8, 10, 127>> x;", "at most 16 bits"),
    (TYPES, "basic_float<float_format<4, 0, 7>> x;", "use encoding::fn"),
    (TYPES, "basic_float<float_format<4, 1, 7, encoding::exponent_only>> x;", "0 mantissa bits"),
    (TYPES, "basic_float<float_format<1, 3, 0>> x;", "another exponent bit"),
    (TYPES, "basic_float<float_format<9, 3, 255>> x;", "within float's"),
    (TYPES, "(void)cast<int>(1_f16);", "use static_cast"),
    (TYPES, "(void)cast<float16>(1.0L);", "convert to one of those first"),
    (TYPES, "float16 x = 1.0F;", "conver"),
    (TYPES, "float16 x = 1_bf16;", "conver"),
    (TYPES, "float16 x = 1;", "conver"),
    (TYPES, "float8_e5m2 x = 2_e5m2 * 3_e5m2;", "conver"),
    (TYPES, "nextafter(1_f16, 2_f16);", "nextafter"),
    (BULK, "convert((unsigned short*)p, (float*)p, 1);", "void pointers and a dtype"),
    (BULK, "convert((float*)p, (const float16*)p, 1);", "a target not const"),
    (BULK, "(void)convert_in_place<float>((float16*)p, 1);", "call widen_in_place"),
    (BULK, "(void)widen_in_place<float16, float>(p, 4, 1);", "call convert_in_place"),
    (BULK, "convert_in_place<float16>((float*)p, 1);", "nodiscard"),
    (BULK, "(void)dtype_of<basic_float<float_format<3, 3, 3>>>;", "use the typed calls"),
    (BULK, "pack_nibbles((float8_e5m2*)p, (unsigned char*)p, 1);", "at most 4 bits"),
    ("scaled.hpp", "convert_scaled((double*)p, (float16*)p, 1, 2.0F);", "to float first"),
    ("linalg.hpp", "linalg::matrix w((double*)p, 1, 1);", "a matrix holds a basic_float or float"),
    ("linalg.hpp", INTEGERS_BY_FLOATS, "use a scaled_matrix"),
    ("linalg.hpp", "(void)linalg::dot((double*)p, (float*)p, 1);", "to float first"),
]


def compile_statement(header, statement, compiler=CXX, standard=17):
    source = (
        f"#include <fewbits/{header}>\nusing namespace fewbits;\nvoid f(void* p) {{{statement}}}"
    )
    flags = [f"-std=c++{standard}", "-Werror=unused-result", "-fsyntax-only", INCLUDE]
    return attempt(compiler, *flags, "-xc++", "-", input=source)


@pytest.mark.parametrize(("header", "statement", "advice"), CASES)
def test_misuse_is_explained(header, statement, advice):
    errors = [
        line for line in compile_statement(header, statement).stderr.splitlines() if "error" in line
    ]
    assert errors
    assert advice in errors[0]


def test_a_math_function_compiles_once_its_header_is_included():
    assert compile_statement("math.hpp", "nextafter(1_f16, 2_f16);").returncode == 0


@pytest.mark.parametrize("standard", [17, 20])
@pytest.mark.parametrize("compiler", [CXX, "/usr/bin/g++", "clang++"])
def test_a_conditional_that_would_truncate_is_refused(compiler, standard):
    traps = ["x > 0 ? x : 0", "x > 6 ? 6 : x", "p ? x * x : n", "p ? sizeof x : 1_e5m2"]
    traps += ["p ? x : false", "p ? 'a' : x", "p ? x : none", "p ? -1_e2m1fn : 0LL"]
    lines = "".join(f"\n(void)float({trap});" for trap in traps)
    statement = f"const bfloat16 x(0.75F); int n = 1; enum {{ none }};{lines}"
    errors = compile_statement(TYPES, statement, compiler, standard).stderr
    refused = {int(line) for line in re.findall(r"<stdin>:(\d+):\d+: error", errors)}
    assert refused == set(range(4, 4 + len(traps)))
    assert "write 0.0F for 0" in errors
