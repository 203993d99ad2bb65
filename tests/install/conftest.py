import struct
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def demo():
    return ROOT / "assets/demo.blend"


@pytest.fixture(scope="session")
def rendered_size():
    def size(path):
        data = path.read_bytes()
        width, height = struct.unpack(">II", data[16:24])
        assert len(data) > width * height, "a blank picture would pack smaller"
        return width, height

    return size
