import os
from pathlib import Path

import pytest
from model_fixtures import in_scratch_folder, tricky  # noqa: F401

pytest.register_assert_rewrite("command", "support")


@pytest.fixture(scope="session")
def large_model():
    """Finds a benchmark model by name. Exporting them needs torch, so it is not done here."""

    def find(name):
        folder = Path(os.environ.get("FEWBITS_MODELS", Path(__file__).parents[2] / "build/models"))
        if not (folder / f"{name}.npz").exists():
            pytest.skip(f"run bench/models/benchmark_models.py {name} first")
        return folder / f"{name}.onnx"

    return find
