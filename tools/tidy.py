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
FOR_FOLDER = {
    # A header that one source includes may define a public function. The linker refuses a second.
    "tools/models": ["--checks=-misc-definitions-in-headers"],
    # Some tests are compiled together with a bundle of those sources.
    "tests/onnx": ["--checks=-misc-definitions-in-headers,-bugprone-suspicious-include"],
    "tests/safetensors": ["--checks=-misc-definitions-in-headers,-bugprone-suspicious-include"],
    # nanobind passes a package's name as a macro, and its hyphen looks like a subtraction.
    "tools/python": ["--checks=-bugprone-macro-parentheses"],
}


def compiled_in(build: Path) -> dict[Path, Path]:
    """Maps each source of a build to the file that is compiled for it: itself, or a unity file."""
    units: dict[Path, Path] = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        unit = Path(entry["file"])
        if unit.parent.name == "bundles":
            continue
        members = re.findall('#include "(.*[.]cpp)"', unit.read_text(encoding="utf-8"))
        units |= {Path(source): unit for source in members or [unit]}
    return units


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
            # A bundle only includes sources, each of which is read by itself.
            if source.parent.name == "bundles":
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
