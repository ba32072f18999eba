import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tricky(tmp_path_factory):
    """The folder that holds every tricky model."""
    import tricky_models

    folder = tmp_path_factory.mktemp("tricky")
    tricky_models.write_all(folder)
    return folder


@pytest.fixture(scope="session")
def large_model():
    """Finds a benchmark model by name. Exporting them needs torch, so it is not done here."""

    def find(name):
        folder = Path(os.environ.get("FEWBITS_MODELS", Path(__file__).parents[2] / "build/models"))
        if not (folder / f"{name}.npz").exists():
            pytest.skip(f"run bench/models/benchmark_models.py {name} first")
        return folder / f"{name}.onnx"

    return find
