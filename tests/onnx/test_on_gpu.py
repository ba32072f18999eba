"""Converted models run on a real GPU, in onnxruntime-gpu, and keep their results."""

from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from command import report
from random_graphs import random_graph
from support import assert_close, convert, run, save
from tricky_models import NAMES, model_and_feeds

pytestmark = pytest.mark.gpu

# A weight-only model must give what it gives on a CPU, which rounds the activations of integer
# products. The others must give what the original does.
WEIGHT_ONLY = {
    **dict.fromkeys(["fp16", "bf16", "fp8", "float8_e5m2", "fp8 --scale=block:16"], 0.005),
    **dict.fromkeys(["int8", "int8 --zero-point", "int8 --scale=channel"], 0.05),
    **dict.fromkeys(["int4", "int4 --zero-point", "int4 --scale=block:128"], 0.05),
    **{f"{to} --form=dequantize": 0.05 for to in ("fp8", "int8", "int4")},
    "int8 --activations=dynamic": 0.05,
}
MIXED = {"fp16 --compute": 0.02, "bf16 --compute": 0.1}
FORCED = {f"{flags} --narrow=*": share for flags, share in MIXED.items()}
LARGE = ["resnet50", "mobilenet_v3_small", "convnext_small", "bert", "llama", "llama_hfcast"]


def run_on_gpu(path, feeds):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    provider = ("CUDAExecutionProvider", {"use_tf32": 0})
    loaded = ort.InferenceSession(str(path), options, [provider], enable_fallback=0)
    assert loaded.get_providers()[0] == provider[0]
    return loaded.run(None, feeds)


def assert_runs_well(original, feeds, flags, least=0):
    expected = run(original, feeds)
    try:
        assert_close(run_on_gpu(original, feeds), expected, 0.005, least)
    except (AssertionError, ort.capi.onnxruntime_pybind11_state.Fail) as problem:
        pytest.xfail(f"the original fails on the GPU: {problem}")
    convert(original, *flags.split(), "--min-elements=64")
    if flags in WEIGHT_ONLY:
        expected = run("out.onnx", feeds)
    share = (WEIGHT_ONLY | MIXED | FORCED)[flags]
    assert_close(run_on_gpu("out.onnx", feeds), expected, share, least)


@pytest.mark.parametrize("flags", WEIGHT_ONLY | MIXED | FORCED)
@pytest.mark.parametrize("seed", range(70))
def test_a_random_graph(seed, flags):
    model, feeds, _ = random_graph(seed)
    assert_runs_well(save(model), feeds, flags, least=1)


@pytest.mark.parametrize("flags", WEIGHT_ONLY | MIXED)
@pytest.mark.parametrize("name", NAMES)
def test_a_tricky_model(tricky, name, flags):
    assert_runs_well(*model_and_feeds(tricky / name), flags)


@pytest.mark.parametrize("flags", [*MIXED, "fp8", "int8", "int4", "int4 --zero-point"])
@pytest.mark.parametrize("name", LARGE)
def test_a_large_model(large_model, name, flags):
    original = large_model(name)
    assert_runs_well(original, dict(np.load(original.with_suffix(".npz"))), flags)


@pytest.mark.parametrize("to", ["int8", "int4", "int4,zero_point"])
@pytest.mark.parametrize("name", ["bert", "llama"])
def test_integer_weights_with_float16_activations(large_model, name, to):
    original = large_model(name)
    feeds = dict(np.load(original.with_suffix(".npz")))
    report("convert", original, "integers.onnx", f"--to={to}")
    convert("integers.onnx", "fp16", "--compute")
    assert_close(run_on_gpu("out.onnx", feeds), run_on_gpu("integers.onnx", feeds), 0.02)


@pytest.mark.parametrize("to", ["fp16", "bf16"])
def test_the_command_tunes_and_compares_on_the_gpu(large_model, to):
    original = large_model("bert")
    (library,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")
    flags = ["--provider=cuda", f"--runtime={library}", "--inputs", original.with_suffix(".npz")]
    tuned = report("tune", original, "out.onnx", f"--to={to}", "--min-cosine=0.999", *flags)
    assert tuned["converted_nodes"]
    compared = report("compare", original, "out.onnx", "--min-cosine=0.999", *flags)
    assert compared["provider"] == "cuda" and not any(compared["true_rounding"])
    report("compare", original, "out.onnx", "--max-rms=1e-6", *flags, status=1)
