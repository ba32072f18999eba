"""Converts a model to each type, and shows what that saves and what it costs."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime

HERE = Path(__file__).parent
TYPES = [
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "int8",
    "int4",
]
Report = dict[str, Any]


def convert(fewbits: str, model: Path, output: Path, to: str, *flags: str) -> Report:
    """Runs `fewbits convert`. If that fails, it has said why, and the demo ends."""
    command = [fewbits, "convert", "--to", to, "--json", "--quiet", *flags, "--", model, output]
    done = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)
    report: Report = json.loads(done.stdout)
    return report


def size_text(size: int) -> str:
    """A number of bytes in kB or MB."""
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def print_row(name: str, *cells: str) -> None:
    """One line of a table."""
    print(f"{name:<17}" + "".join(f"{cell:>15}" for cell in cells))


def summary(report: Report) -> list[str]:
    """The size, the share of the original and the worst relative RMS error of a weight."""
    share = report["output_bytes"] / report["input_bytes"]
    worst = max((weight["relative_error"] for weight in report["converted"]), default=0)
    return [size_text(report["output_bytes"]), f"{share:.1%}", f"{worst:.3%}"]


def show_model(fewbits: str, model: Path, scratch: Path) -> None:
    """Size and weight error for any model. A dry run measures both without writing."""
    reports = {to: convert(fewbits, model, scratch / model.name, to, "--dry-run") for to in TYPES}
    print(f"{model}: {size_text(reports[TYPES[0]]['input_bytes'])}\n")
    print_row("type", "size", "of original", "weight error", "converted", "left alone")
    for to, report in reports.items():
        print_row(to, *summary(report), str(len(report["converted"])), str(len(report["left"])))


def show_digits(fewbits: str, scratch: Path) -> None:
    """Size and accuracy for the digit classifier, run in ONNX Runtime."""
    model = HERE / "digits.onnx"
    test_set = np.load(HERE / "test_set.npz")

    def classify(path: Path) -> npt.NDArray[np.float32]:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return np.asarray(session.run(None, {"pixels": test_set["pixels"].astype(np.float32)})[0])

    def accuracy(probabilities: npt.NDArray[np.float32]) -> str:
        return f"{np.mean(probabilities.argmax(1) == test_set['labels']):.2%}"

    original = classify(model)
    print(f"A digit classifier, tested on {len(original)} handwritten digits that it never saw\n")
    print_row("type", "size", "of original", "weight error", "accuracy", "output error")
    print_row("float32", size_text(model.stat().st_size), "100.0%", "-", accuracy(original), "-")
    for to in TYPES:
        report = convert(fewbits, model, scratch / f"{to}.onnx", to)
        probabilities = classify(scratch / f"{to}.onnx")
        moved = np.abs(probabilities - original).max()
        print_row(to, *summary(report), accuracy(probabilities), f"{moved:.4f}")
    print("\nOutput error is the largest change in any probability.", end="")


def main() -> None:
    """Shows the digit classifier, or the model that is named."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fewbits", default="fewbits", help="the fewbits command")
    parser.add_argument("model", nargs="?", type=Path, help="an ONNX model of your own")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.model is None:
            show_digits(arguments.fewbits, Path(scratch))
        else:
            show_model(arguments.fewbits, arguments.model, Path(scratch))
    print("\nWeight error is the relative RMS error of the worst tensor.")


if __name__ == "__main__":
    main()
