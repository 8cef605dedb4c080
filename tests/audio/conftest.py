import pytest


@pytest.fixture
def saved(tmp_path):
    """Write bytes to a file, by default one whose suffix misleads."""

    def save(content, name="clip.raw"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save
