"""Makes a relocatable install prefix, as an archive, and a wheel. Each carries its libraries."""

import argparse
import importlib.metadata
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Not lib/ itself, so that unpacking over /usr/local replaces no library of the system's.
PRIVATE_LIBRARIES = "lib/fewbits"


def run(*command: str | Path) -> str:
    """Runs a program that must succeed, and returns what it printed."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def linked_libraries(programs: list[Path], environment: Path) -> set[Path]:
    """What programs link to in the environment, by the names that they ask for."""
    linked = map(Path, re.findall(r"=> (/.*) \(0x", run("ldd", *programs)))
    libraries = {path.parent.resolve() / path.name for path in linked}
    return {path for path in libraries if path.is_relative_to(environment)}


def copy_licences(libraries: set[Path], environment: Path, folder: Path) -> None:
    """The licences of the packages that own these libraries, and of those compiled in."""
    files = {str(path.resolve().relative_to(environment)) for path in libraries}
    files |= {"include/CLI/CLI.hpp", "include/nlohmann/json.hpp", "include/xsimd/xsimd.hpp"}
    index = []
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_text(encoding="utf-8"))
        if files.isdisjoint(package["files"]):
            continue
        index.append(f"{package['name']} {package['version']}: {package['license']}\n")
        unpacked = Path(package["extracted_package_dir"])
        # Most packages keep their licences beside their files. GCC's libraries install theirs.
        texts = [path for path in unpacked.glob("info/licenses/**/*") if path.is_file()]
        texts += [environment / name for name in package["files"] if "share/licenses/" in name]
        if not texts:
            sys.exit(f"{unpacked} has no licence. Delete {environment} and try again.")
        (folder / package["name"]).mkdir(parents=True)
        whole = b"\n\n".join(path.read_bytes() for path in sorted(texts))
        (folder / package["name"] / "LICENSE").write_bytes(whole)
    (folder / "README").write_text("".join(index), encoding="utf-8")


def add_libraries(prefix: Path, libraries: set[Path]) -> None:
    """Gives the command in a prefix libraries of its own."""
    run("patchelf", "--set-rpath", f"$ORIGIN/../{PRIVATE_LIBRARIES}", prefix / "bin/fewbits")
    (prefix / PRIVATE_LIBRARIES).mkdir(parents=True)
    for library in libraries:  # Each already looks for the others beside itself.
        shutil.copy(library, prefix / PRIVATE_LIBRARIES)


def make_archive(build: Path, environment: Path, scratch: Path) -> Path:
    """The headers, the sources for models and the command, with ONNX Runtime."""
    command = build / "bin/fewbits"
    name = f"fewbits-{run(command, '--version').split()[-1]}-linux-{platform.machine()}"
    runtime = environment / "lib/libonnxruntime.so"
    runtime = runtime.with_name(run("patchelf", "--print-soname", runtime))
    libraries = {runtime, *linked_libraries([command, runtime], environment)}
    run("cmake", "--install", build, "--prefix", scratch / name, "--strip")
    add_libraries(scratch / name, libraries)
    copy_licences(libraries, environment, scratch / name / "share/doc/fewbits/third-party")
    run("tar", "--owner=0", "--group=0", "-czf", scratch / f"{name}.tar.gz", "-C", scratch, name)
    return scratch / f"{name}.tar.gz"


def make_wheel(build: Path, environment: Path, scratch: Path) -> Path:
    """The Python package as it has been built. It uses its user's ONNX Runtime."""
    package = scratch / "fewbits"
    shutil.copytree(build / "python/fewbits", package, ignore=shutil.ignore_patterns("__pycache__"))
    (module,) = package.glob("_core.*.so")
    run("strip", package / "bin/fewbits", module)
    run("patchelf", "--remove-rpath", module)
    libraries = linked_libraries([build / "bin/fewbits"], environment)
    add_libraries(package, libraries)
    copy_licences(libraries, environment, package / "third-party")
    nanobind = importlib.metadata.distribution("nanobind")
    (licence,) = (file for file in nanobind.files or () if file.name == "LICENSE")
    (package / "third-party/nanobind").mkdir()
    shutil.copy(licence.locate(), package / "third-party/nanobind")
    with (package / "third-party/README").open("a", encoding="utf-8") as index:
        print(f"nanobind {nanobind.version}: BSD-3-Clause", file=index)

    settings = ["wheel.cmake=false", "wheel.platlib=true", f"wheel.packages={package}"]
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    run(*pip, *(f"-C{setting}" for setting in settings), "--wheel-dir", scratch, ROOT)
    (wheel,) = scratch.glob("*.whl")
    return wheel


def main() -> None:
    """Makes each in a scratch folder, and prints where it has been put."""
    makers = {"archive": make_archive, "wheel": make_wheel}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a CMake build folder with the command built")
    parser.add_argument("environment", type=Path, help="the conda environment that built it")
    parser.add_argument("--into", type=Path, help="where to put them (the build folder)")
    parser.add_argument("--only", choices=makers, help="make just one")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("Packages are made on Linux only. Elsewhere, use cmake --install or pip.")
    build, environment = arguments.build.resolve(), arguments.environment.resolve()
    for kind in [arguments.only] if arguments.only else makers:
        with tempfile.TemporaryDirectory() as scratch:
            made = makers[kind](build, environment, Path(scratch))
            print(shutil.move(made, (arguments.into or arguments.build) / made.name))


if __name__ == "__main__":
    main()
