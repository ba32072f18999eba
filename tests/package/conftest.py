import sys
from pathlib import Path

import numpy as np
import pytest
from model_fixtures import in_scratch_folder, tricky  # noqa: F401

sys.path.append(str(Path(__file__).parents[1] / "onnx"))


@pytest.fixture(scope="session")
def digits():
    return Path(__file__).resolve().parents[2] / "examples/digits/digits.onnx"


@pytest.fixture(scope="session")
def feeds(digits):
    pixels = np.load(digits.with_name("test_set.npz"))["pixels"]
    return {"pixels": pixels[:40].astype(np.float32)}
