"""Turns the results of products.py into tables and a chart."""

from dataclasses import dataclass
from pathlib import Path

from chart import draw_beside_peers
from report import table

Shape = tuple[int, int, int]  # Rows, columns and batch.
SMALL, LARGE, BATCHED = (1536, 576, 1), (16384, 4096, 1), (16384, 4096, 16)
SCHEMES = ["float32", "float16", "bfloat16", "float8", "MXFP8", "int8", "int4", "MXFP4", "NVFP4"]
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
    return scheme if who == "exact" else f"{scheme}, 8-bit x"


def best_peer(results: Results, scheme: str, who: str) -> tuple[float, str]:
    """The rate and name of the fastest that treats x as `who` does; 0 if there is none."""
    if (who == "int8") != (scheme in ROUNDING_X):
        return 0, ""
    names = [peer for peer in PEERS if f"{scheme}/{peer}" in results]
    return max(((results[f"{scheme}/{peer}"].rate, peer) for peer in names), default=(0, ""))


def versus(results: Results, scheme: str, who: str) -> list[str | float]:
    """Ours, the best peer's, and the ratio."""
    ours = results[f"{scheme}/{who}"].rate
    theirs, peer = best_peer(results, scheme, who)
    return [ours, *([f"{theirs:.1f} {peer}", f"**{ours / theirs:.2f}x**"] if theirs else ["", ""])]


def tables(kernels: str, small: Results, large: Results, batched: Results) -> str:
    """One for each shape."""
    read_speed = 4 * max(large[f"float32/{reader}"].rate for reader in READERS)
    heads = ["", "fewbits", "Best peer", "Ratio"]
    in_cache, in_memory, in_batches = [], [], []
    for scheme, who in OURS:
        name, title = f"{scheme}/{who}", title_of(scheme, who)
        ours = large[name]
        share = f"{ours.rate * ours.bytes_per_weight / read_speed:.0%}"
        beside_floats = f"{ours.rate / large['float32/OpenBLAS'].rate:.1f}x"
        in_cache.append([title, *versus(small, scheme, who), f"{small[name].error:.2%}"])
        in_memory.append([title, *versus(large, scheme, who), beside_floats, share])
        gain = f"{batched[name].rate / ours.rate:.1f}x"
        in_batches.append([title, *versus(batched, scheme, who), gain])
    reading = f"Of {read_speed:.1f} GB/s"
    return "\n".join(
        [
            table(f"1536 by 576, {kernels}", [*heads, "Error"], in_cache),
            table(f"16384 by 4096, {kernels}", [*heads, "To OpenBLAS", reading], in_memory),
            table(f"The same, for 16 vectors, {kernels}", [*heads, "To matvec"], in_batches),
        ]
    )


def draw_chart(large: Results, path: Path) -> None:
    """Each scheme's fastest product out of cache, and the best peer's."""
    cases = [(scheme, "int8" if scheme in ROUNDING_X else "exact") for scheme in SCHEMES]
    ours = [large[f"{scheme}/{who}"].rate for scheme, who in cases]
    peers = [best_peer(large, *case) for case in cases]
    label = "G weights/s on one thread, 16384 by 4096"
    draw_beside_peers([title_of(*case) for case in cases], ours, peers, label, path)
