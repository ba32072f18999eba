"""Measures each way of storing pretrained models, beside ONNX Runtime's own quantiser.

Usage: python bench/models/integers.py --fewbits PATH [MODEL ...]
"""

import argparse
import ctypes
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnxruntime as ort
from benchmark_models import Feeds
from command_line import parse_with_names
from huggingface_hub import hf_hub_download
from measuring import Cost, measure, print_table
from pretrained_models import REPOSITORIES, pretrained_path
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"
OURS = ["fp16", "fp8", "int8", "int4", "int8 --form dequantize", "int4 --form dequantize"]
OURS += ["int8 --activations dynamic"]
PEERS = {
    "8 bits": {"bits": 8, "block_size": 32, "accuracy_level": 4},
    "4 bits": {"bits": 4, "block_size": 32, "accuracy_level": 4},
    "4 bits, symmetric": {"bits": 4, "block_size": 32, "accuracy_level": 4, "is_symmetric": True},
    "defaults": {},
}
QUANTIZE = """
import json, logging, sys, time
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
logging.disable()
start = time.perf_counter()
quantizer = MatMulNBitsQuantizer(sys.argv[1], **json.loads(sys.argv[3]))
quantizer.process()
quantizer.model.save_model_to_file(sys.argv[2])
open(sys.argv[2] + ".seconds", "w").write(str(time.perf_counter() - start))
"""


def tokens(repository: str, rows: int, length: int) -> Any:
    """Pieces of English, from the manual that comes with Python."""
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_truncation()
    pages = ["objects", "naming", "execmodel", "assignment"][:rows]
    return np.array([tokenizer.encode(" ".join(topics[p].split())).ids[:length] for p in pages])


def smol_feeds(rows: int, new: int, past: int) -> Feeds:
    feeds = {
        "input_ids": tokens(REPOSITORIES["smol"], rows, new),
        "attention_mask": np.ones((rows, past + new), np.int64),
        "position_ids": np.tile(np.arange(past, past + new), (rows, 1)),
    }
    cache = np.zeros((rows, 3, past, 64), np.float32)
    slots = [f"past_key_values.{n}.{part}" for n in range(30) for part in ("key", "value")]
    return feeds | dict.fromkeys(slots, cache)


def minilm_feeds(rows: int, length: int) -> Feeds:
    ids = tokens(MINILM, rows, length)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def whisper_feeds() -> Feeds:
    """The spectrogram of a hum that rises, falls and pauses."""
    from transformers import WhisperFeatureExtractor

    seconds = np.arange(30 * 16000) / 16000
    phase = 2 * np.pi * (150 * seconds + 5 * np.sin(5 * seconds))
    sound = sum(np.sin(n * phase) / n for n in range(1, 20)) * np.sin(4 * seconds).clip(0)
    return dict(WhisperFeatureExtractor()(sound / 4, sampling_rate=16000, return_tensors="np"))


def divergence(expected: Any, found: Any) -> str:
    p, q = (x - x.max(-1, keepdims=True) for x in (expected, found))
    p, q = (x - np.log(np.exp(x).sum(-1, keepdims=True)) for x in (p, q))
    return f"{(np.exp(p) * (p - q)).sum(-1).mean():.4f}"


def cosine(expected: Any, found: Any) -> str:
    lengths = np.linalg.norm(expected, axis=-1) * np.linalg.norm(found, axis=-1)
    return f"{((expected * found).sum(-1) / lengths).mean():.4f}"


@dataclass(frozen=True)
class Subject:
    """A model, the inputs to time it on, and how to judge its first output."""

    path: Path
    timed: dict[str, Feeds]
    judged: Feeds
    measure: str
    judge: Callable[[Any, Any], str]


def subject(name: str, folder: Path) -> Subject:
    if name == "smol":
        timed = {"1 token": smol_feeds(1, 1, 64), "128 tokens": smol_feeds(1, 128, 0)}
        return Subject(
            pretrained_path(name, folder), timed, smol_feeds(4, 256, 0), "KL", divergence
        )
    if name == "minilm":
        path = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
        timed = {"8 tokens": minilm_feeds(1, 8), "4 x 128 tokens": minilm_feeds(4, 128)}
        return Subject(path, timed, minilm_feeds(4, 128), "Mean cosine", cosine)
    feeds = whisper_feeds()
    return Subject(pretrained_path(name, folder), {"30 s": feeds}, feeds, "Mean cosine", cosine)


def open_session(path: Path) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options)


def resident_mebibytes() -> float:
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def print_memory(model: Path, inputs: Path) -> None:
    """How far this process grows by loading a model and running it once."""
    feeds = dict(np.load(inputs))
    before = resident_mebibytes()
    session = open_session(model)
    session.run(None, feeds)
    print(resident_mebibytes() - before)


def convert(fewbits: Path, source: Path, scratch: Path) -> dict[str, tuple[Path, Cost]]:
    """Each conversion's file, and its best of three runs. The peer's imports are not counted."""
    made = {"float32": (source, Cost(0, 0, 0))}

    def ours(flags: str, path: Path) -> Cost:
        return measure([fewbits, "convert", source, path, "--to", *flags.split()])

    def theirs(name: str, path: Path) -> Cost:
        cost = measure([sys.executable, "-c", QUANTIZE, source, path, json.dumps(PEERS[name])])
        return Cost(float(Path(f"{path}.seconds").read_text()), cost.mebibytes, cost.status)

    makers = {f"`--to {flags}`": partial(ours, flags) for flags in OURS}
    makers |= {f"Quantiser, {name}": partial(theirs, name) for name in PEERS}
    for title, make in makers.items():
        path = scratch / f"{len(made)}.onnx"
        costs = []
        for _ in range(3):
            path.unlink(missing_ok=True)
            costs.append(make(path))
        made[title] = (path, min(costs))
    if failed := [name for name, (_, cost) in made.items() if cost.status != 0]:
        sys.exit(f"failed: {', '.join(failed)}")
    return made


def fastest_runs(sessions: dict[str, Any], feeds: Feeds) -> dict[str, float]:
    """The sessions take turns, so that all meet the same disturbances."""
    best = dict.fromkeys(sessions, float("inf"))
    end = time.perf_counter() + 20
    while time.perf_counter() < end:
        for name, session in sessions.items():
            start = time.process_time()
            session.run(None, feeds)
            best[name] = min(best[name], time.process_time() - start)
    return best


def rows(fewbits: Path, model: Subject, scratch: Path) -> Iterator[list[str]]:
    made = convert(fewbits, model.path, scratch)
    np.savez(inputs := scratch / "inputs.npz", **next(iter(model.timed.values())))
    sessions = {name: open_session(path) for name, (path, _) in made.items()}
    times = [fastest_runs(sessions, feeds) for feeds in model.timed.values()]
    expected = sessions["float32"].run(None, model.judged)[0].astype(np.float64)
    for name, (path, cost) in made.items():
        memory = subprocess.check_output([sys.executable, __file__, "--memory", path, inputs])
        yield [
            name,
            f"{path.stat().st_size / 1e6:.1f}",
            f"{float(memory):.0f}",
            *(f"{best['float32'] / best[name]:.2f}" for best in times),
            model.judge(expected, sessions.pop(name).run(None, model.judged)[0].astype(np.float64)),
            f"{cost.seconds:.2f} / {cost.mebibytes:.0f}" if cost.seconds else "",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure integer weights in ONNX Runtime.")
    parser.add_argument("--fewbits", type=Path, metavar="PATH", default=Path("build/bin/fewbits"))
    parser.add_argument("--memory", type=Path, nargs=2, help=argparse.SUPPRESS)
    arguments = parse_with_names(parser, ["smol", "minilm", "whisper"])
    if arguments.memory:
        return print_memory(*arguments.memory)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        model = subject(name, arguments.folder)
        speeds = [f"Speed, {title}" for title in model.timed]
        headers = ["", "File MB", "RAM MiB", *speeds, model.measure, "Converting, s / MiB"]
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            print_table(name, headers, rows(arguments.fewbits.resolve(), model, Path(scratch)))


if __name__ == "__main__":
    main()
