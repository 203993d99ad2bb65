"""Opens the benchmark's scenes, and keeps converged Cycles pictures of them."""

from __future__ import annotations

import math
import time
from pathlib import Path

import bpy
from mathutils import Matrix

FULL, COARSE = (1280, 720), (320, 180)
PATH_FRAMES = 6
SAMPLES = 128
_STEP = Matrix.Translation((0.004, 0, 0)) @ Matrix.Rotation(math.radians(0.15), 4, "Y")


def open_scene(path: Path, size: tuple[int, int]) -> bpy.types.Scene:
    bpy.ops.wm.open_mainfile(filepath=str(path), use_scripts=False)
    scene = bpy.context.scene
    scene.camera.animation_data_clear()  # or a render would put it back
    render = scene.render
    (render.resolution_x, render.resolution_y), render.resolution_percentage = size, 100
    render.use_persistent_data, render.threads_mode, render.dither_intensity = True, "AUTO", 0
    render.use_compositing = render.use_sequencer = render.film_transparent = render.use_border = False
    if bpy.app.version >= (5, 0):
        render.image_settings.media_type = "IMAGE"
    settings = render.image_settings
    settings.file_format, settings.color_mode, settings.color_depth = "PNG", "RGB", "8"
    return scene


def use_cycles(samples: int, best_denoiser: bool = True, seed: int = 0) -> None:
    scene = bpy.context.scene
    scene.render.engine, cycles = "CYCLES", scene.cycles
    cycles.device, cycles.samples, cycles.seed, cycles.time_limit = "CPU", samples, seed, 0
    cycles.use_adaptive_sampling, cycles.use_denoising, cycles.denoiser = False, True, "OPENIMAGEDENOISE"
    cycles.denoising_quality, cycles.denoising_prefilter = ("HIGH", "ACCURATE") if best_denoiser else ("FAST", "FAST")


def step_camera() -> None:
    """One frame along the slow path: 4 mm sideways and 0.15° round."""
    camera = bpy.context.scene.camera
    camera.matrix_world = camera.matrix_world @ _STEP
    bpy.context.view_layer.update()


def render(picture: Path) -> float:
    """Returns the seconds that it took."""
    started = time.perf_counter()
    bpy.ops.render.render()
    seconds = time.perf_counter() - started
    bpy.data.images["Render Result"].save_render(str(picture))
    return seconds


def converged(path: Path, folder: Path) -> tuple[Path, list[Path]]:
    """The full-size picture, and the coarse ones along the path. Renders those that the folder lacks."""
    still, frames = folder / f"{path.stem}.png", [folder / f"{path.stem}.{i}.png" for i in range(PATH_FRAMES)]
    for size, pictures in ((FULL, [still]), (COARSE, frames)):
        if not pictures[-1].exists():
            open_scene(path, size)
            use_cycles(SAMPLES, seed=977)
            for picture in pictures:
                render(picture)
                step_camera()
    return still, frames


def eevee(path: Path, folder: Path) -> Path:
    """With ray tracing on, and no light probes baked."""
    picture = folder / f"{path.stem}.eevee.png"
    if not picture.exists():
        scene = open_scene(path, FULL)
        scene.render.engine = "BLENDER_EEVEE" if bpy.app.version >= (5, 0) else "BLENDER_EEVEE_NEXT"
        scene.eevee.taa_render_samples, scene.eevee.use_raytracing = 16, True
        render(picture)
    return picture
