import pytest

from sumrule.files import read_data


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read it back."""

    def read(content, wanted=None, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(path, wanted, **options)

    return read
