import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from index import Index, write_wheels

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    command = [sys.executable, ROOT / "tools/build_extension.py", tmp_path_factory.mktemp("dist")]
    return Path(subprocess.check_output(command, text=True).splitlines()[-1])


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The only source of packages that pip knows."""
    with Index(write_wheels(tmp_path / "index")) as server:
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(name)
        for name, value in (server.variables | {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}).items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()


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
