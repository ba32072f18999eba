"""Measures calibrated models beside those of other quantisers.

Usage: python bench/models/calibration.py [PART ...]
"""

import argparse
import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import fewbits
import numpy as np
from command_line import parse_with_names
from huggingface_hub import hf_hub_download, snapshot_download
from integers import MINILM, open_session, smol_feeds, subject
from measuring import Cost, measure, print_table
from tokenizers import Tokenizer

SMALL, LARGER = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
FEWBITS = "build/bin/fewbits"
JUDGED_PAGES = ["objects", "naming", "execmodel", "assignment"]
# The peers' data is of the kind that is judged, which is to their advantage.
DATA_PAGES = [
    "import",
    "function",
    "class",
    "try",
    "calls",
    "comparisons",
    "formatstrings",
    "debugger",
]
HEADERS = ["", "MB", "KL", "Top-1", "CPU s", "MiB"]
Row = list[str]


def tokens_of(repository: str, texts: Sequence[str]) -> list[Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return [np.array(tokenizer.encode(" ".join(text.split())).ids) for text in texts]


def judged_ids() -> Any:
    """4,096 tokens of English: from Python's manual, and the Apache licence."""
    licence = importlib.metadata.distribution("transformers").read_text("licenses/LICENSE") or ""
    *pages, legal = tokens_of(SMALL, [*(topics[page] for page in JUDGED_PAGES), licence])
    return np.concatenate([*(page[:512] for page in pages), legal[:2048]]).reshape(8, 512)


def data_ids(repository: str, length: int) -> Any:
    """8,192 tokens from other pages of that manual."""
    pages = tokens_of(repository, [topics[page] for page in DATA_PAGES])
    return np.concatenate(pages)[:8192].reshape(-1, length)


def folder_of(repository: str) -> str:
    return snapshot_download(repository, allow_patterns=["*.json", "*.txt", "model.safetensors"])


def measured(*command: str | Path) -> Cost:
    cost = measure(command)
    if cost.status != 0:
        sys.exit(f"failed: {command}")
    return cost


def megabytes_of(model: Path) -> float:
    return sum(file.stat().st_size for file in [*model.glob("*.safetensors")] or [model]) / 1e6


def delete(model: Path) -> None:
    shutil.rmtree(model) if model.is_dir() else model.unlink()


def row(title: str, source: str, result: Path, cost: Cost) -> Row:
    """It deletes the result."""
    found = fewbits.compare(source, result, judged_ids(), quiet=True)
    size = megabytes_of(result)
    delete(result)
    figures = f"{size:.1f} {found.kl:.3f} {found.top1:.1%} {cost.cpu_seconds:.0f}"
    return [title, *figures.split(), f"{cost.mebibytes:.0f}"]


def ours(repository: str, size: int, scratch: Path) -> Iterator[Row]:
    source = folder_of(repository)
    for name in ("int4", "nvfp4", "iq4_nl.gguf", "q4_k_m.gguf"):
        result = scratch / name
        plain = [f"--to={result.stem}"]
        best = [f"--max-size={size}"] if name == "q4_k_m.gguf" else plain
        for flags in (plain, [*best, "--calibrate"]):
            cost = measured(FEWBITS, "convert", source, result, *flags)
            yield row(f"`{' '.join(flags)}`", source, result, cost)


def run_llm_compressor(method: str, output: str) -> None:
    """In int4 with groups of 32, and otherwise with each method's defaults."""
    import torch
    from datasets import Dataset
    from llmcompressor import oneshot
    from llmcompressor.modifiers.autoround import AutoRoundModifier
    from llmcompressor.modifiers.gptq import GPTQModifier
    from llmcompressor.modifiers.quantization import QuantizationModifier
    from llmcompressor.modifiers.transform.awq import AWQModifier
    from transformers import AutoModelForCausalLM

    weights = {"num_bits": 4, "type": "int", "symmetric": True, "strategy": "group"}
    weights |= {"group_size": 32} | ({"observer": "imatrix_mse"} if method == "GPTQ" else {})
    layers = {
        "config_groups": {"all": {"targets": ["Linear"], "weights": weights}},
        "ignore": ["lm_head"],
    }
    recipes: dict[str, Callable[[], list[Any]]] = {
        "RTN": lambda: [QuantizationModifier(**layers)],
        "GPTQ": lambda: [GPTQModifier(**layers)],
        "AWQ": lambda: [AWQModifier(), QuantizationModifier(**layers)],
        "AutoRound": lambda: [AutoRoundModifier(**layers)],
    }
    torch.set_num_threads(1)  # Threads that spin would count as its time.
    torch.Tensor.pin_memory = lambda self: self  # AWQ calls it, and it needs a GPU.
    ids = data_ids(SMALL, 256)
    model = AutoModelForCausalLM.from_pretrained(folder_of(SMALL), dtype=torch.bfloat16)
    data = Dataset.from_dict({"input_ids": ids, "attention_mask": np.ones_like(ids)})
    oneshot(
        model,
        dataset=data,
        recipe=recipes[method](),
        num_calibration_samples=len(ids),
        max_seq_length=256,
        output_dir=output,
    )


def with_data(scratch: Path) -> Iterator[Row]:
    source, result = folder_of(SMALL), scratch / "out"
    np.save(data := scratch / "data.npy", data_ids(SMALL, 256))
    cost = measured(
        FEWBITS, "convert", source, result, "--to=int4", "--calibrate", "--inputs", data
    )
    yield row("fewbits, int4", source, result, cost)
    for method in ("GPTQ", "AWQ", "AutoRound"):
        cost = measured(sys.executable, __file__, "--peer", method, result)
        yield row(f"llm-compressor's {method}, int4", source, result, cost)


def in_onnx(folder: Path, scratch: Path) -> Iterator[Row]:
    def minilm(ids: Any) -> dict[str, Any]:
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}

    samples = {
        "minilm": [minilm(ids[None]) for ids in data_ids(MINILM, 128)],
        "smol": [smol_feeds(1, 256, 0) | {"input_ids": ids[None]} for ids in data_ids(SMALL, 256)],
    }
    for name, feeds in samples.items():
        model, result = subject(name, folder), scratch / "out.onnx"
        (scratch / name).mkdir()
        for number, arrays in enumerate(feeds):
            np.savez(scratch / name / f"{number}.npz", **arrays)
        expected = open_session(model.path).run(None, model.judged)[0]
        cells = [name, model.measure]
        for flags in ([], ["--calibrate", f"--inputs={scratch / name}"]):
            cost = measured(FEWBITS, "convert", model.path, result, "--to=int4", *flags)
            cells.append(model.judge(expected, open_session(result).run(None, model.judged)[0]))
        yield [*cells, f"{cost.cpu_seconds:.0f}", f"{cost.mebibytes:.0f}"]


def ten_times(scratch: Path) -> Iterator[Row]:
    """Random weights in the shape of Llama 3.2 1B, with two more layers. Mapped weights count as
    resident, so this watches the memory that is the process's own."""
    import torch
    import transformers

    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 18}
    sizes |= {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256}
    config = transformers.LlamaConfig(tie_word_embeddings=True, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(scratch / "large")
    count = model.num_parameters()
    del model
    command = [
        FEWBITS,
        "convert",
        scratch / "large",
        scratch / "out",
        "--to=int4",
        "--calibrate",
        "-q",
    ]
    start, own = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command))) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            own = max([own, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.05)
    if process.returncode != 0:
        sys.exit(f"failed: {command}")
    yield [f"{count / 1e9:.2f} billion", f"{time.perf_counter() - start:.0f}", f"{own / 1024:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure calibration.")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    arguments = parse_with_names(parser, ["360M", "peers", "onnx", "large"])
    if arguments.peer:
        return run_llm_compressor(*arguments.peer)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            scratch = Path(folder)
            headers, rows = {
                "360M": (HEADERS, ours(LARGER, 270_500_000, scratch)),
                "peers": (HEADERS, with_data(scratch)),
                "onnx": (
                    ["", "Measure", "Plain", "Calibrated", "CPU s", "MiB"],
                    in_onnx(arguments.folder, scratch),
                ),
                "large": (["Weights", "Seconds", "Own MiB"], ten_times(scratch)),
            }[name]
            print_table(name, headers, rows)


if __name__ == "__main__":
    main()
