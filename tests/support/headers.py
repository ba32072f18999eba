"""Exports headers, and reads back what a program sees in them."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from command import report

CXX = os.environ.get("CXX", "c++")
INCLUDE = Path(__file__).parents[2] / "include"
PROGRAM = """#include <cstddef>
%s
float* room_for(std::size_t rows, std::size_t columns);
void show(const fewbits::matrix_view& w) {
  fewbits::decode(w, room_for(w.rows(), w.columns()), fewbits::dtype::float32);
}
template <class T, std::size_t N> void show(const T (&values)[N]) {
  float* target = room_for(0, N);
  for (const float value : values) *target++ = value;
}
void show_all() { %s }
"""
START = """#include <cstdio>
static float values[1 << 20];
static std::size_t used;
float* room_for(std::size_t rows, std::size_t columns) {
  float* const head = values + used;
  head[0] = float(rows), head[1] = float(columns);
  used += 2 + (rows ? rows : 1) * columns;
  return head + 2;
}
void show_all();
int main() { show_all(); std::fwrite(values, sizeof(float), used, stdout); }
"""


def run_freestanding(source, start):
    """The output of a program, whose `source` must compile cleanly and put nothing in RAM."""
    Path("main.cpp").write_text(source)
    Path("start.cpp").write_text(start)
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wconversion", "-Wpedantic", "-Werror"]
    # Freestanding leaves out the vector kernels, which take longest to compile.
    flags += ["-ffreestanding", "-fno-pic", f"-I{INCLUDE}"]
    subprocess.run([CXX, *flags, "-c", "main.cpp"], check=True)
    in_ram = re.findall(rb"\.(?:data|bss)\._Z\w+", Path("main.o").read_bytes())
    assert not in_ram, "it is not all in flash"
    subprocess.run([CXX, "-no-pie", "start.cpp", "main.o"], check=True)
    return subprocess.check_output("./a.out")


@dataclass
class Header:
    """Once it has been `read`, it gives the values of each symbol."""

    space: str
    result: dict
    values: dict = field(default_factory=dict)

    def __getitem__(self, symbol):
        return self.values[symbol]

    def views(self):
        """The kind of view that each matrix has."""
        found = re.findall(r"::(\w*matrix\w*)\S* (\w+)", Path(f"{self.space}.hpp").read_text())
        return {symbol: kind for kind, symbol in found if symbol != "view_"}


def export(model, *flags):
    space = f"h{len(list(Path().glob('*.hpp')))}"
    return Header(space, report("export", model, f"{space}.hpp", f"--namespace={space}", *flags))


def read(headers):
    """Compiles them all at once."""
    places = [(header, entry["symbol"]) for header in headers for entry in header.result["symbols"]]
    includes = "".join(f'#include "{header.space}.hpp"\n' for header in headers)
    calls = "".join(f"show({header.space}::{symbol});" for header, symbol in places)
    rest = np.frombuffer(run_freestanding(PROGRAM % (includes, calls), START), np.float32)
    for header, symbol in places:
        rows, columns = map(int, rest[:2])
        values, rest = np.split(rest[2:], [max(rows, 1) * columns])
        header.values[symbol] = values.reshape(rows, columns) if rows else values
