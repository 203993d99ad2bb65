"""Bad scenes and a failing worker each give a picture, or a message that names the cause."""

import subprocess
import sys
import threading
import time

import bpy
import numpy as np
import pytest
from studio import add, add_light, assign, link, material, node, render, set_world, warnings

from irradia_addon.engine import final, worker


def test_no_camera(scene):
    bpy.data.objects.remove(scene.camera)
    with pytest.raises(RuntimeError, match=r"(?i)no camera"):
        render()


def test_custom_camera(scene):
    scene.camera.data.type = "CUSTOM"
    with pytest.raises(RuntimeError, match="'Camera' is a custom one"):
        render()


def test_no_lights(scene):
    scene.world = None
    add("cube")
    assert (render() == (0, 0, 0, 1)).all()
    assert "no lights" in warnings()


def test_empty_scene():
    set_world(0.25)
    assert render()[..., :3] == pytest.approx(0.25, rel=1e-3)


@pytest.mark.parametrize("where", ["surface", "world"])
def test_missing_texture(where):
    lost = assign(bpy.data.images.new("lost", 1, 1), source="FILE", filepath="//gone/wood.png")
    if where == "world":
        set_world(lambda tree: node(tree, "TexEnvironment", image=lost))
    else:
        add("cube", material(lambda tree: node(tree, "Emission", {0: node(tree, "TexImage", image=lost)})))
    assert render()[24, 32] == pytest.approx((1, 0, 1, 1), abs=0.01)
    assert "image 'lost' is missing (//gone/wood.png)" in warnings().replace("\\", "/")


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0], ids=["nan", "infinite", "zero area"])
def test_broken_faces_leave_the_rest(bad):
    add_light("SUN")
    add("plane", size=8)
    clean = render()
    mesh = bpy.data.meshes.new("broken")
    mesh.from_pydata([(0, 0, 1), (1, 0, 1), (2, bad, 1), (0, 0, 1)], [], [(0, 1, 2), (0, 1, 3)])
    mesh.vertices.foreach_set("co", np.float32([0, 0, 1, 1, 0, 1, 2, bad, 1, 0, 0, 1]))
    mesh.shade_smooth()
    mesh.materials.append(material(lambda tree: node(tree, "Emission")))
    link("Broken", mesh)
    assert render() == pytest.approx(clean, abs=0.01)
    assert ("Object 'Broken': 1 triangles with NaN" in warnings()) == (bad != 0)


def test_objects_without_faces_or_size():
    set_world(1)
    link("nothing", bpy.data.meshes.new("nothing"))
    add("cube").scale = (0, 0, 0)
    add_light("AREA", size=0)
    add_light("SPOT").scale = (0, 0, 0)
    assert render()[..., :3] == pytest.approx(1, rel=1e-3)


@pytest.fixture
def slow(scene):
    """A scene that takes far longer than any test waits, with the worker warmed up."""
    set_world(1)
    add("monkey")
    small = render()
    scene.render.resolution_x = scene.render.resolution_y = 8000

    def renders_again():
        scene.render.resolution_x, scene.render.resolution_y = 64, 48
        return render() == pytest.approx(small, abs=0.02)

    return renders_again


def test_crash_is_readable_and_the_next_render_works(slow):
    threading.Timer(1, worker.running().process.kill).start()
    with pytest.raises(RuntimeError, match="The worker stopped"):
        bpy.ops.render.render()
    assert slow()


def test_esc_stops_within_a_second(slow, monkeypatch):
    process, original, times = worker.running(), final.render, []

    class WithEsc:
        """Without a window nobody can press the key."""

        def __init__(self, engine):
            self.engine, self.pressed = engine, time.perf_counter() + 1

        def __getattr__(self, name):
            return getattr(self.engine, name)

        def test_break(self):
            return time.perf_counter() > self.pressed

    def interrupted(engine, *rest):
        engine = WithEsc(engine)
        try:
            original(engine, *rest)
        finally:
            times.append(time.perf_counter() - engine.pressed)

    monkeypatch.setattr(final, "render", interrupted)
    bpy.ops.render.render()
    assert 0 < times[0] < 1
    monkeypatch.undo()
    assert slow()
    assert worker.running() is process


def test_a_failed_render_overwrites_nothing(scene, monkeypatch, tmp_path):
    monkeypatch.setattr(final, "read_view", lambda *_: 1 / 0)
    scene.render.engine, scene.render.filepath = "IRRADIA", str(tmp_path / "kept.png")
    (tmp_path / "kept.png").write_text("yesterday's render")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        bpy.ops.render.render(write_still=True)
    assert (tmp_path / "kept.png").read_text() == "yesterday's render"


def test_python_that_cannot_work(monkeypatch, tmp_path):
    monkeypatch.setenv("IRRADIA_PYTHON", str(tmp_path / "python"))
    with pytest.raises(RuntimeError, match="python, does not start"):
        render()


def test_blender_never_imports_torch():
    set_world(1)
    render()
    assert not {"torch", "drjit", "mitsuba"} & set(sys.modules)


@pytest.mark.skipif(bool(bpy.app.binary_path), reason="needs the bpy module")
def test_a_script_that_never_unregisters_still_exits():
    script = "import bpy, irradia_addon; irradia_addon.register(); bpy.context.scene.render.engine = 'IRRADIA'"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
