"""Times `fewbits.cast` beside ml_dtypes and torch, as a caller in Python sees it."""

import timeit
from collections.abc import Callable
from functools import partial

import fewbits
import ml_dtypes  # noqa: F401 (It gives NumPy the names of its types.)
import numpy as np
import torch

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


def table(count: int, threads: int, unit: str, per_second: float) -> None:
    print(f"\n## {count} values, {threads} threads, {unit}\n")
    print("| From, to | fewbits | ml_dtypes | torch |\n|---|---|---|---|")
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
        print(f"| {old}, {new} |", *(f"{time * per_second:.3g} |" for time in seconds), flush=True)


if __name__ == "__main__":
    table(16, 1, "microseconds", 1e6)
    table(2**18, 1, "microseconds", 1e6)
    table(2**24, 2, "milliseconds", 1e3)
