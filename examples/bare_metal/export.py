"""Prints a float8 digit classifier, and some images for it, as the definitions for model.hpp."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

IMAGES = 60
PREAMBLE = """#include "model.hpp"
constexpr auto w = fewbits::float8_e4m3fn::from_bits;"""


def print_array(declaration: str, values: npt.NDArray[Any], form: str) -> None:
    """A constant array, which the linker puts in flash."""
    print(f"constexpr {declaration} = {{{','.join(map(form.format, values.flat))}}};")


def main() -> None:
    """Follows each Gemm's weight back through the Mul and the Cast that widen it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="digits.onnx after fewbits convert --to fp8")
    graph = onnx.load(parser.parse_args().model).graph
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    operands = {node.output[0]: node.input for node in graph.node}

    print(PREAMBLE)
    layers = []
    for n, gemm in enumerate(node for node in graph.node if node.op_type == "Gemm"):
        widened, scales = operands[gemm.input[1]]
        weights = tensors[operands[widened][0]]
        print_array(f"fewbits::float8_e4m3fn weights{n}[]", weights.view(np.uint8), "w({})")
        print_array(f"float scales{n}[]", tensors[scales], "{:.8e}F")
        print_array(f"float biases{n}[]", tensors[gemm.input[2]], "{:.8e}F")
        layers.append(
            f"{{{weights.shape[0]}, {weights.shape[1]}, weights{n}, scales{n}, biases{n}}}"
        )
    print_array("layer layers[]", np.array(layers), "{}")
    pixels = np.load(Path(__file__).parents[1] / "digits/test_set.npz")["pixels"][:IMAGES]
    rows = np.array([",".join(map(str, image)) for image in pixels])
    print_array("unsigned char images[][64]", rows, "{{{}}}")


if __name__ == "__main__":
    main()
