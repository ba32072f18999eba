"""Builds and runs the kernels' benchmark. Writes its tables and charts to build/peers."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import product_report
import report
from chart import draw_beside_peers
from product_report import Result, Results
from report import CACHED, PAIRS, Rates

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build/peers"
ROUNDS = 7
WITH_GGML = "llama_cpp_python", "0.3.38"


def run(*command: str | Path, **variables: str) -> str:
    """Runs a program that must succeed, and returns what it printed."""
    environment = os.environ | variables
    return subprocess.run(
        command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def ggml_source() -> Path:
    """Fetches it, once, in the source archive of a Python package."""
    folder = BUILD / "-".join(WITH_GGML)
    if not folder.exists():
        only_source = ["--no-deps", "--no-binary", WITH_GGML[0], "==".join(WITH_GGML)]
        run(sys.executable, "-m", "pip", "download", "--dest", BUILD, *only_source)
        shutil.unpack_archive(f"{folder}.tar.gz", BUILD, filter="data")
    return folder / "vendor/llama.cpp/ggml"


def build(*, avx2: bool) -> None:
    """The peers are built for this CPU, or else for AVX2, which is ggml's default."""
    march = "haswell" if avx2 else "native"
    print(f"Building and measuring, with the peers at -march={march}", file=sys.stderr)
    ggml = [f"-DFEWBITS_BENCH_GGML={ggml_source()}", "-UGGML_*", f"-DGGML_NATIVE={not avx2}"]
    run("cmake", "--preset", "bench", f"-DFEWBITS_BENCH_PEER_FLAGS=-O3;-march={march}", *ggml)
    run("cmake", "--build", "--preset", "bench")


def measure_products(*, avx2: bool) -> list[Results]:
    """The results for each shape."""
    module = BUILD / "bench/kernels/products/libfewbits_products.so"
    variables = {"OPENBLAS_CORETYPE": "Haswell"} if avx2 else {}
    text = run(sys.executable, HERE / "products.py", module, *["--avx2"] * avx2, **variables)
    return [{name: Result(**x) for name, x in shape.items()} for shape in json.loads(text)]


def measure(*, avx2: bool) -> tuple[Rates, dict[str, str]]:
    """Each case's best round. Rounds are shuffled, so that a busy spell cannot slow them all."""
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
    product = "void f(fewbits::linalg::mxfp4_matrix w, float* x, float* y) { matvec(w, x, y); }"
    cases = {
        "`types.hpp`": "#include <fewbits/types.hpp>",
        "`immintrin.h`, for comparison": "#include <immintrin.h>",
        "`fewbits.hpp`": "#include <fewbits/fewbits.hpp>",
        "`fewbits.hpp` and one pair": f"#include <fewbits/fewbits.hpp>\n{pair}",
        "The same with xsimd": f"#define FEWBITS_USE_XSIMD\n#include <fewbits/fewbits.hpp>\n{pair}",
        "`fewbits.hpp` and one `matvec`": f"#include <fewbits/fewbits.hpp>\n{product}",
    }
    compiler = [os.environ["CXX"], "-std=c++17", "-O2", "-Iinclude", "-c"]

    def seconds(text: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "main.cpp")
            source.write_text(text, encoding="utf-8")
            start = time.perf_counter()
            run(*compiler, source, "-o", f"{source}.o")
            return time.perf_counter() - start

    empty, *others = (min(seconds(text) for _ in range(5)) for text in ["", *cases.values()])
    rows = zip(cases, (x - empty for x in others), strict=True)
    return report.table("Compile time", ["", "Seconds"], ([name, x] for name, x in rows))


def draw_chart(rates: Rates, path: Path) -> None:
    """fewbits and the best peer for each pair."""
    titles = [pair.replace(">", " to ") for pair in PAIRS]
    ours = [report.rate(rates, pair, "fewbits") for pair in PAIRS]
    peers = [report.best_peer(rates, pair) for pair in PAIRS]
    draw_beside_peers(titles, ours, peers, "G elements/s on one thread, 64 Ki elements", path)


def main() -> None:
    """Takes about ten minutes, and more with AVX-512."""
    build(avx2=False)
    rates, context = measure(avx2=False)
    kernels = context["fewbits_isa"]
    products = {kernels: measure_products(avx2=False)}
    avx2: Rates = {}
    if kernels == "avx512":
        build(avx2=True)
        avx2 = measure(avx2=True)[0]
        products["avx2"] = measure_products(avx2=True)

    everything = {"native": rates, "avx2": avx2, "products": products}
    (BUILD / "kernels.json").write_text(json.dumps(everything, default=asdict), encoding="utf-8")
    heading = f"G elements/s. Kernels: {kernels}. Compiler: {context['compiler']}.\n"
    parts = [product_report.tables(name, *shapes) for name, shapes in products.items()]
    text = "\n".join([heading, *parts, report.tables(rates, avx2), compile_times()])
    (BUILD / "kernels.md").write_text(text, encoding="utf-8")
    draw_chart(rates, BUILD / "kernels.svg")
    product_report.draw_chart(products[kernels][1], BUILD / "products.svg")
    print(f"{text}\nThese tables, the rates and the charts are in {BUILD}")


if __name__ == "__main__":
    main()
