"""Other compilers, standards and processors. Most of this is under the label `platforms`."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from programs import need
from toolbox import (
    CXX,
    ENVIRONMENT,
    FREESTANDING,
    INCLUDE,
    MODELS,
    ONNX_FLAGS,
    ROOT,
    STRICT,
    run,
    xsimd_flags,
)

HERE = Path(__file__).parent
COMPILERS = {"system GCC": "/usr/bin/g++", "GCC": CXX, "Clang": "clang++"}
MINGW = "x86_64-w64-mingw32-g++-posix"
SAMPLE = [("system GCC", 20, "-O0"), ("GCC", 23, "-O0"), ("Clang", 17, "-O2")]
platforms = pytest.mark.platforms
# The tests that every change also passes with Clang and on AArch64.
QUICK = ["types/known_cases_test.cpp", "bulk/buffers_test.cpp", "scaled/division_test.cpp"]
EVERY = [
    str(path.relative_to(ROOT / "tests"))
    for suite in ("types", "bulk", "scaled", "linalg", "gguf")
    for path in sorted((ROOT / "tests" / suite).glob("*_test.cpp"))
    if not path.name.startswith(("exhaustive", "mixed_flags"))
]


@pytest.mark.parametrize(
    ("compiler", "standard", "level"),
    [
        pytest.param(*case, marks=() if case in SAMPLE else platforms)
        for name in COMPILERS
        for case in ((name, year, level) for year in (17, 20, 23) for level in ("-O0", "-O2"))
    ],
)
def test_no_warnings(compiler, standard, level, tmp_path):
    flags = [f"-std=c++{standard}", level, *STRICT, INCLUDE, *xsimd_flags(tmp_path)]
    run(COMPILERS[compiler], *flags, "-c", HERE / "everything.cpp", "-o", tmp_path / "out.o")


def test_freestanding_even_with_xsimd_switched_on(tmp_path):
    flags = ["-std=c++17", *FREESTANDING, *STRICT, INCLUDE, *xsimd_flags(tmp_path)]
    run(CXX, *flags, "-fsyntax-only", HERE / "everything.cpp")


@platforms
def test_each_header_compiles_alone(tmp_path):
    headers = [path for path in (ROOT / "include").rglob("*.hpp") if path.name != "neon.hpp"]
    headers += MODELS.rglob("*.hpp")
    flags = ["-std=c++17", "-fsyntax-only", INCLUDE, *ONNX_FLAGS, "-xc++", "-"]
    flags += ["-isystem", ENVIRONMENT / "include/eigen3"]
    in_parallel(lambda header: run(CXX, *flags, input=f'#include "{header}"'), headers)


def in_parallel(work, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def build_tests(folder, compiler, tests, flags, others):
    """Some sources under tests/ as one program, linked with `others`."""
    sources = [ROOT / "tests" / name for name in ["support/oracle.cpp", *tests]]
    flags = ["-O2", *STRICT, *flags, INCLUDE]
    flags += [] if compiler.startswith("aarch64") else xsimd_flags(folder)
    objects = {folder / f"{number}.o": source for number, source in enumerate(sources)}
    in_parallel(lambda made: run(compiler, *flags, "-c", objects[made], "-o", made), objects)
    program = folder / ("suites.exe" if compiler == MINGW else "suites")
    run(compiler, *flags, *objects, *others, "-o", program)
    return program


def build_suites(folder, compiler, *flags, tests=EVERY, linking=()):
    """The same on the system's header-only Catch2 2, which needs no library for the target."""
    need(compiler)
    (folder / "catch2").symlink_to("/usr/include/catch2")
    (folder / "main.cpp").write_text("#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
    run(compiler, *flags, "-isystem", folder, "-c", "main.cpp", cwd=folder)
    flags = [*flags, "-DFEWBITS_TEST_CATCH2_V2"]
    return build_tests(folder, compiler, tests, flags, [folder / "main.o", *linking])


def kernels_skipped(*command):
    report = run(*command)
    assert "All tests passed" in report
    return [name for name in ("portable", "avx2", "avx512") if f"skipped: {name}" in report]


def build_with_clang(folder, tests, *flags):
    (folder / "catch2").symlink_to(ENVIRONMENT / "include/catch2")
    catch2 = [f"-L{ENVIRONMENT / 'lib'}", "-lCatch2Main", "-lCatch2"]
    catch2 += [f"-Wl,-rpath,{ENVIRONMENT / 'lib'}"]
    flags = ["-std=c++17", "-Wno-c2y-extensions", *flags]
    return build_tests(folder, "clang++", tests, flags, catch2)


def test_quickly_with_clang(tmp_path):
    assert "portable" not in kernels_skipped(build_with_clang(tmp_path, QUICK))


def test_under_sanitizers(tmp_path):
    """The suites of a folder share most of their kernels, so each folder is one source."""
    tests = ["bulk/buffers_test.cpp", "gguf/file_test.cpp"]
    for folder in ("scaled", "linalg"):
        suites = [ROOT / "tests" / name for name in EVERY if name.startswith(folder)]
        tests.insert(0, tmp_path / f"{folder}.cpp")
        tests[0].write_text("".join(f'#include "{path}"\n' for path in suites))
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags += ["-fno-sanitize-address-use-after-scope", "-DFEWBITS_TEST_FEW_KINDS"]
    program = build_with_clang(tmp_path, tests, *flags)
    assert "portable" not in kernels_skipped(program, "~[slow]")  # The label `long` has those.


def test_clang_has_no_warning_about_the_rewriter():
    flags = ["-std=c++17", *STRICT, "-fsyntax-only", INCLUDE, *ONNX_FLAGS, "-xc++", "-"]
    bundles = [MODELS / f"bundles/{name}.cpp" for name in ("onnx", "onnx_run", "weights")]
    run("clang++", *flags, input="".join(f'#include "{path}"\n' for path in bundles))


def test_quickly_on_aarch64(tmp_path):
    need("qemu-aarch64")
    flags = ["-std=c++17", "-static", "-Wno-psabi", "-DFEWBITS_TEST_FEW_KINDS"]
    tests = ["linalg/products_test.cpp", "linalg/blocks_test.cpp", *QUICK]
    program = build_suites(tmp_path, "aarch64-linux-gnu-g++", *flags, tests=tests)
    # The second has no dot product. The longest tests are left to the label `platforms`.
    runs = [["max", program, "~[slow]"], ["cortex-a53", program, "[linalg]~[slow]"]]
    skipped = in_parallel(lambda words: kernels_skipped("qemu-aarch64", "-cpu", *words), runs)
    assert "portable" not in skipped[0]


@platforms
@pytest.mark.parametrize(("compiler", "standard"), [("GCC", 23), ("Clang", 20)])
def test_newer_standards(compiler, standard, tmp_path):
    for_catch2 = ["-Wno-c2y-extensions"] * (compiler == "Clang")
    program = build_suites(tmp_path, COMPILERS[compiler], f"-std=c++{standard}", *for_catch2)
    assert "portable" not in kernels_skipped(program)


@platforms
def test_older_x86(tmp_path):
    need("qemu-x86_64")
    program = build_suites(tmp_path, COMPILERS["system GCC"], "-std=c++17", "-static")
    runs = [[program], *(["qemu-x86_64", "-cpu", cpu, program] for cpu in ("Haswell", "Nehalem"))]
    assert in_parallel(lambda command: kernels_skipped(*command), runs)[1:] == [
        ["avx512"],
        ["avx2", "avx512"],
    ]


@platforms
@pytest.mark.parametrize(
    ("triple", "emulator", "has_portable"),
    [("aarch64", "aarch64", True), ("powerpc64le", "ppc64le", True), ("s390x", "s390x", False)],
)
def test_other_processors(triple, emulator, has_portable, tmp_path):
    need(f"qemu-{emulator}")
    program = build_suites(
        tmp_path, f"{triple}-linux-gnu-g++", "-std=c++17", "-static", "-Wno-psabi"
    )
    assert ("portable" not in kernels_skipped(f"qemu-{emulator}", program)) == has_portable


@platforms
def test_32_bit_arm_is_exact_with_neon_switched_on(tmp_path):
    need("qemu-arm")
    flags = ["-std=c++17", "-static", "-Wno-psabi", "-mfpu=neon"]
    program = build_suites(tmp_path, "arm-linux-gnueabihf-g++", *flags, tests=QUICK)
    assert "All tests passed" in run("qemu-arm", program)


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """The command that runs a Windows program."""
    need("wine")
    prefix = tmp_path_factory.mktemp("wine")
    # With no debugger to start, a crash ends the program.
    return "env", f"WINEPREFIX={prefix}", "WINEDEBUG=-all", "WINEDLLOVERRIDES=winedbg.exe=d", "wine"


@platforms
def test_windows(wine, tmp_path):
    program = build_suites(tmp_path, MINGW, "-std=c++17", "-static")
    assert "portable" not in kernels_skipped(*wine, program)


@platforms
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_windows_when_gcc_takes_the_stack_to_be_aligned(wine, level, tmp_path):
    """Debian's GCC is patched to emit no aligned moves. This puts them back, and more."""
    flags = ["-std=c++17", level, *STRICT, INCLUDE, "-S", "-o-"]
    assembly = run(MINGW, *flags, HERE / "misaligned_stack.cpp")
    aligned = {"ups": "aps", "upd": "apd", "dqu": "dqa", "dqu32": "dqa32", "dqu64": "dqa64"}
    pattern = f"(?<=\tvmov)({'|'.join(aligned)})(?=\t)"
    assembly, count = re.subn(pattern, lambda move: aligned[move[0]], assembly)
    assert count != 0
    (tmp_path / "main.s").write_text(assembly)
    run(MINGW, "-static", "main.s", "-o", "main.exe", cwd=tmp_path)
    assert set(run(*wine, tmp_path / "main.exe").split()) == {"448"}


@platforms
def test_webassembly(tmp_path):
    need("node")
    flags = ["-std=c++17", "-msimd128", "-fexceptions"]
    # Its standard library cannot read or write a double as text.hpp needs.
    tests = [name for name in EVERY if name != "types/text_test.cpp"]
    linking = ["-O1", "-sALLOW_MEMORY_GROWTH", "-sSINGLE_FILE", "-sEXIT_RUNTIME"]
    program = build_suites(tmp_path, "em++", *flags, tests=tests, linking=linking)
    assert "portable" not in kernels_skipped("node", program)


@platforms
def test_cuda(tmp_path):
    flags = ["-std=c++17", "-O2", "-Werror", "all-warnings", "-ccbin", COMPILERS["system GCC"]]
    run("nvcc", *flags, INCLUDE, HERE / "cuda.cu", "-o", tmp_path / "cuda")
    report = run(tmp_path / "cuda")
    assert "host: 0 differences" in report
    if "no GPU" in report:
        pytest.skip("compiled, and agrees with CUDA's host conversions; no GPU to run on")
    assert "device: 0 differences" in report
