"""Writes digits_int8.onnx, which has Q/DQ nodes, with ONNX Runtime's static quantiser.

The file is in the repository, so run this only to change it. It needs scikit-learn.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from sklearn.datasets import load_digits

HERE = Path(__file__).parent


class TrainingImages(CalibrationDataReader):  # type: ignore[misc]
    """The images that are not in the test set, as one batch."""

    def __init__(self) -> None:
        held_out = set(map(bytes, np.load(HERE / "test_set.npz")["pixels"]))
        images = [x for x in load_digits().data.astype(np.uint8) if bytes(x) not in held_out]
        self.batches = iter([{"pixels": np.array(images, np.float32)}])

    def get_next(self) -> Any:
        """The batch, and then None."""
        return next(self.batches, None)


if __name__ == "__main__":
    quantize_static(
        HERE / "digits.onnx",
        HERE / "digits_int8.onnx",
        TrainingImages(),
        op_types_to_quantize=["Gemm", "Relu"],
        per_channel=True,
    )
