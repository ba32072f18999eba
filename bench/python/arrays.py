"""Times `fewbits.cast` beside ml_dtypes and torch, as a caller in Python sees it."""

import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import fewbits
import ml_dtypes  # noqa: F401 (It gives NumPy the names of its types.)
import numpy as np
import torch

sys.path.append(str(Path(__file__).parents[1] / "models"))
from measuring import print_table

PAIRS = [
    ("float32", "float8_e4m3fn"),
    ("bfloat16", "float8_e4m3fn"),
    ("float32", "float8_e5m2"),
    ("float8_e4m3fn", "float32"),
    ("float32", "bfloat16"),
    ("float32", "float16"),
]


def best_seconds(calls: list[Callable[[], object]], repeats: int) -> list[float]:
    """The calls take turns, so that all meet the same disturbances."""
    rounds = [[timeit.timeit(call, number=repeats) for call in calls] for _ in range(7)]
    return [min(times) / repeats for times in zip(*rounds, strict=True)]


def rows(count: int, threads: int, per_second: float) -> Iterator[list[str]]:
    torch.set_num_threads(threads)
    values = np.random.default_rng(0).standard_normal(count, np.float32)
    for old, new in PAIRS:
        array, tensor = values.astype(old), torch.from_numpy(values).to(getattr(torch, old))
        calls: list[Callable[[], object]] = [
            partial(fewbits.cast, array, new, threads=threads),
            partial(array.astype, np.dtype(new)),
            partial(tensor.to, getattr(torch, new)),
        ]
        seconds = best_seconds(calls, repeats=max(1, min(2**23 // count, 10_000)))
        yield [f"{old}, {new}", *(f"{time * per_second:.3g}" for time in seconds)]


def table(count: int, threads: int, unit: str, per_second: float) -> None:
    title = f"{count} values, {threads} threads, {unit}"
    headers = ["From, to", "fewbits", "ml_dtypes", "torch"]
    print_table(title, headers, rows(count, threads, per_second))


if __name__ == "__main__":
    table(16, 1, "microseconds", 1e6)
    table(2**18, 1, "microseconds", 1e6)
    table(2**24, 2, "milliseconds", 1e3)
