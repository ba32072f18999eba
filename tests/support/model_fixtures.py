"""Fixtures for the tests of the command and of the Python package."""

import pytest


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
