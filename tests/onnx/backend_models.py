"""The test models that come with the onnx package, and their inputs."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import run

DATA = Path(onnx.__file__).parent / "backend/test/data"
TALLY = Counter()  # of run_or_skip, which conftest.py checks after each file


def required_inputs(model):
    stored = {tensor.name for tensor in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in stored]


def has_float_input(folder):
    ports = required_inputs(onnx.load(folder / "model.onnx"))
    return any(port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for port in ports)


def cases(every):
    """All the models with a float input. All but one in `every` are marked as long."""
    folders = sorted(path.parent for path in DATA.glob("*/*/model.onnx"))
    return [
        pytest.param(folder, id=folder.name, marks=[pytest.mark.long] if number % every else [])
        for number, folder in enumerate(filter(has_float_input, folders))
    ]


def read_input(path, kind):
    data = path.read_bytes()
    if kind.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if kind.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def load(folder):
    """The model, and its inputs by name."""
    model = onnx.load(folder / "model.onnx")
    return model, {
        port.name: read_input(folder / f"test_data_set_0/input_{number}.pb", port.type)
        for number, port in enumerate(required_inputs(model))
    }


def is_refusal(problem):
    """Whether ONNX Runtime raised this. It has no class of its own for a type that NumPy lacks."""
    return type(problem).__module__.startswith("onnxruntime.") or (
        type(problem) is RuntimeError
        and re.match("Numpy_type .* can't be converted|No corresponding Numpy type", str(problem))
    )


def run_or_skip(model, feeds, optimise=True):
    TALLY["tried"] += 1
    try:
        return run(model, feeds, optimise)
    except Exception as problem:
        if not is_refusal(problem):
            raise
        TALLY["refused"] += 1
        pytest.skip(f"ONNX Runtime does not run the original: {type(problem).__name__}")


def is_random(model):
    kinds = {node.op_type for node in model.graph.node}
    return "training_dropout" in model.graph.name or bool(
        kinds & {"Bernoulli", "RandomUniformLike", "RandomNormalLike"}
    )


def flatten(outputs):
    for output in outputs:
        if isinstance(output, list):
            yield from flatten(output)
        else:
            yield np.asarray(output)
