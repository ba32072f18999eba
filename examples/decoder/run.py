"""Converts a model to each scheme, continues a prompt, and shows the speed, size and error."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Computers store numbers with a limited number of bits, so"
SCHEMES = ["float32", "float16", "bfloat16", "float8_e4m3fn", "mxfp8", "int8"]
SCHEMES += ["int4", "nvfp4", "mxfp4", "q8_0.gguf", "q4_k_m.gguf", "q4_0.gguf"]
Floats = npt.NDArray[np.float64]


def decode(
    decoder: Path, folder: Path, tokens: list[int], count: int, threads: int
) -> tuple[dict[str, Any], Floats]:
    """Runs the decoder. Returns what it printed, and the logits after each of the tokens."""
    with tempfile.NamedTemporaryFile() as file:
        command = [decoder, folder, threads, count, file.name, *tokens]
        done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
        if done.returncode != 0:
            sys.exit(done.returncode)
        logits = np.fromfile(file.name, np.float32).reshape(len(tokens), -1)
    return json.loads(done.stdout), logits.astype(np.float64)


def divergence(expected: Floats, logits: Floats) -> float:
    """The mean KL divergence of the next token's probabilities from those expected, in nats."""
    p, q = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (expected, logits))
    return float((np.exp(p) * (p - q)).sum(axis=1).mean())


def main() -> None:
    """Each scheme is scored on the text that float32 writes, and then writes its own."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on Hugging Face")
    parser.add_argument("--tokens", type=int, default=64, help="how many to add")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--decoder", type=Path, default=Path("build/examples/decoder"))
    parser.add_argument("--fewbits", type=Path, default=Path("build/bin/fewbits"))
    arguments = parser.parse_args()
    folder = Path(arguments.model)
    if not folder.is_dir():
        wanted = ["*config.json", "tokenizer.json", "model*.safetensors*"]
        folder = Path(snapshot_download(arguments.model, allow_patterns=wanted))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids

    text: list[int] = []
    print(f"{'weights':14} tokens/s    MB start, ms      KL  {arguments.prompt}...")
    for scheme in SCHEMES:
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, scheme)
            subprocess.run(
                [arguments.fewbits, "convert", folder, model, "--to", model.stem, "-q"], check=True
            )
            size = sum(file.stat().st_size for file in [*model.glob("*.safetensors")] or [model])
            result, _ = decode(
                arguments.decoder, model, prompt, arguments.tokens, arguments.threads
            )
            text = text or prompt + result["tokens"]
            _, logits = decode(arguments.decoder, model, text, 0, arguments.threads)
        if scheme == SCHEMES[0]:
            expected = logits
        print(
            f"{scheme:14} {arguments.tokens / result['seconds']:8.1f} {size / 1e6:5.0f}"
            f" {result['starting'] * 1e3:9.1f} {divergence(expected, logits):7.4f}"
            f"  {tokenizer.decode(result['tokens'])[:60]!r}",
            flush=True,
        )


if __name__ == "__main__":
    main()
