"""Makes a relocatable install prefix, as an archive, whose command carries its libraries."""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Not lib/ itself, so that unpacking over /usr/local replaces no library of the system's.
PRIVATE_LIBRARIES = "lib/fewbits"


def run(*command: str | Path) -> str:
    """Runs a program that must succeed, and returns what it printed."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def needed_libraries(command: Path, environment: Path) -> set[Path]:
    """What the command links to or loads from the environment, by the names that it asks for."""
    runtime = environment / "lib/libonnxruntime.so"
    loaded = runtime.with_name(run("patchelf", "--print-soname", runtime))
    linked = map(Path, re.findall(r"=> (/.*) \(0x", run("ldd", command, loaded)))
    libraries = {path.parent.resolve() / path.name for path in [loaded, *linked]}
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


def main() -> None:
    """Installs into a scratch folder, adds the libraries, and packs it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a CMake build folder with the command built")
    parser.add_argument("environment", type=Path, help="the conda environment that built it")
    parser.add_argument("--into", type=Path, help="where to put the archive (the build folder)")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("Packages are made on Linux only. Elsewhere, use cmake --install.")
    environment = arguments.environment.resolve()
    built = arguments.build.resolve() / "bin/fewbits"
    name = f"fewbits-{run(built, '--version').split()[-1]}-linux-{platform.machine()}"

    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, name)
        run("cmake", "--install", arguments.build, "--prefix", prefix, "--strip")
        run("patchelf", "--set-rpath", f"$ORIGIN/../{PRIVATE_LIBRARIES}", prefix / "bin/fewbits")
        libraries = needed_libraries(built, environment)
        (prefix / PRIVATE_LIBRARIES).mkdir(parents=True)
        for library in libraries:  # Each already looks for the others beside itself.
            shutil.copy(library, prefix / PRIVATE_LIBRARIES)
        copy_licences(libraries, environment, prefix / "share/doc/fewbits/third-party")
        archive = (arguments.into or arguments.build) / f"{name}.tar.gz"
        run("tar", "--owner=0", "--group=0", "-czf", archive, "-C", scratch, name)
    print(archive)


if __name__ == "__main__":
    main()
