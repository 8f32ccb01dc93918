import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty repository as the current folder, which nothing above it can configure."""
    (tmp_path / ".git").mkdir()
    (tmp_path / "ptxgen.toml").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path
