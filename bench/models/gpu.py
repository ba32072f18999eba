"""Runs converted models on a GPU. Needs onnxruntime-gpu, and torch to export the models.

Usage: python bench/models/gpu.py [--fewbits PATH] [MODEL ...]
"""

import argparse
import subprocess
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime as ort
from benchmark_models import Feeds, model_path
from command_line import parse_with_names
from measuring import print_table

MODES = ["fp32", "fp16 --compute", "bf16 --compute", "int8", "int4"]
BATCH = 64


def seconds_on_gpu(session: ort.InferenceSession, feeds: Feeds) -> float:
    """The best of 30 runs, with the inputs and outputs in the GPU's memory."""
    binding = session.io_binding()
    for name, values in feeds.items():
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(values, "cuda"))
    binding.bind_output("output", "cuda")
    return min(timeit.repeat(lambda: session.run_with_iobinding(binding), number=1, repeat=30))


def cells(fewbits: Path, original: Path, scratch: Path) -> Iterator[str]:
    """Speed against float32, which uses TF32 as by default, and the error against a CPU's run."""
    sample = dict(np.load(original.with_suffix(".npz")))
    batch = {name: values.repeat(BATCH, axis=0) for name, values in sample.items()}
    on_cpu = ort.InferenceSession(original, providers=["CPUExecutionProvider"])
    expected = on_cpu.run(None, sample)[0]
    times = []
    for mode in MODES:
        path = scratch / f"{original.stem}-{mode.split()[0]}.onnx"
        subprocess.run(
            [fewbits, "convert", original, path, "-q", "--to", *mode.split()], check=True
        )
        session = ort.InferenceSession(path, providers=["CUDAExecutionProvider"], enable_fallback=0)
        error = np.linalg.norm(session.run(None, sample)[0] - expected) / np.linalg.norm(expected)
        times.append(seconds_on_gpu(session, batch))
        yield f"{times[-1] * 1e3:.1f} ms, {times[0] / times[-1]:.2f}x, {error:.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure converted models on a GPU.")
    parser.add_argument("--fewbits", type=Path, metavar="PATH", default=Path("build/bin/fewbits"))
    arguments = parse_with_names(parser, ["resnet50", "convnext_small", "bert", "llama"])
    with tempfile.TemporaryDirectory() as scratch:
        rows = (
            [name, *cells(arguments.fewbits, model_path(name, arguments.folder), Path(scratch))]
            for name in arguments.names
        )
        print_table(f"A batch of {BATCH}: time, speed and RMS error", ["", *MODES], rows)


if __name__ == "__main__":
    main()
