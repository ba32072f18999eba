"""The examples, and the README's, print what their comments say."""

import re
import shlex
import shutil

import pytest
from toolbox import COMMAND, CXX, INCLUDE, ROOT, STRICT, run

README = (ROOT / "README.md").read_text()


def check_program(source, folder):
    run(CXX, "-std=c++17", *STRICT, INCLUDE, "-xc++", "-", "-o", folder / "example", input=source)
    promised = re.findall(r"'\\n';? +// (.*)", source)
    assert promised
    assert run(folder / "example").splitlines() == promised


@pytest.mark.parametrize("name", ["types", "matvec", "in_place", "own_format"])
def test_example(name, tmp_path):
    check_program((ROOT / f"examples/{name}.cpp").read_text(), tmp_path)


def test_the_readme_snippet(tmp_path):
    check_program(re.search(r"```cpp\n(.*?)```", README, re.S)[1], tmp_path)


def test_the_readme_command(tmp_path):
    shutil.copytree(ROOT / "examples/digits", tmp_path / "examples/digits")
    words = shlex.split(re.search(r"^build/bin/fewbits (convert .*)", README, re.M)[1])
    run(COMMAND, *words, cwd=tmp_path)
    assert (tmp_path / words[2]).stat().st_size < 0.3 * (tmp_path / words[1]).stat().st_size
