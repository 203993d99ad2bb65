"""The zip in a Blender executable, driven by its own command line as a render farm does."""

import os
import shutil
import subprocess
import sys

import pytest

BLENDER = shutil.which("blender")
pytestmark = pytest.mark.skipif(not BLENDER, reason="needs a Blender executable on the PATH")


@pytest.fixture
def blender(archive, tmp_path):
    variables = {"BLENDER_USER_RESOURCES": str(tmp_path / "profile"), "IRRADIA_PYTHON": sys.executable}

    def run(*arguments):
        command = [BLENDER, *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "profile").mkdir()
    run("--command", "extension", "install-file", "--repo", "user_default", "--enable", archive)
    return run


def test_blender_starts_without_numpy(blender, demo):
    check = "import sys; print('Loaded:', 'irradia' in sys.modules, 'numpy' in sys.modules)"
    assert "Loaded: True False" in blender("-b", demo, "--python-expr", check)


def test_a_farms_command_renders_an_animation(blender, demo, tmp_path, rendered_size):
    shrink = "import bpy; bpy.context.scene.render.resolution_percentage = 10"
    blender("-b", demo, "--python-expr", shrink, "-E", "IRRADIA", "-o", tmp_path / "##", "-s", 3, "-e", 4, "-a")
    assert [rendered_size(tmp_path / name) for name in ("03.png", "04.png")] == [(128, 72)] * 2
