"""Each layer uses only those that it builds on, and the library does not speak of the command."""

import re

import pytest
from toolbox import ENVIRONMENT, INCLUDE, ROOT, STRICT, run

LIBRARY = ROOT / "include/fewbits"
FOLDERS = [
    "support",
    "files",
    "weights",
    "report",
    "safetensors",
    "onnx",
]  # each may use those before it
REWRITER = ["base", "io", "graph", "opset", "check", "edit", "storage", "compute", "run", "tune"]


def headers_in(*folders):
    return [path for folder in folders for path in sorted((LIBRARY / folder).rglob("*.hpp"))]


def test_what_is_not_about_onnx_compiles_without_it(tmp_path):
    (tmp_path / "nlohmann").symlink_to(ENVIRONMENT / "include/nlohmann")
    flags = ["-std=c++17", *STRICT, "-fsyntax-only", INCLUDE, "-isystem", tmp_path, "-xc++", "-"]
    source = "".join(f'#include "{path}"\n' for path in headers_in(*FOLDERS[:-1]))
    # The system's compiler does not see the environment's libraries.
    run("/usr/bin/g++", *flags, "-MD", "-MF", tmp_path / "read", input=source)
    assert not re.search("/(onnx|protobuf)/", (tmp_path / "read").read_text())


@pytest.mark.parametrize("folders", [FOLDERS, [f"onnx/{name}" for name in REWRITER]])
def test_a_folder_includes_none_that_builds_on_it(folders):
    for number, folder in enumerate(folders[:-1]):
        later = re.compile(f"<fewbits/({'|'.join(folders[number + 1 :])})[/.]")
        # definitions.hpp lists all that a front header needs, from any folder.
        headers = [path for path in headers_in(folder) if path.name != "definitions.hpp"]
        assert headers
        assert [path for path in headers if later.search(path.read_text())] == []


def test_the_containers_stand_side_by_side():
    assert "<fewbits/safetensors" not in read_all(headers_in("onnx"))


def test_no_message_of_the_library_names_a_flag_or_a_subcommand():
    flags = set(re.findall(r'"(?:-\w,)?(--[a-z-]+)', read_all((ROOT / "tools/cli").glob("*pp"))))
    assert {"--keep", "--quiet", "--atol"} <= flags
    words = " ".join(re.findall('"(.*)"', read_all(headers_in(*FOLDERS))))
    assert flags & set(re.findall(r"--[a-z-]+", words)) == set()
    assert "`fewbits " not in words


def read_all(paths):
    return "".join(path.read_text() for path in paths)
