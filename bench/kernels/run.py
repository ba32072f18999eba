"""Builds and runs the kernels' benchmark. Writes its tables and its chart to build/peers."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import report
from matplotlib import pyplot
from report import CACHED, PAIRS, Rates

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build/peers"
ROUNDS = 7


def run(*command: str | Path) -> str:
    """Runs a program that must succeed, and returns what it printed."""
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(march: str, *, avx2: bool) -> tuple[Rates, dict[str, str]]:
    """Each case's best round. Rounds are shuffled, so a busy spell slows no case in all of its."""
    print(f"Building and measuring, with the peers at -march={march}", file=sys.stderr)
    run("cmake", "--preset", "bench", f"-DFEWBITS_BENCH_PEER_FLAGS=-O3;-march={march}")
    run("cmake", "--build", "--preset", "bench")
    flags = ["format=json", "min_time=0.02s", f"repetitions={ROUNDS}", "enable_random_interleaving"]
    flags += [f"filter=/(fewbits|ATen|c10|Highway|Eigen)/{CACHED}/1$"] * avx2
    program = BUILD / "bench/kernels/fewbits_bench"
    results = json.loads(run(program, *(f"--benchmark_{flag}" for flag in flags), *["avx2"] * avx2))
    rates: Rates = json.loads(run(sys.executable, HERE / "python_peers.py", *["--avx2"] * avx2))
    for case in results["benchmarks"]:
        if case["run_type"] == "iteration":
            rates[case["name"]] = max(rates.get(case["name"], 0), case["items_per_second"])
    return rates, results["context"]


def compile_times() -> str:
    """What a header adds to compiling an empty file at -O2, at best of five."""
    pair = "void f(float* a, fewbits::float8_e4m3fn* b) { fewbits::convert(a, b, size_t(a[0])); }"
    cases = {
        "`types.hpp`": "#include <fewbits/types.hpp>",
        "`immintrin.h`, for comparison": "#include <immintrin.h>",
        "`fewbits.hpp`": "#include <fewbits/fewbits.hpp>",
        "`fewbits.hpp` and one pair": f"#include <fewbits/fewbits.hpp>\n{pair}",
        "The same with xsimd": f"#define FEWBITS_USE_XSIMD\n#include <fewbits/fewbits.hpp>\n{pair}",
    }

    def seconds(text: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "main.cpp")
            source.write_text(text, encoding="utf-8")
            start = time.perf_counter()
            run(
                os.environ["CXX"],
                "-std=c++17",
                "-O2",
                "-Iinclude",
                "-c",
                source,
                "-o",
                f"{source}.o",
            )
            return time.perf_counter() - start

    empty, *others = (min(seconds(text) for _ in range(5)) for text in ["", *cases.values()])
    rows = zip(cases, (x - empty for x in others), strict=True)
    return report.table("Compile time", ["", "Seconds"], ([name, x] for name, x in rows))


def draw_chart(rates: Rates, path: Path) -> None:
    """fewbits and the best peer for each pair."""
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fewbits"})
    figure, axes = pyplot.subplots(figsize=(8, 5.5), layout="constrained")
    rows = range(len(PAIRS))
    ours = [report.rate(rates, pair, "fewbits") for pair in PAIRS]
    theirs, names = zip(*(report.best_peer(rates, pair) for pair in PAIRS), strict=True)
    bars = axes.barh([y - 0.2 for y in rows], ours, 0.4, color="#1767b3", label="fewbits")
    axes.bar_label(bars, [f"{a / b:.2f}x" for a, b in zip(ours, theirs, strict=True)], padding=3)
    bars = axes.barh([y + 0.2 for y in rows], theirs, 0.4, color="#b9bec6", label="best peer")
    axes.bar_label(bars, names, padding=3, color="#555")
    axes.set_yticks(rows, [pair.replace(">", " to ") for pair in PAIRS])
    axes.set_xlabel("G elements/s on one thread, 64 Ki elements")
    axes.margins(x=0.12, y=0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    """Takes about ten minutes."""
    rates, context = measure("native", avx2=False)
    avx2 = measure("haswell", avx2=True)[0] if context["fewbits_isa"] == "avx512" else {}
    (BUILD / "kernels.json").write_text(
        json.dumps({"native": rates, "avx2": avx2}), encoding="utf-8"
    )
    heading = f"G elements/s. Kernels: {context['fewbits_isa']}. Compiler: {context['compiler']}."
    text = f"{heading}\n\n{report.tables(rates, avx2)}\n{compile_times()}"
    (BUILD / "kernels.md").write_text(text, encoding="utf-8")
    draw_chart(rates, BUILD / "kernels.svg")
    print(f"{text}\nThese tables, the rates and a chart are in {BUILD}/kernels.*")


if __name__ == "__main__":
    main()
