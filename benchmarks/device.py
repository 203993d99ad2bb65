"""python -m benchmarks.device [--quick]

Times each stage on the device that IRRADIA_DEVICE picks, on generated input. Needs no Blender.
"""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from irradia.files import WEIGHTS
from irradia.gi.arrays import DEVICE_NAME
from irradia.gi.model import Model
from irradia.gi.renderer import Renderer
from irradia.gi.training.scenes import generate
from irradia.gi.viewport import Viewport
from irradia.reconstruct import Job
from irradia.reconstruct.pipeline import Pipeline
from irradia.scene.data import Scene, View

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import photo_samples


def median_s(work: Callable[[], object], repeats: int) -> float:
    """The first run compiles, and does not count. Each ends with its result in this process's memory."""
    stamps = [(work(), time.perf_counter())[1] for _ in range(repeats + 1)]
    return float(np.median(np.diff(stamps)))


def rendering(size: tuple[int, int], repeats: int) -> None:
    (scene, camera), steps = generate(10_000), count(1)
    left, right, bottom, top = camera.window
    camera = replace(camera, window=(left, right, bottom * size[1] / size[0], top * size[1] / size[0]))
    viewport = Viewport(renderer := Renderer(Model.load(WEIGHTS)))

    def moved() -> tuple[Scene, View]:
        matrix = camera.world_from_camera.copy()
        matrix[2, 3] += 0.002 * next(steps)
        return scene, View(replace(camera, world_from_camera=matrix), size)

    def edited() -> tuple[Scene, View]:
        return replace(scene, limits=replace(scene.limits, clamp_indirect=10.0 + next(steps))), View(camera, size)

    def live(change: Callable[[], tuple[Scene, View]]) -> None:
        widths.append(next(filter(None, viewport.frames(*change()))).color.shape[1])

    def final(change: Callable[[], tuple[Scene, View]]) -> None:
        list(renderer.render(*change()))

    widths: list[int] = []
    next(frame for frame in viewport.frames(*moved()) if frame and frame.samples)  # from which it learns its pace
    for name, change in (("a camera move", moved), ("an edit", edited)):
        rate = 1 / median_s(partial(live, change), 4 * repeats)
        print(f"| Viewport after {name} | {rate:.1f} frames a second, {widths[-1]} of {size[0]} pixels wide |")
        print(f"| F12 at Standard after {name} | {median_s(partial(final, change), repeats):.2f} s |")


def reconstruction(views: int, size: tuple[int, int], steps: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        photos = photo_samples.write(Path(name, "photos"), photo_samples.arc(views, size))
        report = Pipeline(Job([photos], Path(name, "a.ply"), steps=steps, holdout=8, work=Path(name))).run().report
    stages = ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in report["seconds"].items() if seconds)
    print(f"| {views} photos of {size[0]} pixels, {steps} steps | {report['psnr']:.2f} dB; {stages} |")


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    print(f"| {DEVICE_NAME} | |")
    rendering(*(((320, 180), 1) if quick else ((1920, 1080), 3)))
    reconstruction(*((9, (288, 216), 50) if quick else (24, (1000, 750), 7000)))
