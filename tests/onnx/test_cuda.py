"""Converted models load on ONNX Runtime's CUDA provider, which needs no GPU to show."""

import json
import subprocess
import sys
from pathlib import Path

import kernel_table
import pytest
from command import codes, report
from idle_gpu import environment_with
from random_graphs import random_graph
from support import save

pytestmark = pytest.mark.download

CACHE = Path(__file__).parents[2] / "build/runtimes"
MODES = ["bf16 --compute", "bf16 --compute --narrow=* --convert-io", "fp16 --compute", "fp8"]
LOAD = """
import json, sys, onnx, onnxruntime as ort
def copies_to_host(path):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "placed.onnx", 4
    options.intra_op_num_threads = 1
    try:
        loaded = ort.InferenceSession(path, options, ["CUDAExecutionProvider"], enable_fallback=0)
    except Exception as problem:
        return str(problem)
    assert loaded.get_providers()[0] == "CUDAExecutionProvider"
    return sum(node.op_type == "MemcpyToHost" for node in onnx.load("placed.onnx").graph.node)
print(json.dumps({path: copies_to_host(path) for path in sys.argv[1:]}))
"""


def load_all(paths, release):
    """For each model, how often a value must leave the GPU, or else why it does not load."""
    command = [sys.executable, "-c", LOAD, *map(str, paths)]
    return json.loads(subprocess.check_output(command, env=environment_with(release, CACHE)))


def test_the_table_of_kernels_is_current():
    assert kernel_table.table(CACHE) == kernel_table.TABLE.read_text()


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """Each converted model's original, and whether its report warns of a lost kernel."""
    folder, made = tmp_path_factory.mktemp("converted"), {}
    for seed in range(42):
        original = save(random_graph(seed)[0], folder / f"{seed}.onnx")
        for number, mode in enumerate(MODES):
            path = folder / f"{seed}-{number}.onnx"
            result = report("convert", original, path, "--min-elements=64", "--to", *mode.split())
            made[str(path)] = (str(original), "lost-kernel" in codes(result))
    return made


@pytest.mark.parametrize("release", kernel_table.RELEASES)
def test_a_converted_model_loads_and_leaves_the_gpu_only_with_a_warning(converted, release):
    found = load_all({*converted, *(original for original, _ in converted.values())}, release)
    assert {path: why for path, why in found.items() if isinstance(why, str)} == {}
    unwarned = [(path, original) for path, (original, warns) in converted.items() if not warns]
    assert [path for path, original in unwarned if found[path] and not found[original]] == []


@pytest.mark.parametrize(
    "name", ["resnet50", "mobilenet_v3_small", "convnext_small", "bert", "llama", "llama_hfcast"]
)
def test_a_large_model_loads_in_bfloat16(large_model, name):
    report("convert", large_model(name), "out.onnx", "--to=bf16", "--compute")
    for release in kernel_table.RELEASES:
        assert isinstance(load_all(["out.onnx"], release)["out.onnx"], int)
