"""The demo, as `tools/dev demo` runs it."""

import subprocess
import sys
from pathlib import Path

from command import FEWBITS
from support import TYPES

DIGITS = Path(__file__).parents[2] / "examples/digits"


def demo(*arguments):
    command = [sys.executable, DIGITS / "demo.py", "--fewbits", FEWBITS, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def percentages(output):
    rows = [line.split() for line in output.splitlines() if line.startswith(("fl", "bf", "int"))]
    return {row[0]: [float(cell[:-1]) for cell in row if cell.endswith("%")] for row in rows}


def test_the_classifier_shrinks_and_keeps_its_accuracy():
    table = percentages(demo().stdout)
    assert table["float32"][-1] > 97
    for to in [*TYPES, "int8", "int4"]:
        share, _, accuracy = table[to]
        assert share < {"float16": 52, "bfloat16": 52, "int8": 32, "int4": 20}.get(to, 28)
        assert accuracy > table["float32"][-1] - 1


def test_any_model_gets_sizes_and_weight_errors():
    table = percentages(demo(DIGITS / "digits.onnx").stdout)
    assert 0 < table["float16"][1] < table["bfloat16"][1] < table["float8_e4m3fn"][1]


def test_a_missing_model_is_reported_without_a_traceback():
    done = demo("nothing.onnx")
    assert done.returncode == 1
    assert "nothing.onnx" in done.stderr
    assert "Traceback" not in done.stderr
