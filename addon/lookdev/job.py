"""Starts a comparison from the open file. A second Blender does the work on a copy, so nothing here changes."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from irradia.blender import BACKEND
from irradia.errors import IrradiaError
from irradia.lookdev.report import Report
from irradia.tasks import Task

from .. import identity
from ..engine import viewport, worker
from ..export.region import read_camera
from ..second_blender import launcher

_PAUSE = "the comparison"

latest: Task | None = None  # its result is the Report and its folder


def _view(context: bpy.types.Context) -> tuple[dict[str, Any], float]:
    """The 3D view's camera and the objects that it hides; then its aspect ratio."""
    space = context.space_data
    if not (space and space.type == "VIEW_3D"):
        raise IrradiaError("Comparing the current view needs a 3D view.")
    region = [region for region in context.area.regions if region.type == "WINDOW"][-1]
    camera = read_camera(region.data, np.array([[-1, -1], [1, 1]]))
    hidden = [obj.name_full for obj in context.view_layer.objects if not obj.visible_get(viewport=space)]
    view = {name: getattr(camera, name) for name in ("window", "orthographic", "clip_m")}
    view |= {"world_from_camera": camera.world_from_camera.tolist(), "hidden": hidden}
    return view, region.width / region.height


def _save_copy(folder: Path) -> dict[str, str]:
    """Returns, by name, the files with the pixels of images that were painted but not saved."""
    painted = {}
    for index, image in enumerate(bpy.data.images):
        if image.is_dirty and image.source in ("FILE", "GENERATED"):
            pixels = np.empty(len(image.pixels), np.float32)
            image.pixels.foreach_get(pixels)
            painted[image.name_full] = str(folder / f"{index}.npy")
            np.save(painted[image.name_full], pixels)
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "copy.blend"), copy=True, compress=False, relative_remap=True)
    return painted


def start(context: bpy.types.Context, from_view: bool = False, output: Path | None = None) -> Task:
    global latest
    if latest and latest.is_running:
        raise IrradiaError("A comparison is already running.")
    scene, settings, launch = context.scene, worker.required_settings(), launcher()
    view, aspect = _view(context) if from_view else (None, scene.render.resolution_x / scene.render.resolution_y)
    if not (view or scene.camera):
        raise IrradiaError("The scene has no camera. Compare the current view instead.")
    longest, cycles = scene.irradia.compare_size, context.preferences.addons.get("cycles")
    results = output or identity.cache_folder() / "comparison"
    folder = Path(tempfile.mkdtemp(dir=bpy.app.tempdir))
    try:
        job = {
            "command": "compare",
            "scene": str(folder / "copy.blend"),
            "title": Path(bpy.data.filepath).stem or "Untitled",
            "within": [scene.name, context.view_layer.name],
            "output": str(results),
            "size": [max(round(longest * min(ratio, 1)), 4) for ratio in (aspect, 1 / aspect)],
            "view": view,
            "cycles_device": cycles.preferences.compute_device_type if cycles else "NONE",
            "painted": _save_copy(folder),
        }
    except BaseException:
        shutil.rmtree(folder)
        raise
    (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
    variables = {"IRRADIA_PYTHON": settings.python, "IRRADIA_DEVICE": settings.device}
    variables |= {} if settings.online else {"IRRADIA_OFFLINE": "1"}

    def work(task: Task) -> tuple[Report, Path]:
        viewport.pauses.add(_PAUSE)  # refinement would slow both engines, and spoil their times
        try:
            script, arguments = Path(__file__).parents[1] / "headless.py", [str(BACKEND), str(folder / "job.json")]
            launch(script, arguments, check_cancel=task.check_cancel, listen=task.listen, variables=variables)
        finally:
            viewport.pauses.discard(_PAUSE)
            shutil.rmtree(folder, ignore_errors=True)
        return Report.load(results), results

    latest = Task(work)
    return latest


def cancel() -> None:
    global latest
    if latest:
        latest.cancel()
    latest = None
