"""Compares the two engines on the open file. It changes that file freely, so it runs only in a second Blender."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.files import replacing
from irradia.lookdev import metrics
from irradia.lookdev.report import PICTURES, Report
from irradia.scene.data import Array
from irradia.setup.doctor import render_furnace

from ..engine import worker
from ..export import differences
from . import pictures, reference

MAX_PIXELS = 2**25  # 8K
FILES = ("irradia.exr", "cycles.exr", *(f"{name}.png" for name in PICTURES), "report.html", "report.json")
_NAMED_MATERIALS = 8


def _look_through(view: dict[str, Any]) -> None:
    scene, data = bpy.context.scene, bpy.data.cameras.new("View")
    (left, right, bottom, top), (near, far) = view["window"], view["clip_m"]
    data.type, data.sensor_fit = "ORTHO" if view["orthographic"] else "PERSP", "HORIZONTAL"
    data.ortho_scale, data.lens = right - left, data.sensor_width / (right - left)
    data.shift_x, data.shift_y = (left + right) / 2 / (right - left), (bottom + top) / 2 / (right - left)
    # An orthographic view also sees what is behind it, which a camera cannot.
    matrix, back = np.array(view["world_from_camera"]), max(1e-3 - near, 0) * view["orthographic"]
    matrix[:3, 3] += back * matrix[:3, 2]
    data.clip_start, data.clip_end = near + back, far + back
    scene.camera = bpy.data.objects.new("View", data)
    scene.camera.matrix_world = matrix.T.tolist()
    scene.collection.objects.link(scene.camera)
    scene.timeline_markers.clear()  # they can switch cameras
    scene.render.pixel_aspect_x = scene.render.pixel_aspect_y = 1
    hidden = set(view["hidden"])
    for obj in list(scene.objects):
        obj.hide_render |= obj.name_full in hidden


def _prepare(job: dict[str, Any]) -> None:
    """Leaves the plain picture of one view layer, in a format that loses nothing."""
    scene = bpy.context.scene
    render = scene.render
    if render.resolution_x * render.resolution_y * (render.resolution_percentage / 100) ** 2 > MAX_PIXELS:
        raise IrradiaError(f"A comparison takes at most {MAX_PIXELS // 2**20} megapixels. Choose a smaller size.")
    render.use_compositing = render.use_sequencer = render.use_border = render.use_multiview = False
    render.use_stamp = render.use_persistent_data = render.use_freestyle = False
    render.dither_intensity, settings = 0, render.image_settings
    pictures.use_format(scene, Path("linear.exr"))
    settings.color_management, settings.exr_codec, settings.color_depth = "FOLLOW_SCENE", "ZIP", "32"
    render.use_single_layer = False
    for layer in scene.view_layers:
        layer.use = layer == bpy.context.view_layer
    for image in bpy.data.images:
        if path := job.get("painted", {}).get(image.name_full):
            image.pixels.foreach_set(np.load(path))
            image.pack()
    if job.get("view"):
        _look_through(job["view"])


def _worst_materials(error: Array, scratch: Path) -> list[dict[str, Any]]:
    indices, names = reference.material_map(scratch)
    areas, errors = np.bincount(indices.ravel()), np.bincount(indices.ravel(), error.ravel())
    return [
        {
            "name": names[index],
            "error_share": errors[index] / errors.sum(),
            "pixel_share": areas[index] / error.size,
            "flip": errors[index] / areas[index],
        }
        for index in np.argsort(-errors)[:_NAMED_MATERIALS]
        if errors[index] > 0
    ]


def _measure(job: dict[str, Any], folder: Path, tell: Callable[[float, str], None]) -> Report:
    scene, process = bpy.context.scene, worker.get()
    tell(0.0, "Starting the worker")
    render_furnace(process, lambda: None)  # so that start-up is not timed
    tell(0.05, "Rendering with Irradia")
    seconds = pictures.render_to(folder / "irradia.exr")
    ours, found = pictures.displayed(pictures.read(folder / "irradia.exr"), folder), differences.latest(scene)
    worker.stop()

    tell(0.1, "Looking for an earlier reference")
    device = reference.use_cycles(job.get("cycles_device", "OPTIX" if process.device.startswith("CUDA") else "NONE"))
    references, samples = reference.References(device, folder), job.get("samples") or scene.irradia.compare_samples

    def count(stats: str, *_: Any) -> None:
        if done := re.search(r"Sample (\d+)/", stats):
            tell(0.15 + 0.65 * int(done[1]) / samples, f"Cycles reference: sample {done[1]}/{samples}")

    bpy.app.handlers.render_stats.append(count)
    path, reference_seconds, reused = references.picture(samples, True, lambda: tell(0.15, "Cycles reference"))
    bpy.app.handlers.render_stats.remove(count)
    shutil.copyfile(path, folder / "cycles.exr")
    theirs = pictures.displayed(pictures.read(path), folder)
    error = metrics.flip(theirs, ours)
    flip = float(error.mean())

    # Beyond a quarter of the reference's samples, its own noise would hide any gain.
    counts, times, errors = [], [], []
    for rung in (2**power for power in range((samples // 4).bit_length())):
        path, took, _ = references.picture(rung, False, lambda: tell(0.8, "Finding Cycles' samples for this error"))
        counts.append(rung)
        times.append(took)
        errors.append(float(metrics.flip(theirs, pictures.displayed(pictures.read(path), folder)).mean()))
        if errors[-1] <= flip:
            break

    tell(0.95, "Writing the report")
    for name, colors in zip(PICTURES, (ours, theirs, metrics.heat_map(error)), strict=True):
        pictures.write(folder / f"{name}.png", colors)
    return Report(
        scene=job.get("title") or Path(job["scene"]).stem,
        size=list(error.shape[::-1]),
        quality=scene.irradia.quality,
        flip=flip,
        psnr=metrics.psnr(theirs, ours),
        irradia_seconds=seconds,
        irradia_device=process.device,
        cycles_seconds=reference_seconds,
        cycles_samples=samples,
        cycles_device=device,
        reference_reused=reused,
        equal_error_samples=metrics.at_error(flip, errors, counts),
        equal_error_seconds=metrics.at_error(flip, errors, times),
        equal_error_bound="at most" if errors[0] <= flip else "about" if errors[-1] <= flip else "more than",
        materials=_worst_materials(error, folder),
        differences=list(map(str, found or ())),
    )


def compare(job: dict[str, Any], tell: Callable[[float, str], None]) -> Report:
    """Writes FILES into the job's output folder, and only once all of them are ready."""
    output = Path(job["output"])
    output.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=output).close()  # a folder that cannot be written fails now, not after the renders
    _prepare(job)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as together:
        report = _measure(job, Path(scratch), tell)
        report.save(Path(scratch))
        for name in FILES:
            shutil.copyfile(Path(scratch, name), together.enter_context(replacing(output / name)))
    return report
