import os
from pathlib import Path

import pytest
from model_fixtures import in_scratch_folder, tricky  # noqa: F401

pytest.register_assert_rewrite("command", "support")


@pytest.fixture(scope="module", autouse=True)
def few_models_are_skipped(request):
    """ONNX Runtime refuses 13% of onnx's own models. A file may set a lower MOST_REFUSED."""
    from backend_models import TALLY

    TALLY.clear()
    yield
    share = getattr(request.module, "MOST_REFUSED", 0.2)
    # One model may serve four tests, and be the only one that was asked for.
    assert TALLY["refused"] <= max(4, share * TALLY["tried"]), f"too many were skipped: {TALLY}"


@pytest.fixture(scope="session")
def large_model():
    """Finds a benchmark model by name. Exporting them needs torch, so it is not done here."""

    def find(name):
        folder = Path(os.environ.get("FEWBITS_MODELS", Path(__file__).parents[2] / "build/models"))
        if not (folder / f"{name}.npz").exists():
            pytest.skip(f"run bench/models/benchmark_models.py {name} first")
        return folder / f"{name}.onnx"

    return find
