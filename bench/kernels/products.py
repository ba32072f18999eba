"""Times each library's products in one process, and prints what it finds as JSON."""

import argparse
import ctypes
import json
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import ml_dtypes
import numkong
import numpy as np
from product_report import BATCHED, BLOCKS, LARGE, READERS, SCHEMES, SMALL, SWEPT, Result, Shape
from python_peers import Array, aligned, leave_out_avx512

OURS = ["exact", "int8"]
FOR_ONE = [*OURS, "ggml", "ggml repacked", "OpenBLAS", "NumKong", *READERS]
FOR_MANY = [*OURS, "int8 on the stack", "ggml", "ggml repacked", "OpenBLAS", "peak"]
FACING_GGML = ["int8", "int4", *BLOCKS]  # In a large batch.
NUMKONG: dict[str, tuple[str, Any]] = {
    "float16": ("f16", np.float16),
    "bfloat16": ("bf16", ml_dtypes.bfloat16),
    "float8": ("e4m3", ml_dtypes.float8_e4m3fn),
}


@dataclass
class Case:
    """`run(n)` does the product n times."""

    name: str
    run: Callable[[int], object]
    size: int


def load(path: str) -> ctypes.CDLL:
    """The functions of products/module.cpp."""
    # NumPy's BLAS has the same symbols as OpenBLAS, and would otherwise be timed in its place.
    module = ctypes.CDLL(path, os.RTLD_DEEPBIND)
    pointer, size, text = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
    module.make_product.restype = pointer
    module.make_product.argtypes = [text, text, pointer, size, size, size]
    module.product_bytes.restype = size
    module.product_bytes.argtypes = module.free_product.argtypes = [pointer]
    module.run_product.argtypes = [pointer, pointer, pointer, size]
    return module


def numkong_case(scheme: str, weights: Array, x: Array, y: Array) -> Case:
    """It takes x in the weights' type. Narrowing x is not timed."""
    name, kind = NUMKONG[scheme]
    packed, narrow = numkong.dots_pack(weights.astype(kind), dtype=name), x.astype(kind)
    out = numkong.dots_packed(narrow, packed)

    def run(repeats: int) -> None:
        for _ in range(repeats):
            numkong.dots_packed(narrow, packed, out=out)
        y[:] = np.asarray(out)

    return Case(f"{scheme}/NumKong", run, weights.size * np.dtype(kind).itemsize)


def cases(module: ctypes.CDLL, held: ExitStack, w: Array, x: Array, y: Array) -> Iterator[Case]:
    """Each product that exists."""
    shape = (*w.shape, len(x))
    everyone = OURS if shape in SWEPT else FOR_MANY if shape == BATCHED else FOR_ONE
    for scheme in SCHEMES + BLOCKS * (shape in (LARGE, BATCHED)):
        for who in everyone:
            if who.startswith("ggml") and shape == BATCHED and scheme not in FACING_GGML:
                continue
            names = who.encode(), scheme.encode()
            if made := module.make_product(*names, w.ctypes.data, *w.shape, len(x)):
                held.callback(module.free_product, made)
                run = partial(module.run_product, made, x.ctypes.data, y.ctypes.data)
                yield Case(f"{scheme}/{who}", run, module.product_bytes(made))
        if scheme in NUMKONG and "NumKong" in everyone:
            yield numkong_case(scheme, w, x, y)


def measure(module: ctypes.CDLL, shape: Shape, rounds: int) -> dict[str, Result]:
    """Each case's best round. A large case runs once a round, after others empty the cache."""
    rows, columns, batch = shape
    normal = np.random.default_rng(1).standard_normal
    weights = normal((rows, columns), np.float32)
    x, y = (aligned(batch * n, np.float32).reshape(batch, n) for n in (columns, rows))
    x[:] = normal(x.shape, np.float32)
    expected = x @ weights.T
    repeats = max(1, 50_000_000 // (weights.size * batch))
    warm_ups = int(shape not in (LARGE, BATCHED))  # To bring a small matrix into the cache.
    results: dict[str, Result] = {}
    with ExitStack() as held:
        everything = list(cases(module, held, weights, x, y))
        for _ in range(rounds):
            random.shuffle(everything)
            for case in everything:
                case.run(warm_ups)
                start = time.perf_counter()
                case.run(repeats)
                rate = repeats * batch * weights.size / (time.perf_counter() - start) / 1e9
                error = float(np.linalg.norm(y - expected) / np.linalg.norm(expected))
                best = results.setdefault(case.name, Result(0, case.size / weights.size, error))
                best.rate = max(best.rate, rate)
    return results


def main() -> None:
    """The results are by shape, and then by "scheme/who"."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", help="the library built from products/")
    parser.add_argument("--avx2", action="store_true", help="leave out AVX-512")
    arguments = parser.parse_args()
    module = load(arguments.module)
    if arguments.avx2:
        module.use_avx2_kernels()
        leave_out_avx512()
    rounds = {SMALL: 40, LARGE: 15, BATCHED: 9} | dict.fromkeys(SWEPT, 12)
    print(json.dumps([measure(module, *item) for item in rounds.items()], default=asdict))


if __name__ == "__main__":
    main()
