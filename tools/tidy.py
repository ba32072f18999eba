"""Runs clang-tidy once on each C++ source file of the project, and so on each header."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# How to read the files that CMake does not build. The benchmark's peers need their own libraries,
# so they are read only after `tools/dev bench` has set those up.
PLAIN = ["--", "-std=c++17", f"-I{ROOT / 'include'}"]
PEER_HEADERS = ROOT / ".conda-peers/include"
BARE_METAL = [*PLAIN, "--target=arm-none-eabi", "-ffreestanding"]
CUDA = [*PLAIN, "-xcuda", "--cuda-host-only", "-Wno-unknown-cuda-version"]
# A header that one source includes may define a public function. The linker refuses a second.
WITH_BUNDLE = ["--checks=-misc-definitions-in-headers,-bugprone-suspicious-include"]
FOR_FOLDER = {
    **dict.fromkeys(["tools/models", "tests/onnx", "tests/safetensors"], WITH_BUNDLE),
    # nanobind passes a package's name as a macro, and its hyphen looks like a subtraction.
    "tools/python": ["--checks=-bugprone-macro-parentheses"],
}


def sources_in(unit: Path) -> set[Path]:
    """A file, and the sources that it includes, as a bundle or a unity file does."""
    names = re.findall('#include "(.*[.]cpp)"', unit.read_text(encoding="utf-8"))
    return {unit}.union(*(sources_in((unit.parent / name).resolve()) for name in names))


def compiled_in(build: Path) -> dict[Path, Path]:
    """Maps each source of a build to the compiled file that has it, and the most others too."""
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    units = {unit: sources_in(unit) for unit in (Path(entry["file"]) for entry in entries)}
    by_size = sorted(units, key=lambda unit: len(units[unit]))
    return {source: unit for unit in by_size for source in units[unit]}


def main() -> None:
    """Exits with 1 if any file has a finding."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured CMake build folder")
    build = parser.parse_args().build.resolve()
    units = compiled_in(build)

    jobs: dict[Path, list[str]] = {}
    for folder in ("tools", "tests", "bench", "examples"):
        for source in sorted((ROOT / folder).rglob("*.cpp")):
            # The bare-metal program includes a header that the command writes, so a test reads it.
            if source.match("bare_metal/main.cpp"):
                continue
            if source in units:
                extra = FOR_FOLDER.get("/".join(source.relative_to(ROOT).parts[:2]), [])
                jobs[units[source]] = [f"-p={build}", *extra]
            elif source.parent.name == "peers":
                if (build / "peers/compile_commands.json").exists():
                    jobs[source] = [f"-p={build / 'peers'}", f"--extra-arg=-isystem{PEER_HEADERS}"]
            else:
                jobs[source] = BARE_METAL if source.name == "board.cpp" else PLAIN

    if shutil.which("nvcc"):
        jobs |= dict.fromkeys((ROOT / "tests").rglob("*.cu"), CUDA)

    def passes(source: Path) -> bool:
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(source)]
        done = subprocess.run(command + jobs[source], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout, done.stderr, file=sys.stderr)
        return done.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(passes, jobs)).count(False)
    print(f"clang-tidy: {failures} of {len(jobs)} files have findings")
    sys.exit(failures != 0)


if __name__ == "__main__":
    main()
