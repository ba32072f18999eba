"""Each way of getting fewbits, from a project outside the checkout."""

import os
import re
import shutil
import tarfile

import pytest
import toolbox
from programs import need
from toolbox import (
    COMMAND,
    CXX,
    ENVIRONMENT,
    ROOT,
    STRICT,
    attempt,
    run,
    write_files,
    xsimd_flags,
)

PROGRAM = """#include <fewbits/fewbits.hpp>
#include <cstdio>
int main() {
  using namespace fewbits;
  float values[100] = {500};
  auto* small = convert_in_place<float8_e4m3fn, saturation::finite>(values, 100);
  std::printf("%s %g %d", FEWBITS_VERSION, double(*small), use_isa(isa::portable));
}
"""
ONNX_PROGRAM = """#include <fewbits/onnx.hpp>
#include <cstdio>
int main() {
  if (fewbits::rewriter::check("absent.onnx").empty()) return 1;
  onnx::TensorProto tensor;
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_float_data(1);
  fewbits::rewriter::convert_tensor(tensor, fewbits::dtype::float8_e4m3fn);
  std::printf("%x", tensor.raw_data().at(0));
}
"""
NO_XSIMD = "-DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON"


@pytest.fixture(scope="module")
def version():
    return run(COMMAND, "--version").split()[-1]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    ignore = shutil.ignore_patterns(".*", "build", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=ignore, dirs_exist_ok=True)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, version):
    """The package, unpacked under another name."""
    need("patchelf")
    folder = tmp_path_factory.mktemp("package")
    archive = toolbox.package("archive", folder)
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    (top,) = (path for path in folder.iterdir() if path.is_dir())
    assert top.name.startswith(f"fewbits-{version}-") and archive.endswith(f"{top.name}.tar.gz")
    return top.rename(folder / "moved")


def cmake_project(folder, getting, target="fewbits", program=PROGRAM):
    return toolbox.cmake_project(folder, getting, target, program)


def build_and_run(folder):
    run("ninja", "-C", folder / "build")
    assert len(list(folder.glob("build/**/*.o"))) == 1
    return run(folder / "build/user")


def test_the_single_header_alone(tmp_path, version):
    header = (ROOT / "single_include/fewbits/fewbits.hpp").read_text()
    write_files(tmp_path, {"fewbits/fewbits.hpp": header, "main.cpp": PROGRAM})
    for portable, flags in enumerate([[], xsimd_flags(tmp_path)]):
        run(CXX, "-std=c++17", "-O2", *STRICT, "-I.", *flags, "main.cpp", cwd=tmp_path)
        assert run(tmp_path / "a.out") == f"{version} 448 {portable}"


@pytest.mark.parametrize(
    "headers",
    [
        ["single/text.hpp", "single/math.hpp"],
        ["single/fewbits.hpp", "all/math.hpp", "all/text.hpp"],
        ["all/math.hpp", "all/text.hpp", "single/fewbits.hpp"],
    ],
)
def test_the_single_header_with_math_and_text(tmp_path, headers):
    shutil.copytree(ROOT / "single_include/fewbits", tmp_path / "single")
    (tmp_path / "all").symlink_to(ROOT / "include/fewbits")
    source = "".join(f'#include "{header}"\n' for header in headers)
    source += """#include <cstdio>
        int main() {
          char text[16] = {};
          to_chars(text, text + 15, sqrt(fewbits::float16(2)));
          std::printf("%s %s", text, name_of(fewbits::dtype::float16));
        }"""
    run(CXX, "-std=c++17", *STRICT, "-xc++", "-", input=source, cwd=tmp_path)
    assert run(tmp_path / "a.out") == "1.414 float16"


def test_add_subdirectory(tmp_path, version, repository):
    run(*cmake_project(tmp_path, f"add_subdirectory({repository} fewbits)"))
    assert build_and_run(tmp_path) == f"{version} 448 1"
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "installed")
    assert not (tmp_path / "installed").exists()


def test_fetch_content_downloads_nothing_else(tmp_path, version, repository):
    getting = f"""include(FetchContent)
        FetchContent_Declare(fewbits GIT_REPOSITORY file://{repository} GIT_TAG main)
        FetchContent_MakeAvailable(fewbits)"""
    run(*cmake_project(tmp_path, getting), NO_XSIMD)
    assert build_and_run(tmp_path) == f"{version} 448 0"
    assert [path.name for path in tmp_path.glob("build/_deps/*-src")] == ["fewbits-src"]


@pytest.mark.parametrize(
    ("flags", "portable"), [([], 1), ([NO_XSIMD], 0), (["-DFEWBITS_USE_XSIMD=OFF"], 0)]
)
def test_find_package(tmp_path, version, prefix, flags, portable):
    getting = f"find_package(fewbits {version} REQUIRED)\nfind_package(fewbits REQUIRED)"
    run(*cmake_project(tmp_path, getting), f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    assert build_and_run(tmp_path) == f"{version} 448 {portable}"


def test_find_package_with_the_onnx_component(tmp_path, prefix):
    getting = "find_package(fewbits REQUIRED COMPONENTS onnx onnx_run)"
    configure = cmake_project(tmp_path, getting, "onnx", ONNX_PROGRAM)
    run(*configure, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("ninja", "-C", tmp_path / "build")
    assert run(tmp_path / "build/user") == "38"
    built = {path.name for path in tmp_path.glob("build/*.a")}
    assert built == {"libfewbits_weights.a", "libfewbits_onnx.a"}


def test_find_package_with_the_thin_rewriter(tmp_path, prefix):
    getting = "find_package(fewbits REQUIRED COMPONENTS onnx_tensor)"
    program = (ROOT / "examples/narrow_model.cpp").read_text()
    run(*cmake_project(tmp_path, getting, "onnx_tensor", program), f"-DCMAKE_PREFIX_PATH={prefix}")
    commands = run("ninja", "-C", tmp_path / "build", "-t", "commands")
    assert "libonnx_proto" in commands
    assert not re.search(r"libonnx\.|libfewbits", commands)


@pytest.mark.long
def test_checkpoints_from_the_installed_bundles(tmp_path, prefix):
    program = """#include <fewbits/safetensors.hpp>
        int main() { return fewbits::safetensors::check("absent.safetensors").size() != 1; }"""
    bundles = prefix / "share/fewbits/models/bundles"
    sources = bundles / "weights.cpp", bundles / "safetensors.cpp", "main.cpp"
    write_files(tmp_path, {"main.cpp": program})
    flags = "-std=c++17", "-pthread", f"-I{prefix / 'include'}", "-isystem", ENVIRONMENT / "include"
    run(CXX, *flags, *sources, cwd=tmp_path)
    run(tmp_path / "a.out", cwd=tmp_path)


@pytest.mark.long
def test_the_rewriter_is_built_once_by_its_user(tmp_path, prefix):
    getting = "find_package(fewbits REQUIRED COMPONENTS onnx)"
    configure = cmake_project(tmp_path, getting, "onnx", ONNX_PROGRAM)
    # Only onnx_run needs libzip.
    run(*configure, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_libzip=ON")
    run("ninja", "-C", tmp_path / "build")
    assert run(tmp_path / "build/user") == "38"
    (own,) = tmp_path.glob("build/**/main.cpp.o")
    assert "U fewbits::rewriter::check" in run("nm", "--demangle", own)
    (tmp_path / "main.cpp").touch()
    assert run("ninja", "-C", tmp_path / "build", "-n").count("Building") == 1


def test_a_missing_onnx_library_is_named(tmp_path, prefix):
    configure = cmake_project(tmp_path, "find_package(fewbits REQUIRED COMPONENTS onnx)")
    done = attempt(
        *configure, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_ONNX=ON"
    )
    assert done.returncode != 0
    assert "ONNX 1.22" in " ".join(done.stderr.split())


def test_pkg_config(tmp_path, version, prefix):
    write_files(
        tmp_path,
        {
            "main.cpp": PROGRAM,
            "Makefile": "a.out:\n\t$(CXX) $(shell pkg-config --cflags fewbits) main.cpp",
        },
    )
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "share/pkgconfig")}
    assert run("pkg-config", "--modversion", "fewbits", env=environment).strip() == version
    run("make", cwd=tmp_path, env=environment)
    assert run(tmp_path / "a.out") == f"{version} 448 0"


def test_a_meson_wrap(tmp_path, version, repository):
    wrap = f"[wrap-git]\nurl = file://{repository}\nrevision = main\n"
    project = f"""project('user', 'cpp', default_options: ['cpp_std=c++17'])
        executable('user', 'main.cpp', dependencies: dependency('fewbits', version: '{version}'))"""
    write_files(
        tmp_path, {"subprojects/fewbits.wrap": wrap, "meson.build": project, "main.cpp": PROGRAM}
    )
    run("meson", "setup", "build", cwd=tmp_path)
    assert build_and_run(tmp_path) == f"{version} 448 1"


@pytest.mark.platforms
def test_conan(tmp_path, version, repository):
    def conan(*words):
        done = attempt("conan", *words, env=os.environ | {"CONAN_HOME": str(tmp_path / "home")})
        assert done.returncode == 0, done.stderr[-6000:]
        return done.stdout + done.stderr

    conan("profile", "detect")
    create = "create", repository, "--no-remote", "-s", "compiler.cppstd=17"
    assert f"fewbits {version}: 448, portable kernels 0" in conan(*create)

    # The environment's xsimd stands in for the published package.
    recipe = f"""from conan import ConanFile
        \nclass Xsimd(ConanFile):
        name, version, package_type = "xsimd", "14.0.0", "header-library"
        def package_info(self): self.cpp_info.includedirs = ["{tmp_path}"]"""
    xsimd_flags(tmp_path)
    conan("create", write_files(tmp_path / "recipe", {"conanfile.py": recipe}), "--no-remote")
    assert "448, portable kernels 1" in conan(*create, "-o", "fewbits/*:xsimd=True")


@pytest.mark.long
def test_meson_builds_and_runs_the_number_tests(tmp_path):
    run("meson", "setup", tmp_path, ROOT, "-Dtests=enabled", "-Dxsimd=enabled")
    assert "Ok: 4" in " ".join(run("meson", "test", "-C", tmp_path).split())


def test_the_packaged_command_loads_nothing_from_the_checkout_or_its_environment(tmp_path, prefix):
    shutil.copy(ROOT / "examples/digits/digits.onnx", tmp_path)
    for words in (
        ["convert", "--to", "fp8"],
        ["tune", "--to", "fp16", "--rtol", "0.05", "--atol", "0.05"],
    ):
        command = prefix / "bin/fewbits", *words, "digits.onnx", "out.onnx"
        done = attempt(*command, cwd=tmp_path, env={"LD_DEBUG": "libs"})
        assert done.returncode == 0, done.stderr[-2000:]
        assert str(ENVIRONMENT) not in done.stderr and str(ROOT) not in done.stderr
        assert (tmp_path / "out.onnx").stat().st_size < 0.6 * (
            tmp_path / "digits.onnx"
        ).stat().st_size
    assert f"calling init: {prefix}/bin/../lib/fewbits/libonnxruntime" in done.stderr
    licensed = {path.parent.name for path in prefix.glob("share/doc/fewbits/third-party/*/LICENSE")}
    assert licensed >= {"libonnx", "libprotobuf", "onnxruntime-cpp", "libstdcxx", "cli11"}
