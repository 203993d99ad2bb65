import importlib.util
import runpy
from pathlib import Path

import bpy
import pytest

if not importlib.util.find_spec("irradia_addon"):  # inside a Blender executable
    root = Path(__file__).resolve().parents[2]
    load_package = runpy.run_path(str(root / "addon/headless.py"))["load_package"]
    load_package("irradia", root / "backends/irradia")
    load_package("irradia_addon", root / "addon")

import irradia_addon


@pytest.fixture(scope="session", autouse=True)
def addon():
    irradia_addon.register()
    yield
    irradia_addon.unregister()


@pytest.fixture(autouse=True)
def scene(addon):
    """An empty scene with a black world, and a camera that looks down at the origin."""
    from studio import add_camera, set_world

    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = 64, 48
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.use_adaptive_sampling = 128, False, False
    scene.irradia.quality = "HIGH"
    add_camera()
    set_world(0)
    return scene
