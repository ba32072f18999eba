"""Writes the table of ONNX Runtime's kernels, from what its published wheels register."""

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx.defs
from idle_gpu import environment_with

ROOT = Path(__file__).resolve().parents[1]
OPERATORS = ROOT / "tools/models/onnx/base/operators.hpp"
TABLE = ROOT / "tools/models/onnx/base/kernel_table.hpp"
RELEASES = ["1.24.4", "1.26.0", "1.32.0"]
LETTERS = {"double": "d", "float": "f", "float16": "h", "bfloat16": "b"}
NO_END = 2**31 - 1

LIST_KERNELS = """
import json
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def
print(json.dumps([[k.provider, k.domain, k.op_name, *k.version_range, k.type_constraints]
                  for k in get_all_opkernel_def()]))
"""

HEADER = """\
// The kernels that ONNX Runtime registers. tools/kernel_table.py writes this file.
//
// A letter stands for a type that an operator has a kernel for: d float64, f float32, h float16,
// b bfloat16, and * for a kernel that names no float. A row holds up to its operator's next.
#pragma once

#include "operators.hpp"

#include <array>
#include <utility>

namespace fewbits::rewriter::detail::kernel_table {{

// clang-format off
inline constexpr std::array<std::pair<int, int>, {count}> releases{{{{{releases}}}}};

struct row {{
  op which;
  int opset;
  std::array<const char*, releases.size()> cpu, cuda;
}};

inline constexpr row rows[] = {{
{rows}
}};
// clang-format on

}} // namespace fewbits::rewriter::detail::kernel_table
"""


class Kernel(NamedTuple):
    """One registration: the versions of its operator, and the types of each type parameter."""

    first: int
    last: int
    types: dict[str, list[str]]

    def serves(self, version: int) -> bool:
        """A range with no end serves only its first version, since a later one may differ."""
        return version == self.first or self.first < version <= self.last < NO_END


Registry = dict[tuple[str, str, str], list[Kernel]]


def registry_of(release: str, cache: Path) -> Registry:
    """A release's kernels, by provider, domain and operator."""
    command = [sys.executable, "-c", LIST_KERNELS]
    listed = subprocess.check_output(command, env=environment_with(release, cache))
    registry: Registry = defaultdict(list)
    for provider, domain, name, *kernel in json.loads(listed):
        registry[provider.removesuffix("ExecutionProvider"), domain, name].append(Kernel(*kernel))
    return registry


def letters_for(kernels: list[Kernel]) -> str:
    """The types in which a node can have all its floats, bar any that are always wide."""
    by_parameter: dict[str, set[str]] = defaultdict(set)
    for kernel in kernels:
        for parameter, types in kernel.types.items():
            by_parameter[parameter] |= set(re.findall(r"tensor\((\w+)", " ".join(types)))
    free = [types for types in by_parameter.values() if "float16" in types]
    found = set.intersection(*free) if free else set().union(*by_parameter.values())
    letters = "".join(letter for name, letter in LETTERS.items() if name in found)
    return letters or ("*" if kernels else "")


def operators() -> Iterator[tuple[str, str, str]]:
    """The domain, the name and the enumerator of the operators that have rows, in their order."""
    lists = OPERATORS.read_text(encoding="utf-8").split("#define FEWBITS_")
    for domain, prefix, entries in [("", "", lists[1]), ("com.microsoft", "ms_", lists[2])]:
        for name in re.findall(r"X\((\w+),", entries):
            yield domain, name, prefix + name


def rows_for(domain: str, name: str, enumerator: str, registries: list[Registry]) -> Iterator[str]:
    """A row for the first opset that has a kernel, and for each at which something changes."""

    def column(provider: str, version: int) -> list[str]:
        by_release = (known[provider, domain, name] for known in registries)
        return [letters_for([k for k in kernels if k.serves(version)]) for kernels in by_release]

    no_kernels = [""] * len(registries)
    before = (no_kernels, no_kernels)
    for opset in range(1, 2 if domain else onnx.defs.onnx_opset_version() + 1):
        is_standard = not domain and onnx.defs.has(name, opset)
        version = onnx.defs.get_schema(name, opset).since_version if is_standard else 1
        columns = (column("CPU", version), column("CUDA", version))
        if columns != before:
            cpu, cuda = (", ".join(f'"{letters}"' for letters in cells) for cells in columns)
            yield f"    {{op::{enumerator}, {opset}, {{{cpu}}}, {{{cuda}}}}},"
            before = columns


def table(cache: Path) -> str:
    """The whole header."""
    registries = [registry_of(release, cache) for release in RELEASES]
    rows = [row for operator in operators() for row in rows_for(*operator, registries)]
    releases = ["{{{}, {}}}".format(*release.split(".")) for release in RELEASES]
    return HEADER.format(count=len(RELEASES), releases=", ".join(releases), rows="\n".join(rows))


def main() -> None:
    """Downloads each release once, about 300 MB."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=ROOT / "build/runtimes")
    TABLE.write_text(table(parser.parse_args().cache.resolve()), encoding="utf-8")


if __name__ == "__main__":
    main()
