import pytest

pytest.register_assert_rewrite("support")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes minutes or gigabytes")
    config.addinivalue_line("markers", "download: fetches a published model")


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
