import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """Examples in docstrings and tests of the command line write files."""
    monkeypatch.chdir(tmp_path)
