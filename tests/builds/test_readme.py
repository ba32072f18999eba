"""The README's snippet and command do what it says."""

import re
import shlex
import shutil

from toolbox import COMMAND, CXX, INCLUDE, ROOT, STRICT, run

README = (ROOT / "README.md").read_text()


def test_the_snippet_prints_what_its_comments_say(tmp_path):
    source = re.search(r"```cpp\n(.*?)```", README, re.S)[1]
    run(CXX, "-std=c++17", *STRICT, INCLUDE, "-xc++", "-", "-o", tmp_path / "main", input=source)
    promised = re.findall(r"'\\n';? +// (.*)", source)
    assert promised
    assert run(tmp_path / "main").splitlines() == promised


def test_the_other_snippets_compile(tmp_path):
    shutil.copytree(ROOT / "examples/digits", tmp_path / "examples/digits")
    words = shlex.split(re.search(r"^build/bin/fewbits (export .*)", README, re.M)[1])
    run(COMMAND, *words, cwd=tmp_path)
    _, engine, firmware = re.findall(r"```cpp\n(.*?)```", README, re.S)
    for source in (engine, firmware):
        flags = ["-std=c++17", *STRICT, INCLUDE, f"-I{tmp_path}", "-fsyntax-only"]
        run(CXX, *flags, "-xc++", "-", input=source)


def test_the_manual_has_every_flag():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    commands = re.findall(r"^  ([a-z]+)  ", run(COMMAND, "--help"), re.M)
    assert len(commands) == 8
    helps = "".join(run(COMMAND, name, "--help") for name in commands)
    assert set(re.findall(r"--[\w-]+", helps)) - set(re.findall(r"--[\w-]+", manual)) == set()


def test_the_command_makes_a_smaller_model(tmp_path):
    shutil.copytree(ROOT / "examples/digits", tmp_path / "examples/digits")
    words = shlex.split(re.search(r"^build/bin/fewbits (convert .*)", README, re.M)[1])
    run(COMMAND, *words, cwd=tmp_path)
    assert (tmp_path / words[2]).stat().st_size < 0.3 * (tmp_path / words[1]).stat().st_size


def test_links_lead_to_files_and_headings():
    links = 0
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]:
        for path, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert heading in anchors, page.name
            links += 1
    assert links > 20
