"""Measures `fewbits tune` beside auto_convert_mixed_precision, and checks each result.

Usage: python bench/models/tune.py --fewbits PATH [--folder DIR] [--cap SECONDS] [MODEL ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime as ort
from benchmark_models import model_path
from command_line import parse_with_names
from compute import loads, sample_for, true_rounding
from measuring import print_table

RTOL = 0.01
ATOLS = {"convnext_small": 0.001, "llama": 0.002, "llama_hfcast": 0.002, "bert": 0.003}
ROUNDS = 3
# bfloat16 has three bits fewer than float16, so it is allowed eight times the error.
LOOSENESS = {"float16": 1, "bfloat16": 8}
PYTHON_TOOL = """
import sys, numpy, onnx
from onnxconverter_common.auto_mixed_precision import auto_convert_mixed_precision
model, sample, output, rtol, atol = sys.argv[1:]
result = auto_convert_mixed_precision(
    onnx.load(model), dict(numpy.load(sample)), rtol=float(rtol), atol=float(atol),
    keep_io_types=True)
onnx.save(result, output)
"""


def load_and_run(model: Path) -> float:
    """The seconds that it takes in a process that has started already."""
    sample = sample_for(model)
    start = time.perf_counter()
    ort.InferenceSession(model).run(None, sample)
    return time.perf_counter() - start


def share_of_tolerance(model: Path, tuned: Path, rtol: float, atol: float) -> float:
    """The most that any output uses of its tolerance, under true rounding."""
    (expected,) = ort.InferenceSession(model).run(None, sample_for(model))
    (found,) = true_rounding.run_truly(tuned, sample_for(model))
    return float((np.abs(found - expected) / (atol + rtol * np.abs(expected))).max())


def with_fewbits(fewbits: Path, models: list[Path], output: Path, to: str) -> Iterator[list[str]]:
    for model in models:
        rtol, atol = RTOL * LOOSENESS[to], ATOLS[model.stem] * LOOSENESS[to]
        options = [f"--to={to}", f"--rtol={rtol}", f"--atol={atol}", "--json"]
        command = [fewbits, "tune", model, output, "--inputs", model.with_suffix(".npz"), *options]
        seconds, baselines = [], []
        for _ in range(ROUNDS):
            output.unlink(missing_ok=True)
            baselines.append(load_and_run(model))
            start = time.perf_counter()
            report = json.loads(subprocess.check_output(list(map(str, command))))
            seconds.append(time.perf_counter() - start)
        if to == "float16" and not loads(output):
            sys.exit(f"the tuned {model.stem} does not load")
        narrow = len(report["converted_nodes"])
        yield [
            model.stem,
            f"{atol:g}",
            f"{min(seconds):.1f}",
            f"{min(seconds) / min(baselines):.0f}",
            str(report["attempts"]),
            f"{true_rounding.narrow_share(output):.0%}",
            f"{narrow} of {narrow + len(report['left_nodes'])}",
            f"{share_of_tolerance(model, output, rtol, atol):.0%}",
        ]


def with_python(models: list[Path], output: Path, cap: float) -> Iterator[list[str]]:
    for model in models:
        atol = ATOLS[model.stem]
        given = map(str, [model, model.with_suffix(".npz"), output, RTOL, atol])
        command = [sys.executable, "-c", PYTHON_TOOL, *given]
        start = time.perf_counter()
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=cap)
        except subprocess.TimeoutExpired:
            yield [model.stem, f"{cap:g}", "stopped, with no result"]
            continue
        seconds = f"{time.perf_counter() - start:.0f}"
        if done.returncode != 0:
            yield [model.stem, seconds, f"fails: {done.stderr.strip().splitlines()[-1][:200]}"]
        else:
            used = share_of_tolerance(model, output, RTOL, atol)
            yield [model.stem, seconds, f"uses {used:.0%} of the tolerance under true rounding"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure tuning to a tolerance.")
    parser.add_argument("--fewbits", type=Path, required=True, metavar="PATH")
    parser.add_argument("--cap", type=float, default=120, help="seconds for the Python tool")
    arguments = parse_with_names(parser, ATOLS)
    models = [model_path(name, arguments.folder) for name in arguments.names]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        output = Path(scratch) / "model.onnx"
        costs = ["Model", "atol", "Seconds", "Times one load and run", "Attempts"]
        for to, looseness in LOOSENESS.items():
            print_table(
                f"fewbits tune to {to}, at rtol {RTOL * looseness:g}",
                [*costs, "Heavy nodes narrow", "All nodes narrow", "Tolerance used"],
                with_fewbits(arguments.fewbits.resolve(), models, output, to),
            )
        print_table(
            "auto_convert_mixed_precision",
            ["Model", "Seconds", "Outcome"],
            with_python(models, output, arguments.cap),
        )


if __name__ == "__main__":
    main()
