"""Measures `fewbits convert --compute` beside the Python converters, and checks each result.

Usage: python bench/models/compute.py --fewbits PATH [--folder DIR] [MODEL ...]
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from benchmark_models import model_path
from command_line import parse_with_names
from measuring import Cost, measure, print_table

sys.path.append(str(Path(__file__).parents[2] / "tests/onnx"))
true_rounding = import_module("true_rounding")
ort.set_default_logger_severity(4)

MODELS = ["resnet50", "convnext_small", "bert", "llama", "llama_hfcast"]
ROUNDS = 5
FLOAT16 = """
import sys, onnx
from {} import convert_float_to_float16
onnx.save(convert_float_to_float16(onnx.load(sys.argv[1]), keep_io_types=True), sys.argv[2])
"""
PYTHON_CONVERTERS = {
    "onnxconverter-common": FLOAT16.format("onnxconverter_common.float16"),
    "onnxruntime.transformers": FLOAT16.format("onnxruntime.transformers.float16"),
    "onnxslim": "import sys, onnxslim; onnxslim.slim(sys.argv[1], sys.argv[2], dtype='fp16')",
}


def sample_for(model: Path) -> dict[str, Any]:
    return dict(np.load(model.with_suffix(".npz")))


def loads(path: Path) -> bool:
    """Whether a model passes the full checker, and loads with default options."""
    try:
        onnx.checker.check_model(path, full_check=True)
        ort.InferenceSession(path)
    except Exception:
        return False
    return True


def speed(fewbits: Path, models: list[Path], output: Path) -> Iterator[list[str]]:
    for model in models:
        commands: dict[str, Sequence[str | Path]] = {
            "fewbits": [fewbits, "convert", model, output, "--to=fp16", "--compute"]
        }
        for name, script in PYTHON_CONVERTERS.items():
            commands[name] = [sys.executable, "-c", script, model, output]
        runs: dict[str, list[Cost]] = {name: [] for name in commands}
        is_valid = {}
        for _ in range(ROUNDS):  # they take turns, so that all meet the same disturbances
            for name, command in commands.items():
                output.unlink(missing_ok=True)
                runs[name].append(measure(command))
                if name not in is_valid:
                    is_valid[name] = loads(output)
        costs = {name: min(found) for name, found in runs.items()}
        cells = [
            f"{cost.seconds:.2f} / {cost.mebibytes:.0f}{'' if is_valid[name] else ', invalid'}"
            if cost.status == 0
            else "fails"
            for name, cost in costs.items()
        ]
        rivals = [costs[name].seconds for name in PYTHON_CONVERTERS if costs[name].status == 0]
        lead = f"{min(rivals) / costs['fewbits'].seconds:.1f}" if rivals else ""
        yield [model.stem, *cells, lead]


def accuracy(fewbits: Path, models: list[Path], output: Path) -> Iterator[list[str]]:
    for model in models:
        (expected,) = ort.InferenceSession(model).run(None, sample_for(model))
        row = [model.stem]
        for to in ("float16", "bfloat16"):
            if measure([fewbits, "convert", model, output, f"--to={to}", "--compute"]).status != 0:
                sys.exit(f"cannot convert {model} to {to}")
            (found,) = true_rounding.run_truly(output, sample_for(model))
            error = np.abs(found - expected).max() / np.abs(expected).max()
            row += [f"{error:.2%}", f"{true_rounding.narrow_share(output):.0%}"]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure conversion to 16-bit operators.")
    parser.add_argument("--fewbits", type=Path, required=True, metavar="PATH")
    arguments = parse_with_names(parser, MODELS)
    models = [model_path(name, arguments.folder) for name in arguments.names]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        job = (arguments.fewbits.resolve(), models, Path(scratch) / "model.onnx")
        print_table(
            "Converting to float16, seconds / peak MiB",
            ["Model", "fewbits", *PYTHON_CONVERTERS, "Lead over the fastest"],
            speed(*job),
        )
        print_table(
            "Largest error under 16-bit emulation, as a fraction of the largest output",
            ["Model", "float16", "Products in 16 bits", "bfloat16", "Products in 16 bits"],
            accuracy(*job),
        )


if __name__ == "__main__":
    main()
