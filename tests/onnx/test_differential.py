"""Random graphs go through every mode, load as users load them, and keep their results."""

import random

import numpy as np
import pytest
from backend_models import run_or_skip
from command import codes, report
from random_graphs import random_graph
from support import assert_close, check_fully, convert, run, save
from true_rounding import run_truly

SEEDS = [pytest.param(seed, marks=[pytest.mark.long] if seed >= 14 else []) for seed in range(420)]
MOST_REFUSED = 0.01  # ONNX Runtime's optimiser breaks one graph in 420.
STORAGE = {
    "fp16": 0.01,
    "bf16": 0.05,
    "fp8": 0.3,
    "fp8 --scale=block:4": 0.3,
    "fp8 --form=dequantize --scale=tensor": 0.3,
    "int8": 0.1,
    "int8 --form=dequantize --scale=block:16": 0.1,
    "int4": 0.6,
    "int4 --form=dequantize": 0.6,
    "fp16 --convert-io --external-data=single": 0.02,
}
# These graphs normalise rows of eight values, which magnifies the error in a faint row. Weights
# that NumPy rounds do much the same.
MAGNIFYING = {(45, "int8"): 0.19, (29, "int4"): 0.85, (126, "int4"): 0.65, (232, "int4"): 0.65}


class Trial:
    def __init__(self, seed):
        self.model, self.feeds, self.names = random_graph(seed)
        self.dice = random.Random(seed)
        self.expected = run_or_skip(self.model, self.feeds)

    def assert_close(self, found, share):
        assert_close(found, self.expected, share, least=1)

    def assert_loads_and_agrees(self, result, share):
        check_fully()
        feeds = dict(self.feeds)
        if "x" in result.get("converted_io", []) and result["to"] == "float16":
            feeds["x"] = feeds["x"].astype(np.float16)
        self.assert_close(run("out.onnx", feeds), share)


@pytest.mark.parametrize("seed", SEEDS)
def test_storage(seed):
    trial = Trial(seed)
    for flags, share in STORAGE.items():
        result = convert(trial.model, *flags.split(), "--min-elements=64")
        trial.assert_loads_and_agrees(result, MAGNIFYING.get((seed, flags.split()[0]), share))


@pytest.mark.parametrize("seed", SEEDS)
def test_compute_in_float16(seed):
    trial = Trial(seed)
    name = trial.dice.choice(trial.names)
    kept = "--keep=" + trial.dice.choice([name, name + "*", name[:-1] + "?"])
    for flags in ([], ["--convert-io", kept], ["--narrow=*"], ["--narrow=*", kept]):
        trial.assert_loads_and_agrees(convert(trial.model, "fp16", "--compute", *flags), 0.02)
        trial.assert_close(run_truly("out.onnx", trial.feeds), 0.02)


@pytest.mark.parametrize("seed", SEEDS)
def test_from_bfloat16_through_float16_back_to_float32(seed):
    trial = Trial(seed)
    convert(trial.model, "bf16", "--compute", "--convert-io")
    check_fully()
    trial.assert_close(run_truly("out.onnx", trial.feeds), 0.1)
    report("check", "out.onnx", "--target=cuda")
    for to in ("fp16", "fp32"):
        trial.assert_loads_and_agrees(convert("out.onnx", to, "--compute", "--convert-io"), 0.1)


@pytest.mark.parametrize("seed", SEEDS)
def test_editing(seed):
    trial = Trial(seed)
    opset = trial.dice.randint(trial.model.opset_import[0].version, 23)
    result = report("edit", save(trial.model), "out.onnx", f"--opset={opset}", "--infer-shapes")
    trial.assert_loads_and_agrees(result, 1e-4)

    assert set(codes(report("edit", "in.onnx", "out.onnx", "--batch=N"))) <= {"carried-batch"}
    trial.feeds["x"] = trial.feeds["x"][[1, 0, 1]]
    trial.expected = [values[[1, 0, 1]] for values in trial.expected]
    trial.assert_loads_and_agrees({}, 1e-4)
