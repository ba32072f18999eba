"""Builds and runs the kernels' benchmark. Writes its tables and charts to build/peers."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import product_report
import report
from chart import draw_beside_peers
from peer_sources import BUILD, llama_source, run
from product_report import Result, Results
from report import CACHED, PAIRS, Rates

HERE = Path(__file__).resolve().parent
ROUNDS = 7


def build(*targets: str, avx2: bool) -> None:
    """The peers are built for this CPU, or else for AVX2, which is ggml's default."""
    march = "haswell" if avx2 else "native"
    print(f"Building and measuring, with the peers at -march={march}", file=sys.stderr)
    ggml = [
        f"-DFEWBITS_BENCH_GGML={llama_source() / 'ggml'}",
        "-UGGML_*",
        f"-DGGML_NATIVE={not avx2}",
    ]
    flags = [f"-DFEWBITS_BENCH_PEER_FLAGS=-O3;-march={march}", f"-DFEWBITS_BENCH_AVX2={avx2}"]
    run("cmake", "--preset", "bench", *flags, *ggml)
    run("cmake", "--build", "--preset", "bench", *(f"--target={name}" for name in targets))


def has_avx512() -> bool:
    """By what Linux says of the CPU."""
    return "avx512dq" in Path("/proc/cpuinfo").read_text(encoding="utf-8")


def measure_products(*, avx2: bool) -> list[Results]:
    """The results for each shape."""
    module = BUILD / "bench/kernels/products/libfewbits_products.so"
    # In a virtual machine that hides the CPU's model, OpenBLAS passes over its AVX-512 kernels.
    variables = {"OPENBLAS_CORETYPE": "Haswell" if avx2 else "SkylakeX"} if has_avx512() else {}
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
    batch = product.replace(
        "matvec(w, x, y)", "fewbits::linalg::matmul<fewbits::linalg::products::int8>(w, x, y, *x)"
    )
    cases = {
        "`types.hpp`": "#include <fewbits/types.hpp>",
        "`immintrin.h`, for comparison": "#include <immintrin.h>",
        "`fewbits.hpp`": "#include <fewbits/fewbits.hpp>",
        "`fewbits.hpp` and one pair": f"#include <fewbits/fewbits.hpp>\n{pair}",
        "The same with xsimd": f"#define FEWBITS_USE_XSIMD\n#include <fewbits/fewbits.hpp>\n{pair}",
        "`fewbits.hpp` and one `matvec`": f"#include <fewbits/fewbits.hpp>\n{product}",
        "`fewbits.hpp` and one `matmul`": f"#include <fewbits/fewbits.hpp>\n{batch}",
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


def report_products() -> str:
    """For the best kernels, and then for AVX2 with no VNNI if those are AVX-512's."""
    parts = []
    for avx2 in [False, True] if has_avx512() else [False]:
        build("fewbits_products", avx2=avx2)
        shapes = measure_products(avx2=avx2)
        parts.append(product_report.tables("AVX2" if avx2 else "the best kernels", *shapes))
        if not avx2:
            product_report.draw_chart(shapes[1], BUILD / "products.svg")
    return "\n".join(parts)


def report_conversions() -> str:
    """Likewise."""
    build("fewbits_bench", avx2=False)
    rates, context = measure(avx2=False)
    avx2: Rates = {}
    if context["fewbits_isa"] == "avx512":
        build("fewbits_bench", avx2=True)
        avx2 = measure(avx2=True)[0]
    everything = json.dumps({"native": rates, "avx2": avx2})
    (BUILD / "kernels.json").write_text(everything, encoding="utf-8")
    draw_chart(rates, BUILD / "kernels.svg")
    heading = f"G elements/s. Kernels: {context['fewbits_isa']}. Compiler: {context['compiler']}.\n"
    return "\n".join([heading, report.tables(rates, avx2), compile_times()])


def main() -> None:
    """Takes about ten minutes, and more with AVX-512."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", action="store_true", help="leave out the conversions")
    text = ("" if parser.parse_args().products else report_conversions()) + report_products()
    (BUILD / "kernels.md").write_text(text, encoding="utf-8")
    print(f"{text}\nThese tables and the charts are in {BUILD}")


if __name__ == "__main__":
    main()
