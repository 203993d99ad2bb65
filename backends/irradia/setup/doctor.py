"""Examines a worker's Python by rendering with it. The panel and `irradia doctor` both show the result."""

from __future__ import annotations

import platform
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .. import __version__
from ..errors import IrradiaError
from ..scene.data import Camera, Mesh, Model, Scene, Tile, View
from ..scene.program import compile_shader
from ..scene.surface import shader
from ..worker.client import Worker
from . import builds

_REINSTALL = "Press Repair in the add-on's preferences, or install the packages again in a Python of your own."


@dataclass
class Diagnosis:
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[tuple[str, str]] = field(default_factory=list)  # what is wrong, and what to do
    works: bool = False

    def lines(self) -> list[str]:
        advice = [line for what, remedy in self.problems for line in (f"Problem: {what}", f"What to do: {remedy}")]
        return [f"{name}: {value}" for name, value in self.facts.items()] + (advice or ["No problems found."])


def render_furnace(worker: Worker, check_cancel: Callable[[], None]) -> float:
    """The brightness of a white groove under a white sky, which should be 1. It also compiles the kernels."""
    positions = np.array([[x, y, abs(x) - 3] for x in (-1, 0, 1) for y in (-1, 1)], np.float32)
    groove = Mesh(positions, np.array([[0, 2, 1], [1, 2, 3], [2, 4, 3], [3, 4, 5]], np.uint32), np.zeros(4, np.int32))
    model = Model("groove", groove, [0], np.eye(4, dtype=np.float32)[None])
    scene = Scene([model], [compile_shader(shader(diffuse=1))], [], compile_shader(shader(emission=1)))
    level = 0.0
    for event in worker.render(scene, View(Camera(np.eye(4), (-0.2, 0.2, -0.2, 0.2)), (32, 32)), "furnace"):
        check_cancel()
        level = float(event.passes["color"][..., :3].mean()) if isinstance(event, Tile) else level
    return level


def diagnose(python: str, device: str, online: bool, check_cancel: Callable[[], None] = lambda: None) -> Diagnosis:
    found, gpu = Diagnosis(), builds.find_gpu()
    found.facts = {"Irradia": __version__, "System": f"{platform.system()} {platform.machine()}", "Worker": python}
    found.facts["GPU"] = f"{gpu.name}, capability {gpu.capability}, driver {gpu.driver}" if gpu else "no NVIDIA card"
    try:
        worker = Worker(python, device, online)
        try:
            level = render_furnace(worker, check_cancel)
        finally:
            worker.close()
    except IrradiaError as error:
        is_device = "CUDA was asked for" in str(error)
        found.problems.append((str(error), "Set the device to Automatic or CPU." if is_device else _REINSTALL))
        return found
    found.facts |= {"Device": worker.device} | worker.versions
    found.works = abs(level - 1) < 0.1
    if not found.works:
        found.problems.append((f"A test picture's brightness is {level:.2f}, and should be 1.", _REINSTALL))
    if gpu and device != "cpu" and worker.device.startswith("CPU"):
        build = builds.choose(gpu)
        remedy = f"{build.advice} Then press Repair." if gpu.capability >= builds.OLDEST_CARD else build.advice
        if not build.advice:
            remedy = f"It needs torch for {build.label}, which Repair installs. If it has that, reinstall its driver."
        found.problems.append((f"The {gpu.name} is not in use: the device is the {worker.device}.", remedy))
    return found
