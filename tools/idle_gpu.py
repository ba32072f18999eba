"""Runs Python with a real onnxruntime-gpu on a machine that has no GPU.

NVIDIA's libraries are replaced by ones in which every call succeeds and does nothing. The runtime
then optimises a model, places its nodes and finds their kernels as it would on a GPU. It cannot
run the model. Needs Linux, a C compiler and binutils.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ALLOCATE = "(void** made, size_t size) { *made = aligned_alloc(256, (size | 255) + 1); return 0; }"
COPY = "(void* to, void* from, size_t size) { memmove(to, from, size); return 0; }"
# Words of cudaDeviceProp: the size of a warp, the threads in a block, and the compute capability,
# whose place differs between CUDA 12 and 13.
DESCRIBE = """(int* words) {
  memset(words, 0, 1000);
  words[77] = 32;
  words[80] = 1024;
  for (int at = 88; at < 92; ++at) words[at] = 9;
  return 0;
}"""
# The calls whose results the runtime looks at. Every other returns 0, for success.
DEFINITIONS = {
    "cudaMalloc": ALLOCATE,
    "cudaMallocHost": ALLOCATE,
    "cudaHostAlloc": ALLOCATE,
    "cudaMemcpy": COPY,
    "cudaMemcpyAsync": COPY,
    "cudaGetDeviceProperties": DESCRIBE,
    "cudaGetDeviceProperties_v2": DESCRIBE,
    "cudaGetDeviceCount": "(int* count) { *count = 1; return 0; }",
    "cudaGetDevice": "(int* number) { *number = 0; return 0; }",
    "cudnnGetVersion": "() { return 91000; }",
}


def functions_by_library(provider: Path) -> dict[str, set[str]]:
    """What a provider needs of NVIDIA's libraries."""
    needed: dict[str, set[str]] = defaultdict(set)
    headers = subprocess.check_output(["readelf", "-d", provider], text=True)
    for library in re.findall(r"NEEDED.*\[(lib(?:cu|nv).*)\]", headers):
        needed[library] = set()
    for symbol in subprocess.check_output(["nm", "-Duj", provider], text=True).split():
        name, _, library = symbol.partition("@")
        if library in needed:
            needed[library].add(name)
        elif not library and re.match("cu[A-Z]|create.*_INTERNAL|get[A-Z]", name):
            needed["libcuda.so.1" if name.startswith("cu") else "libnvinfer.so.10"].add(name)
    # Later releases open cuDNN themselves, and look its functions up by name.
    names = re.findall(rb"\0(cudnn[A-Z]\w+)(?=\0)", provider.read_bytes())
    needed["libcudnn.so.9"] |= {name.decode() for name in names}
    return needed


def build_libraries(package: Path, folder: Path) -> None:
    """Compiles a stand-in for each library that the package's providers need."""
    needed: dict[str, set[str]] = defaultdict(set)
    for name in ("cuda", "tensorrt"):
        provider = package / f"onnxruntime/capi/libonnxruntime_providers_{name}.so"
        for library, functions in functions_by_library(provider).items():
            needed[library] |= functions
    folder.mkdir(exist_ok=True)
    for library, functions in needed.items():
        lines = ["#include <stdlib.h>", "#include <string.h>"]
        lines += [f"long {name}{DEFINITIONS.get(name, '() { return 0; }')}" for name in functions]
        versions = folder / "versions"
        versions.write_text(f"{library} {{ global: *; }};")
        linking = f"-Wl,-soname,{library},--version-script,{versions}"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", linking, "-o", str(folder / library)]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)


def environment_with(version: str, cache: Path) -> dict[str, str]:
    """Variables under which Python imports this release, which is downloaded into `cache` once."""
    package = cache / f"onnxruntime-gpu-{version}"
    libraries = package / "idle"
    if not (libraries / "done").exists():
        install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", str(package)]
        if not package.exists():
            command = [sys.executable, "-m", "pip", *install, f"onnxruntime-gpu=={version}"]
            subprocess.run(command, check=True)
        build_libraries(package, libraries)
        (libraries / "done").touch()
    return os.environ | {"PYTHONPATH": str(package), "LD_LIBRARY_PATH": str(libraries)}
