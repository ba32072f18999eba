"""Times the peers that are reached through Python, and prints elements per second as JSON."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ml_dtypes
import numkong
import numpy as np
import numpy.typing as npt
import onnxruntime
import torch
from onnx import helper
from report import CACHED, PAIRS, SIZES, SPREADS, UNCACHED

Array = npt.NDArray[Any]
Job = Callable[[], object]

TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3fn": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


def aligned(count: int, kind: Any) -> Array:
    """Starts on a cache line, as the C++ peers' arrays do."""
    room = np.ones(count * np.dtype(kind).itemsize + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][: room.size - 64].view(kind)


def leave_out_avx512() -> None:
    """Keeps NumKong to its AVX2 kernels."""
    for family in ("skylake", "icelake", "genoa", "turin", "sapphire", "diamond"):
        numkong.disable_capability(family)


def onnx_cast(source: Array, target: Array) -> Job:
    """One Cast node on one thread, bound to the two arrays."""
    old, new = (helper.np_dtype_to_tensor_dtype(array.dtype) for array in (source, target))
    x, y = (helper.make_tensor_value_info(n, t, source.shape) for n, t in (("x", old), ("y", new)))
    graph = helper.make_graph([helper.make_node("Cast", ["x"], ["y"], to=new)], "cast", [x], [y])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, old, source.shape, source.ctypes.data)
    binding.bind_output("y", "cpu", 0, new, target.shape, target.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def conversions(pair: str, values: Array) -> Iterator[tuple[str, Job]]:
    """Each peer's way to convert into an array that is already there."""
    old, new = pair.split(">")
    source, target = aligned(values.size, TYPES[old]), aligned(values.size, TYPES[new])
    source[:] = values
    yield "NumKong", partial(numkong.astype, source, new.removesuffix("fn"), out=target)
    yield "ml_dtypes", partial(np.copyto, target, source, casting="unsafe")
    yield "ONNX Runtime", onnx_cast(source, target)


def to_float8(x: torch.Tensor) -> torch.Tensor:
    """PyTorch saturates for this type by itself."""
    return x.to(torch.float8_e4m3fn)


def to_packed_float4(x: torch.Tensor) -> torch.Tensor:
    """PyTorch has no cast to float4. Adding 2^22 times a value's power of two rounds it."""
    magnitude = x.abs().clamp_(max=6)
    field = (magnitude.view(torch.int32) >> 23).clamp_(min=127)
    magnitude += ((field + 22) << 23).view(torch.float32)
    codes = (magnitude.view(torch.int32) + ((field - 127) << 1)).to(torch.uint8)
    codes |= x.signbit().view(torch.uint8) << 3
    return codes[:, ::2] | codes[:, 1::2] << 4


def per_channel(x: torch.Tensor) -> object:
    """A scale for each row of 1024."""
    rows = x.view(-1, 1024)
    scales = rows.abs().amax(1, keepdim=True) / 448
    return to_float8(rows / scales), scales


def mx(x: torch.Tensor, top_exponent: int, narrow: Callable[[torch.Tensor], object]) -> object:
    """A power of two for each block of 32."""
    blocks = x.view(-1, 32)
    fields = blocks.abs().amax(1, keepdim=True).view(torch.int32) >> 23
    codes = (fields - top_exponent).clamp_(min=0)
    return narrow(blocks * ((254 - codes) << 23).view(torch.float32)), codes.to(torch.uint8)


def nvfp4(x: torch.Tensor) -> object:
    """A float8 scale for each block of 16, under one for the tensor."""
    blocks = x.view(-1, 16)
    largest = blocks.abs().amax(1, keepdim=True)
    tensor_scale = largest.max() / (6 * 448)
    scales = to_float8(largest / (6 * tensor_scale))
    return to_packed_float4(blocks / (scales.float() * tensor_scale)), scales


RECIPES: dict[str, Callable[[torch.Tensor], object]] = {
    "f32>e4m3fn/PyTorch per-channel": per_channel,
    "f32>e4m3fn/PyTorch MXFP8": partial(mx, top_exponent=8, narrow=to_float8),
    "f32>e2m1fn/PyTorch MXFP4": partial(mx, top_exponent=2, narrow=to_packed_float4),
    "f32>e2m1fn/PyTorch NVFP4": nvfp4,
}


def best_rate(job: Job, count: int) -> float:
    """The fastest of five rounds of at least 30 ms, or of as many as start within a second."""
    rates: list[float] = []
    give_up = time.perf_counter() + 1
    while len(rates) < 5 and time.perf_counter() < give_up:
        start, calls = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < 0.03:
            job()
            calls += 1
        rates.append(calls * count / seconds)
    return max(rates)


def main() -> None:
    """Names its cases as the C++ program does."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true", help="only NumKong, without AVX-512")
    avx2 = parser.parse_args().avx2
    if avx2:
        leave_out_avx512()
    torch.set_num_threads(1)

    rates = {}
    normal = np.random.default_rng(1).standard_normal(UNCACHED, np.float32)
    for spread in SPREADS:
        values = normal * np.float32(spread)
        for count in [CACHED] if avx2 else SIZES:
            for pair in PAIRS:
                for who, job in conversions(pair, values[:count]):
                    if who == "NumKong" or not avx2:
                        rates[f"{pair}/{who}/{count}/{spread}"] = best_rate(job, count)
        for count in [] if avx2 else [CACHED, UNCACHED // 4]:
            for name, recipe in RECIPES.items():
                job = partial(recipe, torch.from_numpy(values[:count]))
                rates[f"{name}/{count}/{spread}"] = best_rate(job, count)
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
