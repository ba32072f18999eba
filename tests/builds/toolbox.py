"""Runs compilers and build tools as a user would."""

import os
import subprocess
import sys
from pathlib import Path

from programs import need

ROOT = Path(__file__).parents[2]
INCLUDE = f"-I{ROOT / 'include'}"
MODELS = ROOT / "tools/models"
MODELS_INCLUDE = f"-I{MODELS / 'include'}"
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wpedantic", "-Werror"]
FREESTANDING = ["-ffreestanding", "-fno-exceptions", "-fno-rtti"]
BUILD = Path(os.environ["FEWBITS_BUILD"])
COMMAND = BUILD / "bin/fewbits"
CXX = os.environ["CXX"]
ENVIRONMENT = Path(sys.prefix)
PROTO_FLAGS = ["-DONNX_ML", "-DONNX_NAMESPACE=onnx", "-isystem", ENVIRONMENT / "include"]
ONNX_FLAGS = [*PROTO_FLAGS, MODELS_INCLUDE]
ONNX_FLAGS += ["-isystem", ENVIRONMENT / "include/onnxruntime/core/session"]


def attempt(*command, **options):
    need(command[0])
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


def package(kind, folder):
    """Makes the archive or the wheel, and returns its path."""
    script = ROOT / "tools/package.py"
    return run("python", script, BUILD, ENVIRONMENT, "--into", folder, "--only", kind).strip()


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def cmake_project(folder, getting, target, program):
    """Writes a user's project, and returns the command that configures it."""
    lines = f"""cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        {getting}
        add_executable(user main.cpp)
        target_link_libraries(user PRIVATE fewbits::{target})"""
    write_files(folder, {"CMakeLists.txt": lines, "main.cpp": program})
    return "cmake", "-GNinja", "-S", folder, "-B", folder / "build"


def xsimd_flags(folder):
    """xsimd without the rest of its include folder, which is not for other compilers to see."""
    (folder / "xsimd").symlink_to(ENVIRONMENT / "include/xsimd")
    return ["-DFEWBITS_USE_XSIMD", "-isystem", folder]
