"""Trains the digit classifier that the demo converts, and writes digits.onnx and test_set.npz.

Both files are in the repository, so run this only to change them. It needs scikit-learn.

The images are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998),
UCI Machine Learning Repository, licensed CC BY 4.0, in the copy that comes with scikit-learn.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent
DARKEST = 16


def export(network: MLPClassifier) -> onnx.ModelProto:
    """The network as a model from 8x8 images, with pixels from 0 to 16, to probabilities."""
    tensors = [numpy_helper.from_array(np.array(DARKEST, np.float32), "darkest")]
    nodes = [helper.make_node("Div", ["pixels", "darkest"], ["features0"], "scale")]
    layers = list(zip(network.coefs_, network.intercepts_, strict=True))
    for number, (weight, bias) in enumerate(layers, 1):
        name = f"layer{number}"
        tensors.append(numpy_helper.from_array(weight.astype(np.float32), f"{name}.weight"))
        tensors.append(numpy_helper.from_array(bias.astype(np.float32), f"{name}.bias"))
        operands = [f"features{number - 1}", f"{name}.weight", f"{name}.bias"]
        nodes.append(helper.make_node("Gemm", operands, [f"sums{number}"], name))
        is_last = number == len(layers)
        kind, result = ("Softmax", "probabilities") if is_last else ("Relu", f"features{number}")
        nodes.append(helper.make_node(kind, [f"sums{number}"], [result], f"{name}.{kind.lower()}"))
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 64])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10])],
        tensors,
    )
    return helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])


def main() -> None:
    """Trains on two thirds of the images, and keeps the rest for the demo."""
    pixels, labels = load_digits(return_X_y=True)
    train_pixels, test_pixels, train_labels, test_labels = train_test_split(
        pixels, labels, test_size=1 / 3, stratify=labels, random_state=0
    )
    network = MLPClassifier((256, 128), max_iter=500, random_state=0)
    network.fit(train_pixels / DARKEST, train_labels)
    print(f"accuracy on the test set: {network.score(test_pixels / DARKEST, test_labels):.2%}")
    onnx.save(export(network), HERE / "digits.onnx")
    np.savez_compressed(
        HERE / "test_set.npz",
        pixels=test_pixels.astype(np.uint8),
        labels=test_labels.astype(np.uint8),
    )


if __name__ == "__main__":
    main()
