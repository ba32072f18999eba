"""The size, quality and speed of SmolLM2-135M in each type, and the peers' quality for the size.

Usage: PYTHONPATH=bench/kernels:build/python python bench/models/choosing.py
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import calibration
import decoder
import fewbits
from calibration import DATA_PAGES, FEWBITS, SMALL, delete, folder_of, measured, megabytes_of
from measuring import print_table
from peer_sources import BUILD

LLAMA = Path(".conda-llama/bin")
BLOCKS = ["q8_0", "q5_k_m", "q4_k_m", "iq4_nl", "q4_0"]
TYPES = ["bf16", "int8", "fp8", "int4", "nvfp4", "mxfp4", *(f"{name}.gguf" for name in BLOCKS)]
CALIBRATED = ["int4", "nvfp4", "mxfp4", "q4_k_m.gguf", "iq4_nl.gguf", "q4_0.gguf"]
BUDGETS = ["92M", "105M"]


class Trials:
    """Judges each model as it is made, and keeps its point for the chart."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.source, self.ids = scratch, folder_of(SMALL), calibration.judged_ids()
        self.points: list[tuple[str, str, float, float]] = []

    def judge(self, who: str, model: Path) -> list[str]:
        """Its size, KL and top-1. It deletes the model."""
        found = fewbits.compare(self.source, model, self.ids, quiet=True)
        self.points.append((who, model.stem, size := megabytes_of(model), found.kl))
        delete(model)
        return [f"{size:.1f}", f"{found.kl:.3f}", f"{found.top1:.1%}"]

    def calibrated(self, model: Path, flag: str) -> list[str]:
        cost = measured(FEWBITS, "convert", self.source, model, flag, "--calibrate")
        who = "fewbits --calibrate" + " --max-size" * ("size" in flag)
        return [*self.judge(who, model), f"{cost.seconds:.0f} / {cost.mebibytes:.0f}"]

    def ours(self) -> Iterator[list[str]]:
        for name in TYPES:
            model = self.scratch / name
            measured(FEWBITS, "convert", self.source, model, to := f"--to={model.stem}")
            rounds = [decoder.ours(model, threads=1) for _ in range(decoder.ROUNDS)]
            speeds = [f"{max(column):.0f}" for column in zip(*rounds, strict=True)]
            plain = self.judge("fewbits", model)
            better = self.calibrated(model, to)[1:] if name in CALIBRATED else [""] * 3
            yield [name, *plain, *speeds, *better]

    def to_a_size(self) -> Iterator[list[str]]:
        for size in BUDGETS:
            yield [size, *self.calibrated(self.scratch / f"{size}.gguf", f"--max-size={size}")]

    def beside_llama_cpp(self) -> Iterator[list[str]]:
        wide, matrix, data = (self.scratch / name for name in ("f32.gguf", "m.gguf", "data.txt"))
        data.write_text(" ".join(" ".join(topics[page] for page in DATA_PAGES).split()))
        fewbits.convert(self.source, wide, to="f32")
        measured(LLAMA / "llama-imatrix", "-m", wide, "-f", data, "-o", matrix, "--chunks", "16")
        for to in BLOCKS[1:]:
            model, cells = self.scratch / f"{to}.gguf", []
            commands: dict[str, list[str | Path]] = {
                "llama-quantize": [LLAMA / "llama-quantize", wide, model, to],
                "llama-quantize --imatrix": [
                    *(LLAMA / "llama-quantize", "--imatrix", matrix, wide, model, to)
                ],
                "": [FEWBITS, "convert", wide, model, "--to", to, "--imatrix", matrix],
            }
            for who, command in commands.items():
                measured(*command)
                cells.append(self.judge(who, model)[1])
            yield [to, *cells]

    def beside_llm_compressor(self) -> Iterator[list[str]]:
        for method in ("RTN", "GPTQ"):
            model = self.scratch / method
            measured(sys.executable, calibration.__file__, "--peer", method, model)
            yield [method, *self.judge("llm-compressor, int4", model)]


def main() -> None:
    quality = ["MB", "KL", "Top-1"]
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        trials = Trials(Path(scratch))
        speeds = ["Prompt, tokens/s", "New tokens/s"]
        headers = ["", *quality, *speeds, "KL, calibrated", "Top-1", "s / MiB"]
        print_table("Each type", headers, trials.ours())
        print_table("To a size", ["", *quality, "s / MiB"], trials.to_a_size())
        headers = ["", "llama-quantize", "With an imatrix", "fewbits with it"]
        print_table("KL beside llama.cpp", headers, trials.beside_llama_cpp())
        print_table("llm-compressor in int4", ["", *quality], trials.beside_llm_compressor())
    (BUILD / "choosing.json").write_text(json.dumps(trials.points), encoding="utf-8")


if __name__ == "__main__":
    main()
