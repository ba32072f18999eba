"""Measures dynamic and tuned integer models, beside ONNX Runtime's dynamic quantiser.

Usage: python bench/models/activations.py --fewbits PATH [MODEL ...]
"""

import argparse
import json
import logging
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from benchmark_models import Feeds
from command_line import parse_with_names
from huggingface_hub import hf_hub_download
from integers import MINILM, fastest_runs, open_session
from measuring import print_table
from onnxruntime.quantization import quantize_dynamic
from pretrained_models import REPOSITORIES, pretrained_path
from tokenizers import Tokenizer

COMMON = ["convert --to int8", "convert --to int8 --activations dynamic"]
COMMANDS = {
    "minilm": [
        *COMMON,
        "tune --to int8 --min-cosine 0.95",
        "tune --to int8 --min-cosine 0.99",
        "convert --to int4",
        "tune --to int4 --min-cosine 0.96",
    ],
    "t5": [*COMMON, "tune --to int8 --min-cosine 0.99"],
}
PEERS = {"": {}, ", by channel in 7 bits": {"per_channel": True, "reduce_range": True}}


def samples(name: str, count: int) -> list[Feeds]:
    """Pieces of English from the manual that comes with Python, each with its special tokens."""
    repository, rows, length = (MINILM, 8, 40) if name == "minilm" else (REPOSITORIES[name], 1, 16)
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    pages = ["objects", "naming", "execmodel", "assignment", "exceptions"]
    words = " ".join(topics[page] for page in pages).split()
    pieces = [" ".join(words[25 * n :][:length]) for n in range(count * rows)]
    ids = np.array([tokenizer.encode(piece).ids for piece in pieces]).reshape(count, rows, length)
    more = {"token_type_ids": 0 * ids[0]} if name == "minilm" else {}
    return [{"input_ids": one, "attention_mask": np.ones_like(one), **more} for one in ids]


def share_in_4_bits(report: Any) -> str:
    sizes = [(np.prod(w["shape"]), w["scheme"]) for w in report["converted"] if "activations" in w]
    share = sum(size for size, to in sizes if to == "int4") / sum(size for size, _ in sizes)
    return f"{share:.0%}" if share else ""


def rows(fewbits: Path, name: str, source: Path, scratch: Path) -> Iterator[list[str]]:
    both = samples(name, 16)
    given, judged = both[:8], both[8:]
    (inputs := scratch / "samples").mkdir()
    for number, feeds in enumerate(given):
        np.savez(inputs / f"{number}.npz", **feeds)
    made = {"float32": (source, "", "")}
    for command in COMMANDS[name]:
        path, start = scratch / f"{len(made)}.onnx", time.perf_counter()
        verb, *flags = command.split()
        flags += ["--json", *(["--inputs", str(inputs)] if verb == "tune" else [])]
        report = json.loads(subprocess.check_output([fewbits, verb, source, path, *flags]))
        made[f"`{command}`"] = (path, share_in_4_bits(report), f"{time.perf_counter() - start:.1f}")
    for title, settings in PEERS.items():
        path, start = scratch / f"{len(made)}.onnx", time.perf_counter()
        quantize_dynamic(source, path, **settings)
        made[f"`quantize_dynamic`{title}"] = (path, "", f"{time.perf_counter() - start:.1f}")

    sessions = {title: open_session(path) for title, (path, _, _) in made.items()}
    best = fastest_runs(sessions, judged[0])
    outputs = {
        title: np.array([session.run(None, feeds)[0] for feeds in judged], np.float64)
        for title, session in sessions.items()
    }
    units = {title: y / np.linalg.norm(y, axis=-1, keepdims=True) for title, y in outputs.items()}
    for title, (path, share, seconds) in made.items():
        cosines = (units[title] * units["float32"]).sum(-1)
        size, speed = path.stat().st_size / 1e6, best["float32"] / best[title]
        figures = f"{size:.1f} {speed:.2f} {cosines.mean():.4f} {cosines.min():.3f}"
        yield [title, *figures.split(), share, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure dynamic and tuned integer models.")
    parser.add_argument("--fewbits", type=Path, metavar="PATH", default=Path("build/bin/fewbits"))
    arguments = parse_with_names(parser, list(COMMANDS))
    arguments.folder.mkdir(parents=True, exist_ok=True)
    logging.disable()
    headers = ["", "File MB", "Speed", "Mean cosine", "Lowest", "In 4 bits", "Seconds"]
    for name in arguments.names:
        if name == "minilm":
            source = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
        else:
            source = pretrained_path(name, arguments.folder)
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            print_table(
                name, headers, rows(arguments.fewbits.resolve(), name, source, Path(scratch))
            )


if __name__ == "__main__":
    main()
