"""Each layer uses only those that it builds on, and the library does not speak of the command."""

import re

import pytest
from toolbox import (
    CXX,
    ENVIRONMENT,
    INCLUDE,
    MODELS,
    MODELS_INCLUDE,
    PROTO_FLAGS,
    ROOT,
    STRICT,
    run,
)

# Each may use those before it.
FOLDERS = ["support", "files", "weights", "report", "safetensors", "gguf", "language", "onnx"]
REWRITER = ["base", "io", "graph", "sizes", "opset", "check", "edit", "storage", "compute"]
REWRITER += ["run", "tune"]


def sources_in(*folders):
    found = [path for folder in folders for path in sorted((MODELS / folder).rglob("*.[ch]pp"))]
    assert found
    return found


def included_by(path):
    """The files that a source names by their relative paths."""
    names = re.findall('#include "(.*?)"', path.read_text())
    return [(path.parent / name).resolve() for name in names]


def reaching_into(folders, paths):
    return [
        path
        for path in paths
        for included in included_by(path)
        if any(included.is_relative_to(MODELS.resolve() / folder) for folder in folders)
    ]


@pytest.mark.parametrize(
    ("library", "unneeded"),
    [("weights", "onnx|protobuf|nlohmann"), ("safetensors", "onnx|protobuf")],
)
def test_what_is_not_about_onnx_compiles_without_it(tmp_path, library, unneeded):
    (tmp_path / "nlohmann").symlink_to(ENVIRONMENT / "include/nlohmann")
    flags = ["-std=c++17", *STRICT, "-fsyntax-only", INCLUDE, MODELS_INCLUDE, "-isystem", tmp_path]
    # The system's compiler does not see the environment's libraries.
    run("/usr/bin/g++", *flags, "-MD", "-MF", tmp_path / "read", MODELS / f"bundles/{library}.cpp")
    assert not re.search(f"/({unneeded})/", (tmp_path / "read").read_text())


def test_the_thin_rewriter_needs_only_the_numbers_and_the_protobuf_classes(tmp_path):
    flags = ["-std=c++17", *STRICT, "-fsyntax-only", INCLUDE, *PROTO_FLAGS]
    run(CXX, *flags, "-MD", "-MF", tmp_path / "read", ROOT / "examples/narrow_model.cpp")
    headers = [ROOT / "include/fewbits/onnx_tensor.hpp", *ROOT.glob("include/*/onnx_tensor/*")]
    assert set(re.findall(r"#include <(.*\..*)>", read_all(headers))) == {"onnx/onnx_pb.h"}
    assert str(MODELS) not in (tmp_path / "read").read_text()


@pytest.mark.parametrize("folders", [FOLDERS, [f"onnx/{name}" for name in REWRITER]])
def test_a_folder_includes_none_that_builds_on_it(folders):
    for number, folder in enumerate(folders[:-1]):
        assert reaching_into(folders[number + 1 :], sources_in(folder)) == []


def test_the_containers_stand_side_by_side():
    assert reaching_into(["safetensors"], sources_in("onnx")) == []
    assert "<fewbits/safetensors" not in read_all(sources_in("onnx"))


def test_the_public_headers_include_no_private_one():
    for header in sources_in("include"):
        assert included_by(header) == [], header


def test_the_front_ends_use_only_what_is_public():
    sources = sources_in("../cli", "../python")
    assert reaching_into(["."], sources) == []
    assert [path for path in sources if re.search(r"(?<!CLI::)\bdetail\b", path.read_text())] == []


def test_each_source_is_in_one_bundle_and_recipes_are_apart():
    bundled = [source for bundle in sources_in("bundles") for source in included_by(bundle)]
    sources = [path.resolve() for path in sources_in(*FOLDERS) if path.suffix == ".cpp"]
    assert sorted([*bundled, MODELS.resolve() / "onnx/recipe.cpp"]) == sorted(sources)


def test_without_onnx_the_command_is_still_configured(tmp_path):
    absent = [
        f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("ONNX", "Protobuf", "nanobind")
    ]
    said = run("cmake", "-GNinja", "-S", ROOT, "-B", tmp_path, "-DFEWBITS_BUILD_TESTS=OFF", *absent)
    assert "for checkpoints only" in said
    commands = run("ninja", "-C", tmp_path, "-t", "commands", "fewbits_cli")
    assert "without_onnx.cpp" in commands
    assert not re.search("libonnx|protobuf|/onnx/", commands)


def test_no_message_of_the_library_names_a_flag_or_a_subcommand():
    flags = set(re.findall(r'"(?:-\w,)?(--[a-z-]+)', read_all(sources_in("../cli"))))
    assert {"--keep", "--quiet", "--atol"} <= flags
    words = " ".join(re.findall('"(.*)"', read_all(sources_in("."))))
    assert flags & set(re.findall(r"--[a-z-]+", words)) == set()
    assert "`fewbits " not in words


def read_all(paths):
    return "".join(path.read_text() for path in paths)
