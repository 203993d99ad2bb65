"""Measures the live viewport at 1280 x 720 on the CPU, beside F12, Cycles and EEVEE.

    python -m benchmarks.viewport SCENES [REFERENCES]

SCENES is a folder of .blend files. REFERENCES keeps the converged Cycles pictures and EEVEE's, which
take most of an hour on two cores the first time. Without it, only times are measured. Latencies run from
the change to the frame's arrival in Blender's process, with no window: software OpenGL would take the
worker's cores. The callbacks are then timed in a real window, during an orbit with the mouse.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

import irradia_addon
from benchmarks import references
from benchmarks.references import COARSE, FULL, open_scene
from irradia.lookdev.metrics import flip
from irradia.scene.data import Array, Frame, Scene, View
from irradia.worker.client import Live
from irradia_addon.engine import worker
from irradia_addon.export.scene import Exporter
from irradia_addon.export.view import read_view
from irradia_addon.lookdev import pictures
from tools.desktop import Window

RESTS_S = [0.0, 0.0, 0.0, 0.1, 0.3, 0.7, 1.5]  # before each timed change, so that some interrupt refinement
MINUTE_S = 60
ENDLESS = 2**20

TIME_CALLBACKS = """
import time, irradia_addon
from irradia_addon.engine.viewport import Viewport, viewports
irradia_addon.register()
times = []
def timed(method):
    def call(*arguments):
        started = time.perf_counter(), time.thread_time()
        method(*arguments)
        times.append((time.perf_counter() - started[0], time.thread_time() - started[1]))
    return call
Viewport.update, Viewport.draw = timed(Viewport.update), timed(Viewport.draw)
"""
LOOK_FROM_CAMERA = """
view, camera = space.region_3d, scene.camera.matrix_world
view.view_perspective, view.view_distance, view.view_rotation = "PERSP", 1, camera.to_quaternion()
view.view_location = camera.translation - camera.col[2].xyz.normalized()
bpy.ops.irradia.toggle_viewport()
"""


class Capture(bpy.types.RenderEngine):
    """Exports what F12 would see, which is also what the references show."""

    bl_idname = bl_label = "CAPTURE"
    bl_use_shading_nodes_custom = False
    scenes: list[Scene] = []

    def render(self, depsgraph: bpy.types.Depsgraph) -> None:
        Capture.scenes[:] = [Exporter().export(depsgraph, lambda: None)[0]]


def camera_view() -> View:
    return read_view(bpy.context.evaluated_depsgraph_get(), bpy.context.scene.camera)


def first_frame(live: Live, scene: Scene, view: View, started: float | None = None) -> tuple[Frame, float]:
    started = started or time.perf_counter()
    live.show(scene, view, ENDLESS)
    while not (live.is_current and (frame := live.frame)):
        assert not live.worker.failure, live.worker.failure
        time.sleep(0.001)
    assert frame.color.shape[1] >= COARSE[0]
    return frame, time.perf_counter() - started


def turned(view: View, degrees: float) -> View:
    """Orbits about the point a metre ahead."""
    ahead = Matrix.Translation((0, 0, -1))
    orbit = np.array(ahead @ Matrix.Rotation(math.radians(degrees), 4, "Y") @ ahead.inverted())
    return replace(view, camera=replace(view.camera, world_from_camera=view.camera.world_from_camera @ orbit))


def brighten() -> None:
    """Every lamp, glowing material and world."""
    for light in bpy.data.lights:
        light.energy *= 1.1
    for owner in (*bpy.data.materials, *bpy.data.worlds):
        for node in owner.node_tree.nodes if owner.node_tree else ():
            if node.type in ("EMISSION", "BACKGROUND"):
                node.inputs["Strength"].default_value *= 1.1
            elif node.type == "BSDF_PRINCIPLED" and any(node.inputs["Emission Color"].default_value[:3]):
                node.inputs["Emission Strength"].default_value *= 1.1


def edit_latency(live: Live) -> float:
    """The edit's export is included."""
    exporter, view, seconds = Exporter(), camera_view(), []
    bpy.app.handlers.depsgraph_update_post.append(lambda _, depsgraph: exporter.forget_changes(depsgraph))
    keys = set()
    for rest in [0.0, *RESTS_S]:
        time.sleep(rest)
        started = time.perf_counter()
        brighten()
        scene, _ = exporter.export(bpy.context.evaluated_depsgraph_get(), lambda: None)
        seconds.append(first_frame(live, scene, view, started)[1])
        keys.add(scene.key)
    assert len(keys) == len(seconds), "an edit changed nothing"
    bpy.app.handlers.depsgraph_update_post.pop()
    return median(seconds[1:])


def exported(path: Path) -> tuple[Scene, View]:
    open_scene(path, FULL).render.engine = Capture.bl_idname
    bpy.ops.render.render()
    return Capture.scenes[0], camera_view()


def latencies(path: Path) -> dict[str, float]:
    (scene, view), live, seconds = exported(path), Live(worker.get()), []
    first_frame(live, scene, view)
    for index, rest in enumerate(RESTS_S * 2):
        time.sleep(rest)
        seconds.append(first_frame(live, scene, turned(view, 14 - index))[1])
    row = {"camera_s": median(seconds), "light_s": edit_latency(live)}
    live.close()
    return row


def flicker(frames: list[Array], converged: list[Array]) -> float:
    """The mean error of the change from each frame to the next, in levels of 255."""
    return float(255 * abs(np.diff(np.array(frames) - np.array(converged), axis=0)).mean())


def measure(path: Path, folder: Path, scratch: Path) -> dict[str, float]:
    still, along = references.converged(path, folder)
    truth, row, picture = pictures.read(still)[..., :3], {}, scratch / "picture.png"

    def error(colors: Array) -> float:
        return float(flip(truth, colors[..., :3]).mean())

    row["eevee_flip"] = error(pictures.read(references.eevee(path, folder)))
    (scene, view), blender_scene = exported(path), bpy.context.scene
    home = blender_scene.camera.matrix_world.copy()

    # F12's time is that after a camera move, its best: the scene and the transport are at hand.
    blender_scene.render.engine = "IRRADIA"
    for blender_scene.irradia.quality in ("STANDARD", "HIGH"):
        name = blender_scene.irradia.quality.lower()
        if name == "standard":
            references.step_camera()
            references.render(picture)
            blender_scene.camera.matrix_world = home
        row[f"{name}_s"], row[f"{name}_flip"] = references.render(picture), error(pictures.read(picture))

    live = Live(worker.get())
    first_frame(live, scene, turned(view, 1))
    started, shown = time.perf_counter(), list[tuple[float, Frame]]()
    frame, _ = first_frame(live, scene, view)
    while (elapsed := time.perf_counter() - started) < MINUTE_S:
        if live.frame and live.frame is not frame and (frame := live.frame).samples:
            shown.append((elapsed, frame))
        time.sleep(0.005)
    live.show(scene, view, 0)
    errors = [(elapsed, error(pictures.displayed(frame.color, scratch))) for elapsed, frame in shown]
    row["to_standard_s"] = next((elapsed for elapsed, each in errors if each <= row["standard_flip"]), math.inf)
    row["to_standard_ratio"], row["minute_flip"] = row["to_standard_s"] / row["standard_s"], errors[-1][1]

    def along_path(render: Callable[[], tuple[Array, float]]) -> tuple[float, float]:
        blender_scene.camera.matrix_world, results = home, []
        for _ in along:
            results.append(render())
            references.step_camera()
        converged = [pictures.read(each)[..., :3] for each in along]
        return flicker([colors[..., :3] for colors, _ in results], converged), median(took for _, took in results)

    def ours() -> tuple[Array, float]:
        small = replace(camera_view(), size=COARSE)  # a quick scene would otherwise get more pixels
        frame, took = first_frame(live, scene, small)
        live.show(scene, small, 0)
        return pictures.displayed(frame.color, scratch), took

    def cycles() -> tuple[Array, float]:
        took = references.render(picture)
        return pictures.read(picture), took

    first_frame(live, scene, turned(view, -0.15))
    row["flicker"], row["frame_s"] = along_path(ours)
    live.close()

    # Cycles gets the coarse frame's size, and the fewest samples that take at least our time.
    blender_scene = open_scene(path, COARSE)
    for samples in range(1, 65):
        references.use_cycles(samples, best_denoiser=False)
        row["cycles_flicker"], row["cycles_frame_s"] = along_path(cycles)
        if row["cycles_frame_s"] >= row["frame_s"]:
            break
    return row


def time_callbacks(paths: list[Path], scratch: Path) -> list[dict[str, float]]:
    window, rows = Window(sys.executable, scratch), []
    try:
        window(TIME_CALLBACKS)
        for path in paths:
            window(f"bpy.ops.wm.open_mainfile(filepath={str(path)!r}, load_ui=False)")
            window("space.shading.type = 'SOLID'")
            window.until("not viewports")
            window(LOOK_FROM_CAMERA)
            window.until("viewports and viewports[0].live.frame and viewports[0].live.frame.samples")
            window.screenshot()
            window("times.clear()")
            window.drag((600, 400), (660, 410), button=2, steps=60)
            wall, own = np.array(window("times")).T
            rows.append({"callback_s": wall.max(), "callback_cpu_s": own.max(), "callback_median_s": np.median(wall)})
    finally:
        window.close()
    return rows


def print_table(rows: dict[str, dict[str, Any]]) -> None:
    columns = list(next(iter(rows.values())))
    rows = rows | {"median": {name: median(row[name] for row in rows.values()) for name in columns}}
    print(" " * 20, *columns)
    for scene, row in rows.items():
        print(f"{scene:20}", *(f"{row[name]:{len(name)}.4f}" for name in columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("references", type=Path, nargs="?")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="of the scenes' names")
    options, rows = parser.parse_args(), {}
    paths = sorted(options.scenes.resolve().glob(f"{options.only}.blend"))
    os.environ["IRRADIA_DEVICE"] = "cpu"
    irradia_addon.register()
    bpy.utils.register_class(Capture)
    with tempfile.TemporaryDirectory() as scratch:
        for path in paths:
            rows[path.stem] = latencies(path)
            if options.references:
                options.references.mkdir(parents=True, exist_ok=True)
                rows[path.stem] |= measure(path, options.references.resolve(), Path(scratch))
            print(path.stem, json.dumps(rows[path.stem]), file=sys.stderr, flush=True)
        bpy.utils.unregister_class(Capture)
        irradia_addon.unregister()
        for row, times in zip(rows.values(), time_callbacks(paths, Path(scratch)), strict=True):
            row |= times
    print_table(rows)


if __name__ == "__main__":
    main()
