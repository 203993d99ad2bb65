import os
import platform
import shutil
import sys

import pytest

from tools.desktop import Window

START = """
import runpy
if not any(os.path.isdir(os.path.join(folder, "bpy")) for folder in sys.path):  # a Blender executable
    load_package = runpy.run_path(ROOT + "/addon/headless.py")["load_package"]
    load_package("irradia", __import__("pathlib").Path(ROOT, "backends/irradia"))
    load_package("irradia_addon", __import__("pathlib").Path(ROOT, "addon"))
sys.path.append(ROOT + "/tests/blender")
import irradia_addon
from irradia_addon.engine import worker
from irradia_addon.engine.viewport import viewports
from irradia_addon.lookdev import job
from studio import *
irradia_addon.register()

def settled():
    return viewports and all(v.status.endswith("Done") for v in viewports)

def glowing(*color):
    return simple("Emission", Color=(*color, 1))
"""
EMPTY = """
scene.render.engine, scene.render.preview_pixel_size, scene.irradia.viewport_samples = "CYCLES", "4", 1
scene.view_settings.view_transform, scene.cycles.preview_samples = "Standard", 4
space.overlay.show_overlays = space.show_gizmo = space.show_region_toolbar = space.show_region_header = False
add_camera()
set_world(0.1)
"""


@pytest.fixture(scope="session")
def open_window(tmp_path_factory, pytestconfig):
    if not (platform.machine() == "x86_64" and all(map(shutil.which, ("Xvfb", "xdotool", "nm")))):
        pytest.skip("needs Linux on x86-64, Xvfb, xdotool and binutils")
    windows = []

    def start():
        program = os.getenv("IRRADIA_TEST_BLENDER", sys.executable)
        windows.append(window := Window(program, tmp_path_factory.mktemp("window"), {"IRRADIA_PYTHON": sys.executable}))
        window(f"ROOT = {str(pytestconfig.rootpath)!r}\n{START}")
        return window

    yield start
    for window in windows:
        window.close()


@pytest.fixture(scope="session")
def shared_window(open_window):
    return open_window()


@pytest.fixture
def blender(shared_window):
    """A window with an empty scene, a camera and a grey world. No test may leave a traceback in its console."""
    shared_window("bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)")
    shared_window(EMPTY)
    start = len(shared_window.log.read_text())
    yield shared_window
    assert "Traceback" not in shared_window.log.read_text()[start:], shared_window.log.read_text()[start:]
