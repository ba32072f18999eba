"""Times examples/decoder beside llama.cpp, which it builds for this CPU, on SmolLM2-135M.

Usage: PYTHONPATH=bench/kernels python bench/models/decoder.py
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download
from measuring import print_table
from peer_sources import BUILD, TOOLS, build_llama, llama_source, run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TYPES = {"bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0", "": "Q4_K_M"}  # "" is the same file.
PROMPT, NEW, ROUNDS = 512, 64, 3


def ours(model: Path, threads: int) -> tuple[float, float]:
    """Tokens a second: of a prompt, and of new tokens after a prompt of one."""

    def seconds(prompt: int, count: int, part: str) -> float:
        words = [str(n) for n in (threads, count, "-", *range(100, 100 + prompt))]
        return float(json.loads(run("build/examples/decoder", model, *words))[part])

    return PROMPT / seconds(PROMPT, 0, "prompt"), NEW / seconds(1, NEW, "seconds")


def theirs(file: Path, threads: int) -> tuple[float, float]:
    words = f"-t {threads} -p {PROMPT} -n {NEW} -r 1 -o json".split()
    prompt, new = json.loads(run(TOOLS / "llama-bench", "-m", file, *words))
    return prompt["avg_ts"], new["avg_ts"]


def rows(scratch: Path) -> Iterator[list[str]]:
    source = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    wide = scratch / "wide.gguf"
    run(sys.executable, llama_source() / "convert_hf_to_gguf.py", source, "--outfile", wide)
    for to, peer_type in TYPES.items():
        model = weights = file = scratch / f"{peer_type}.gguf"
        run(TOOLS / "llama-quantize", wide, file, peer_type)
        if to:
            model, weights = scratch / to, scratch / to / "model.safetensors"
            run("build/bin/fewbits", "convert", source, model, "--to", to, "-q")
        sizes = [path.stat().st_size / 1e6 for path in (weights, file)]
        for threads in sorted({1, os.cpu_count() or 1}):
            rounds = [(*ours(model, threads), *theirs(file, threads)) for _ in range(ROUNDS)]
            best = [max(column) for column in zip(*rounds, strict=True)]
            pairs = (f"{a:.0f} / {b:.0f}" for a, b in (sizes, best[::2], best[1::2]))
            yield [f"{to or peer_type} / {peer_type}", str(threads), *pairs]


def main() -> None:
    build_llama()
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        headers = ["", "Threads", "MB", "Prompt, tokens/s", "New tokens/s"]
        print_table("fewbits / llama.cpp", headers, rows(Path(scratch)))


if __name__ == "__main__":
    main()
