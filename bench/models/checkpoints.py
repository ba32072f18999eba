"""Converts checkpoints with fewbits and with llm-compressor, and copies them with cp."""

import argparse
import json
import shutil
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
from huggingface_hub import snapshot_download
from measuring import Cost, measure, print_table
from safetensors import safe_open

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRESETS = {"fp8": "FP8_DYNAMIC", "nvfp4": "NVFP4A16", "mxfp4": "MXFP4A16"}


def run_peer(source: str, output: str, preset: str) -> None:
    """Converts in this process, and leaves the seconds that it took beside the output."""
    from llmcompressor import model_free_ptq

    start = time.perf_counter()
    model_free_ptq(source, output, preset, ignore=["lm_head", "re:.*embed_tokens"], device="cpu")
    Path(f"{output}.seconds").write_text(str(time.perf_counter() - start))


def best(command: list[str | Path], output: Path, runs: int) -> Cost:
    """The fastest of some runs, each of which makes the output anew."""
    costs = []
    for _ in range(runs):
        shutil.rmtree(output, ignore_errors=True)
        costs.append(measure(command))
    if any(cost.status != 0 for cost in costs):
        sys.exit(f"failed: {command}")
    return min(costs)


def error(source: Path, restored: Path) -> str:
    """The relative RMS error over all the projections."""
    lost = total = 0.0
    with (
        safe_open(source / "model.safetensors", "pt") as before,
        safe_open(restored / "model.safetensors", "pt") as after,
    ):
        for name in filter(lambda name: "_proj" in name, before.keys()):
            values = before.get_tensor(name).float()
            lost += float((after.get_tensor(name) - values).square().sum())
            total += float(values.square().sum())
    return f"{(lost / total) ** 0.5:.3%}"


def generate(folder: Path, count: int, rows: int, columns: int) -> Path:
    """A checkpoint of one file, with so many matrices of normal values."""
    data = (np.random.default_rng(0).standard_normal((rows, columns)) / 50).astype(
        ml_dtypes.bfloat16
    )
    entries = {
        f"model.layers.{n // 2}.mlp.{('gate', 'up')[n % 2]}_proj.weight": {
            "dtype": "BF16",
            "shape": data.shape,
            "data_offsets": [n * data.nbytes, (n + 1) * data.nbytes],
        }
        for n in range(count)
    }
    header = json.dumps(entries).encode()
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "llama"}')
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.writelines([data.tobytes()] * count)
    return folder


def beside_cp(
    fewbits: Path, source: Path, scratch: Path, types: list[str], runs: int
) -> Iterator[list[str]]:
    """Rows for converting to each type and for undoing that, against a copy of the wide model."""
    narrow, wide = scratch / "narrow", scratch / "wide"
    for name in types:
        copy = best(["cp", "-rL", "--reflink=never", source, wide], wide, runs).seconds
        there = best([fewbits, "convert", source, narrow, "--to", name], narrow, runs)
        back = best([fewbits, "convert", narrow, wide, "--to", "bf16"], wide, runs)
        costs = [
            f"{c.seconds:.2f} s, {c.seconds / copy:.1f}x, {c.mebibytes:.0f} MiB"
            for c in (there, back)
        ]
        yield [name, f"{copy:.2f} s", *costs]


def beside_peer(fewbits: Path, source: Path, scratch: Path) -> Iterator[list[str]]:
    """Rows for each type that llm-compressor can give this model."""
    narrow, wide = scratch / "narrow", scratch / "wide"

    def restored_error() -> str:
        best([fewbits, "convert", narrow, wide, "--to", "fp32"], wide, 1)
        return error(source, wide)

    for name, preset in PRESETS.items():
        ours = best([fewbits, "convert", source, narrow, "--to", name], narrow, 3)
        our_error = restored_error()
        peer = best([sys.executable, __file__, "--peer", source, narrow, preset], narrow, 1)
        seconds = float(Path(f"{narrow}.seconds").read_text())
        theirs = f"{seconds:.1f} s, {peer.mebibytes:.0f} MiB"
        yield [name, theirs, f"{seconds / ours.seconds:.0f}x", our_error, restored_error()]


def main() -> None:
    """Prints a table for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fewbits", type=Path, default=Path("build/bin/fewbits"))
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return run_peer(*arguments.peer)
    fewbits = arguments.fewbits
    small = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    headers = ["To", "cp", "Converting", "Undoing"]
    with tempfile.TemporaryDirectory(dir=fewbits.parent) as name:
        scratch = Path(name)
        print_table(
            MODEL, headers, beside_cp(fewbits, small, scratch, [*PRESETS, "int8", "int4"], 5)
        )
        for title, sizes in {
            "2.7 GB": (80, 4096, 4096),
            "100,000 tensors": (100_000, 32, 64),
        }.items():
            source = generate(scratch / "source", *sizes)
            print_table(title, headers, beside_cp(fewbits, source, scratch, ["fp8", "nvfp4"], 2))
            shutil.rmtree(source)
        headers = ["To", "llm-compressor", "fewbits' speed", "fewbits' error", "Its error"]
        print_table(MODEL, headers, beside_peer(fewbits, small, scratch))


if __name__ == "__main__":
    main()
