"""One request gives one result: in Python, a checkpoint, an ONNX model and an exported header."""

import os
import random
import subprocess
from pathlib import Path

import fewbits
import numpy as np
import pytest
import safetensors.numpy
from support import parse, run, save

INCLUDE = Path(__file__).parents[2] / "include"
NAME = "model.layers.{}.mlp.down_proj"
# Each scheme, and the containers beside a header that can hold it.
SCHEMES = {
    "int8": "checkpoint onnx",
    "int4": "checkpoint onnx",
    "int4,block:16": "checkpoint onnx",
    "int8,block:64": "checkpoint onnx",
    "int4,zero_point": "checkpoint onnx",
    "int8,block:64,zero_point": "checkpoint onnx",
    "int8,channel": "checkpoint onnx dequantize",
    "int4,channel": "checkpoint",
    "fp8": "checkpoint onnx dequantize",
    "fp8,tensor": "checkpoint onnx",
    "fp8,block:32": "onnx dequantize",
    "e5m2": "onnx",
    "mxfp8": "checkpoint",
    "mxfp4": "checkpoint",
    "nvfp4": "checkpoint",
    "bf16": "checkpoint onnx",
}


def random_matrix(dice):
    """With rows and columns of unequal size, and at times a shift or an outlier."""
    rng = np.random.default_rng(dice.randrange(2**32))
    rows, columns = dice.choice([17, 24, 40, 130]), 64 * dice.randint(1, 5)
    w = rng.standard_normal((rows, columns)) * np.exp(rng.standard_normal((rows, 1)) / 2)
    w = w * np.exp(rng.standard_normal(columns) / 4) + dice.choice([0, 0, 1])
    w[0, 0] *= dice.choice([1, 5])
    return np.float32(w * 10.0 ** dice.randint(-2, 1))


def through_checkpoint(w, scheme, rule):
    folder = Path("folder")
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text('{"model_type": "llama", "dtype": "float32"}')
    name = NAME.format(0) + ".weight"
    safetensors.numpy.save_file({name: w}, folder / "model.safetensors")
    fewbits.convert(folder, "narrow", to=scheme, scale_rule=rule, overwrite=True, quiet=True)
    fewbits.convert("narrow", "wide", to="fp32", overwrite=True, quiet=True)
    return safetensors.numpy.load_file("wide/model.safetensors")[name]


def through_onnx(w, scheme, rule, form, dice):
    steps, stored = dice.choice([("MatMul(x, w)", w.T), ("Gemm<transB = 1>(x, w)", w)])
    graph = f"g (float[n, {w.shape[1]}] x) => (float[n, {len(w)}] y) {{ y = {steps} }}"
    source = save(parse(graph, w=stored))
    fewbits.convert(source, "out.onnx", to=scheme, scale_rule=rule, form=form, quiet=True)
    return run("out.onnx", {"x": np.eye(w.shape[1], dtype=np.float32)}, optimise=False)[0].T


def through_header(matrices, rule):
    tensors = {NAME.format(n) + ".weight": w for n, w in enumerate(matrices)}
    safetensors.numpy.save_file(tensors, "all.safetensors")
    rules = {NAME.format(n): scheme for n, scheme in enumerate(SCHEMES)}
    result = fewbits.export("all.safetensors", "all.hpp", rule=rules, scale_rule=rule, quiet=True)
    views = ", ".join(f"model::{entry['symbol']}" for entry in result.symbols)
    Path("main.cpp").write_text(f"""
        #include "all.hpp"
        #include <stdio.h>
        float values[{max(w.size for w in matrices)}];
        int main() {{
          const fewbits::matrix_view views[] = {{{views}}};
          for (const fewbits::matrix_view& w : views) {{
            fewbits::decode(w, values, fewbits::dtype::float32);
            fwrite(values, sizeof(float), w.rows() * w.columns(), stdout);
          }}
        }}""")
    compiler = os.environ.get("CXX", "c++")
    # Freestanding, it compiles no SIMD kernels, and so is quick.
    subprocess.run(
        [compiler, "-std=c++17", "-ffreestanding", f"-I{INCLUDE}", "main.cpp"], check=True
    )
    values = np.frombuffer(subprocess.check_output("./a.out"), np.float32)
    parts = np.split(values, np.cumsum([w.size for w in matrices])[:-1])
    return [part.reshape(w.shape) for part, w in zip(parts, matrices, strict=True)]


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.long] * (seed > 1)) for seed in range(30)]
)
def test_random_matrices_get_the_same_values_by_every_route(seed):
    dice = random.Random(seed)
    rule = [None, "no_clipping", "standard"][seed % 3]
    matrices = [random_matrix(dice) for _ in SCHEMES]
    exported = through_header(matrices, rule)
    for (scheme, containers), w, in_header in zip(SCHEMES.items(), matrices, exported, strict=True):
        own_rule = None if scheme == "bf16" else rule
        expected = fewbits.quantize(w, scheme, scale_rule=own_rule).dequantize()
        assert 0 < np.linalg.norm(expected - w) < 0.2 * np.linalg.norm(w)
        np.testing.assert_array_equal(in_header, expected, err_msg=f"{scheme} in a header")
        for container in containers.split():
            if container == "checkpoint":
                found = through_checkpoint(w, scheme, own_rule)
            else:
                form = "cast" if container == "onnx" else container
                found = through_onnx(w, scheme, own_rule, form, dice)
            # A loader divides by NVFP4's tensor scale, and the runtime rounds its sums.
            np.testing.assert_allclose(
                found, expected, 1e-6, 1e-6 * np.abs(w).max(), err_msg=f"{scheme} in {container}"
            )
