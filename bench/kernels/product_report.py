"""Turns the results of products.py into tables and a chart."""

from dataclasses import dataclass
from pathlib import Path

from chart import draw_beside_peers
from report import table

Shape = tuple[int, int, int]  # Rows, columns and batch.
SMALL, LARGE, BATCHED = (1536, 576, 1), (16384, 4096, 1), (4096, 4096, 256)
SWEPT = [(4096, 4096, batch) for batch in (1, 2, 3, 4, 5, 8, 9, 16, 20, 21, 32, 64)]
SCHEMES = ["float32", "float16", "bfloat16", "float8", "MXFP8", "int8", "int4", "MXFP4", "NVFP4"]
BLOCKS = ["q8_0", "q4_0", "q5_0", "iq4_nl", "q4_k", "q5_k", "q6_k"]
READERS = ["one stream", "four streams"]
PEERS = ["OpenBLAS", "ggml", "ggml repacked", "NumKong"]
ROUNDING_X = ["int8", "int4", "MXFP4", "NVFP4"]  # ggml rounds x for these, as products::int8 does.
OURS = [(scheme, "exact") for scheme in SCHEMES] + [(scheme, "int8") for scheme in ROUNDING_X]


@dataclass
class Result:
    """The rate is in G weights/s, times the batch. The error is relative to float32's product."""

    rate: float
    bytes_per_weight: float
    error: float


Results = dict[str, Result]


def title_of(scheme: str, who: str) -> str:
    """One of our products, as a row's heading."""
    return scheme if who == "exact" else f"{scheme}, int8 activations"


def best_peer(results: Results, scheme: str, who: str) -> tuple[float, str]:
    """The rate and name of the fastest that treats x as `who` does; 0 if there is none."""
    if (who == "int8") != (scheme in ROUNDING_X + BLOCKS):
        return 0, ""
    names = [peer for peer in PEERS if f"{scheme}/{peer}" in results]
    return max(((results[f"{scheme}/{peer}"].rate, peer) for peer in names), default=(0, ""))


def versus(results: Results, scheme: str, who: str) -> list[str | float]:
    """Ours, the best peer's, and the ratio."""
    ours = results[f"{scheme}/{who}"].rate
    theirs, peer = best_peer(results, scheme, who)
    return [ours, *([f"{theirs:.1f} {peer}", f"**{ours / theirs:.2f}x**"] if theirs else ["", ""])]


def batch_table(kernels: str, results: Results) -> str:
    """Exact products face float32 in OpenBLAS, and the others ggml's Q8_0 or its best Q4_0."""
    peak = results["float32/peak"].rate if "float32/peak" in results else float("nan")
    rows: list[list[str | float]] = []
    for scheme, who in OURS:
        ours = results[f"{scheme}/{who}"].rate
        rival = "int8" if scheme == "int8" else "int4"
        theirs, peer = results["float32/OpenBLAS"].rate, "OpenBLAS"
        rest = [f"{ours / peak:.0%}", ""]
        if who == "int8":
            theirs, peer = best_peer(results, rival, who)
            rest = ["", f"{results[f'{scheme}/int8 on the stack'].rate / theirs:.2f}x"]
        ratio = f"**{ours / theirs:.2f}x**"
        rows.append([title_of(scheme, who), ours, f"{theirs:.1f} {peer}", ratio, *rest])
    heads = ["", "fewbits", "Peer", "Ratio", f"Of the peak, {peak:.1f}", "With no workspace"]
    return table(f"4096 by 4096, for 256 vectors, {kernels}", heads, rows)


def blocks_table(kernels: str, large: Results, batched: Results) -> str:
    """Both libraries multiply the same bytes."""
    rows: list[list[str | float]] = []
    for scheme in BLOCKS:
        exact = (f"{results[f'{scheme}/exact'].rate:.0f}" for results in (large, batched))
        both = (*versus(large, scheme, "int8"), *versus(batched, scheme, "int8"))
        rows.append([scheme, *both, ", ".join(exact)])
    heads = ["", "One vector", "Peer", "Ratio", "256 vectors", "Peer", "Ratio", "Exact"]
    return table(f"GGUF's blocks, {kernels}", heads, rows)


def sweep_table(kernels: str, swept: tuple[Results, ...]) -> str:
    """The time of each batch, which should never fall from left to right."""
    sizes = [rows * columns * batch / 1e6 for rows, columns, batch in SWEPT]
    rows: list[list[str | float]] = []
    for scheme, who in OURS:
        rates = [results[f"{scheme}/{who}"].rate for results in swept]
        times = (f"{size / rate:.2f}" for size, rate in zip(sizes, rates, strict=True))
        rows.append([title_of(scheme, who), *times])
    heads = ["", *(str(batch) for _, _, batch in SWEPT)]
    return table(f"Milliseconds for each batch, {kernels}", heads, rows)


def tables(kernels: str, small: Results, large: Results, batched: Results, *swept: Results) -> str:
    """One for each shape."""
    read_speed = 4 * max(large[f"float32/{reader}"].rate for reader in READERS)
    heads = ["", "fewbits", "Best peer", "Ratio"]
    in_cache, in_memory = [], []
    for scheme, who in OURS:
        name, title = f"{scheme}/{who}", title_of(scheme, who)
        ours = large[name]
        share = f"{ours.rate * ours.bytes_per_weight / read_speed:.0%}"
        beside_floats = f"{ours.rate / large['float32/OpenBLAS'].rate:.1f}x"
        in_cache.append([title, *versus(small, scheme, who), f"{small[name].error:.2%}"])
        in_memory.append([title, *versus(large, scheme, who), beside_floats, share])
    reading = f"Of {read_speed:.1f} GB/s"
    return "\n".join(
        [
            table(f"1536 by 576, {kernels}", [*heads, "Error"], in_cache),
            table(f"16384 by 4096, {kernels}", [*heads, "To OpenBLAS", reading], in_memory),
            batch_table(kernels, batched),
            blocks_table(kernels, large, batched),
            sweep_table(kernels, swept),
        ]
    )


def draw_chart(large: Results, path: Path) -> None:
    """Each scheme's fastest product out of cache, and the best peer's."""
    cases = [(scheme, "int8" if scheme in ROUNDING_X else "exact") for scheme in SCHEMES]
    ours = [large[f"{scheme}/{who}"].rate for scheme, who in cases]
    peers = [best_peer(large, *case) for case in cases]
    label = "G weights/s on one thread, 16384 by 4096"
    draw_beside_peers([title_of(*case) for case in cases], ours, peers, label, path)
