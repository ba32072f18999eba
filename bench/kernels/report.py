"""Turns the rates of the benchmark's cases, named "from>to/who/count/spread", into tables."""

from collections.abc import Iterable

Rates = dict[str, float]

CACHED, UNCACHED = 64 << 10, 64 << 20
SIZES = [4 << 10, CACHED, UNCACHED]
SPREADS = ["1", "0.02"]
PAIRS = ["f32>e4m3fn", "f16>e4m3fn", "bf16>e4m3fn", "f32>e5m2", "e4m3fn>f32", "e5m2>f32"]
PAIRS += ["f32>f16", "f32>bf16", "f16>f32", "bf16>f32"]
PEERS = ["ATen", "c10", "Highway", "Eigen", "NumKong", "ml_dtypes", "ONNX Runtime"]
RECIPES = dict.fromkeys(["per-channel", "MXFP8"], "f32>e4m3fn")
RECIPES |= dict.fromkeys(["MXFP4", "NVFP4"], "f32>e2m1fn")
TYPES = ["f32", "f16", "bf16", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"]


def rate(rates: Rates, pair: str, who: str, count: int = CACHED, spread: str = "1") -> float:
    """In G elements/s; 0 if there is no such case."""
    return rates.get(f"{pair}/{who}/{count}/{spread}", 0) / 1e9


def best_peer(rates: Rates, pair: str, count: int = CACHED, spread: str = "1") -> tuple[float, str]:
    """The rate and the name."""
    return max((rate(rates, pair, who, count, spread), who) for who in PEERS)


def table(title: str, heads: list[str], rows: Iterable[list[str | float]]) -> str:
    """Markdown. The first cell of each row may name a pair."""

    def text(cell: str | float) -> str:
        if isinstance(cell, str):
            return cell.replace(">", " to ")
        return f"{cell:.{1 if cell >= 3 else 2}f}" if cell else ""

    lines = [heads, ["---"] * len(heads), *([text(cell) for cell in row] for row in rows)]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def versus(rates: Rates, pair: str, count: int = CACHED, spread: str = "1") -> list[str | float]:
    """Ours, the best peer's, and the ratio."""
    ours = rate(rates, pair, "fewbits", count, spread)
    theirs, who = best_peer(rates, pair, count, spread)
    return [ours, f"{theirs:.1f} {who}", f"**{ours / theirs:.2f}x**"]


def beside_peers(rates: Rates, avx2: Rates) -> list[str]:
    """The pairs that peers have too."""
    heads = ["fewbits", "Best peer", "Ratio"]

    def in_cache(pair: str) -> list[str | float]:
        ours, _, ratio = versus(rates, pair, spread="0.02")
        return [pair, *versus(rates, pair), rate(rates, pair, "move-only"), ours, ratio]

    def out_of_cache(pair: str) -> list[str | float]:
        ours, in_place, moved = (
            rate(rates, pair, who, UNCACHED) for who in ("fewbits", "fewbits in place", "move-only")
        )
        return [pair, *versus(rates, pair, UNCACHED), in_place, moved, f"{ours / moved:.0%}"]

    def short(pair: str) -> list[str | float]:
        call, share = (32 / rate(rates, pair, who) for who in ("fewbits rows of 32", "fewbits"))
        return [pair, *versus(rates, pair, SIZES[0]), f"{call:.1f} ns", f"{share:.1f} ns"]

    def slower_kernels(pair: str) -> list[str | float]:
        others = (
            rate(rates, pair, f"fewbits {isa}", 64 * CACHED) for isa in ("portable", "scalar")
        )
        return [
            pair,
            *versus(avx2 or rates, pair),
            *others,
            rate(rates, pair, "fewbits run-time form"),
        ]

    return [
        table(
            "64 Ki elements",
            ["", *heads, "Copy baseline", "On N(0, 0.02)", "Ratio"],
            map(in_cache, PAIRS),
        ),
        table(
            "64 Mi elements",
            ["", *heads, "In place", "Copy baseline", "Of the baseline"],
            map(out_of_cache, PAIRS),
        ),
        table(
            "4 Ki elements, and 32",
            ["", *heads, "A call for 32", "32 of a long call"],
            map(short, PAIRS),
        ),
        table(
            "Other kernels, 64 Ki",
            ["", "AVX2", "Best peer on AVX2", "Ratio", "Portable", "Scalar", "Run-time form"],
            map(slower_kernels, PAIRS),
        ),
        table(
            "Each peer, 64 Ki",
            ["", *PEERS],
            ([p, *(rate(rates, p, who) for who in PEERS)] for p in PAIRS),
        ),
    ]


def strided(rates: Rates) -> str:
    """Each layout's speed as a share of the contiguous conversion's."""
    layouts = ["padded rows", "transposed", "transposed, run-time form", "every other column"]
    rows: list[list[str | float]] = []
    for pair in ("f32>e4m3fn", "f32>bf16", "e4m3fn>f32"):
        for side in (384, 4096):
            contiguous, *others = (
                rate(rates, pair, f"fewbits {name}", side**2) for name in ["contiguous", *layouts]
            )
            rows.append([pair, str(side), *(f"{x / contiguous:.0%}" for x in others)])
    heads = ["", "Side", *(name.capitalize() for name in layouts)]
    return table("Strided matrices", heads, rows)


def subnormals(rates: Rates) -> str:
    """How many times as long quantisation takes when every float is subnormal."""
    slowdowns = []
    for name, pair in RECIPES.items():
        usual, slow = (rate(rates, pair, f"fewbits {name}", spread=x) for x in ("1", "1e-40"))
        slowdowns.append(f"{usual / slow:.0f}x")
    return table("Quantising subnormal floats", ["", *RECIPES], [["Time", *slowdowns]])


def recipes(rates: Rates) -> str:
    """Quantisation with its scan, beside PyTorch."""
    rows = []
    for name, pair in RECIPES.items():
        row: list[str | float] = [name]
        for count in (CACHED, UNCACHED // 4):
            ours, theirs = (
                rate(rates, pair, f"{who} {name}", count) for who in ("fewbits", "PyTorch")
            )
            row += [ours, theirs, f"**{ours / theirs:.1f}x**"]
        rows.append(row)
    heads = ["", "fewbits, 64 Ki", "PyTorch", "Ratio", "fewbits, 16 Mi", "PyTorch", "Ratio"]
    return table("Quantisation, scan included", heads, rows)


def one_at_a_time(rates: Rates) -> str:
    """A user's own loops, in nanoseconds for each value."""
    rows = []
    for kind in ("f16", "bf16", "e4m3fn"):
        steps = {"Widen": f"{kind}>f32", "Narrow": f"f32>{kind}", "Multiply": f"{kind}>{kind}"}
        for step, pair in steps.items():
            row: list[str | float] = [f"{step} {kind}"]
            for flags in ("plain", "tuned"):
                ours, theirs = (
                    rate(rates, pair, f"{x} {flags} loop") for x in ("fewbits", "Eigen")
                )
                row += [
                    1 / ours,
                    *([1 / theirs, f"**{theirs / ours:.2f}x**"] if theirs else ["", ""]),
                ]
            rows.append(row)
    heads = ["", "`-O2`", "Eigen", "Ratio", "`-O3 -march=native`", "Eigen", "Ratio"]
    return table("One value at a time, ns", heads, rows)


def ours_alone(rates: Rates) -> list[str]:
    """What no peer has."""

    def policies(old: str, new: str) -> str:
        found = [
            rate(rates, f"{old}>{new}", f"fewbits {p}") for p in ("none", "finite", "keep_inf")
        ]
        return " / ".join(f"{x:.1f}" for x in found if x)

    modes = ["upward", "stochastic"]
    pairs = [f"f32>{new}" for new in ("f16", "e4m3fn", "e8m0fnu", "e2m1fn")]
    return [
        table(
            "Every pair under none / finite / keep_inf, 64 Ki",
            ["From, to", *TYPES],
            ([old, *(policies(old, new) for new in TYPES)] for old in TYPES),
        ),
        table(
            "Other roundings and formats, 64 Ki",
            ["", *modes],
            ([p, *(rate(rates, p, f"fewbits {m}") for m in modes)] for p in pairs),
        ),
    ]


def tables(rates: Rates, avx2: Rates) -> str:
    """All of them."""
    parts = [strided, recipes, subnormals, one_at_a_time]
    return "\n".join(
        [*beside_peers(rates, avx2), *(part(rates) for part in parts), *ours_alone(rates)]
    )
