"""Writes the models that fuzzing starts from: python seeds.py FOLDER"""

import random
import sys
import tempfile
from pathlib import Path

import onnx

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[2] / "support"))
import backend_models
import tricky_models

LARGEST = 20_000


def with_stored_inputs(folder: Path) -> onnx.ModelProto:
    """One of ONNX's test models, with its tensor inputs as initializers."""
    model = onnx.load(folder / "model.onnx")
    for number, port in enumerate(list(model.graph.input)):
        data = folder / f"test_data_set_0/input_{number}.pb"
        if port.type.HasField("tensor_type") and data.exists() and not model.graph.value_info:
            tensor = onnx.load_tensor(str(data))
            tensor.name = port.name
            model.graph.initializer.append(tensor)
            if model.ir_version >= 4:
                model.graph.input.remove(port)
    return model


def main(target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    models = {
        path.parent.name: with_stored_inputs(path.parent)
        for path in sorted(backend_models.DATA.glob("*/*/model.onnx"))
    }
    with tempfile.TemporaryDirectory() as scratch:
        tricky_models.write_all(Path(scratch))
        for path in sorted(Path(scratch).glob("*/model.onnx")):
            model = models[path.parent.name] = onnx.load(path, load_external_data=False)
            for tensor in model.graph.initializer:
                for entry in tensor.external_data:
                    entry.value = "w.bin" if entry.key == "location" else entry.value
    choices = random.Random(0)
    for name, model in models.items():
        model.model_version = choices.randrange(1_200_000)
        if model.ByteSize() <= LARGEST:
            (target / f"{name}.onnx").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
