"""Encodes GGUF's blocks with fewbits and with ggml, and converts files beside llama-quantize.

Usage: PYTHONPATH=bench/kernels:build/python python bench/models/blocks.py
"""

import ctypes
import os
import shutil
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fewbits
import gguf
import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download
from measuring import measure, print_table
from peer_sources import BUILD, TOOLS, build_llama, run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TYPES = "q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs q4_0 q4_1 q5_0 q5_1 q8_0 gguf_mxfp4 gguf_nvfp4"
FEWBITS = "build/bin/fewbits"


def encoders(folder: str) -> Iterator[list[str]]:
    """On one thread. The gguf package decodes what each wrote."""
    model = fewbits.open(folder)
    names = [f"model.layers.{layer}.mlp.down_proj.weight" for layer in (0, 10, 20, 29)]
    weights = np.concatenate([model[name].dequantize() for name in names])
    theirs = ctypes.CDLL(str(TOOLS / "libggml-base.so")).ggml_quantize_chunk
    theirs.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 4]
    for name in TYPES.split():
        kind = gguf.GGMLQuantizationType[name.removeprefix("gguf_").upper()]
        ours = partial(fewbits.quantize, weights, name, threads=1)
        made = ours().elements
        blocks = made, np.empty_like(made)
        peer = partial(
            theirs, kind, weights.ctypes.data, blocks[1].ctypes.data, 0, *weights.shape, 0
        )
        rates = [
            weights.size / min(timeit.repeat(f, number=1, repeat=5)) / 1e6 for f in (ours, peer)
        ]
        errors = [np.linalg.norm(gguf.dequantize(b, kind) - weights) for b in blocks]
        shares = (f"{error / np.linalg.norm(weights):.2%}" for error in errors)
        yield [name, *(f"{rate:.0f}" for rate in rates), f"{rates[0] / rates[1]:.1f}x", *shares]


def widened(source: str, folder: Path) -> Path:
    """Eight layers of SmolLM2-1.7B's shape, whose rows suit the K types, with random weights."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 8}
    config = transformers.AutoConfig.from_pretrained(source, num_attention_heads=32, **sizes)
    config.num_key_value_heads = 32
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
        folder
    )
    for path in Path(source).glob("tokenizer*"):
        shutil.copy(path, folder)
    return folder


def files(source: str, scratch: Path) -> Iterator[list[str]]:
    """Whole processes on every core, at the best of two."""
    wide, narrow = scratch / "wide.gguf", scratch / "narrow.gguf"
    commands: list[list[str | Path]] = [
        [FEWBITS, "convert", wide, narrow, "--to", "q4_k_m"],
        [TOOLS / "llama-quantize", wide, narrow, "Q4_K_M", str(os.cpu_count())],
    ]
    for folder in (source, widened(source, scratch / "widened")):
        run(FEWBITS, "convert", folder, wide, "--to", "bf16", "-q")
        row = [f"{wide.stat().st_size / 1e6:.0f} MB"]
        for command in commands:
            cost = min(measure(command) for _ in range(2))
            size = narrow.stat().st_size
            row.append(f"{cost.seconds:.2f} s, {cost.mebibytes:.0f} MiB, {size:,} bytes")
            narrow.unlink()
        wide.unlink()
        yield row


def main() -> None:
    build_llama()
    source = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    headers = ["", "fewbits", "ggml", "Ratio", "fewbits' error", "ggml's error"]
    print_table("Encoding, M values/s", headers, encoders(source))
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        print_table(
            "To Q4_K_M", ["From", "fewbits", "llama-quantize"], files(source, Path(scratch))
        )


if __name__ == "__main__":
    main()
