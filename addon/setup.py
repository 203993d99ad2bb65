"""Set-up and diagnosis as the panels see them: at most one task, and what the last one found."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from irradia.errors import IrradiaError
from irradia.setup import builds
from irradia.setup.environment import Environment, TorchUnreachableError
from irradia.tasks import Task

from . import later
from .engine import worker

PIP = Path(__file__).resolve().parents[1] / "pip.whl"  # the zip brings it, as not every Blender has pip


@dataclass
class Status:
    task: Task | None = None
    diagnosis: later.doctor.Diagnosis | None = None
    probe: Task | None = None  # finds the build; a sleeping GPU takes seconds to answer
    fallback: builds.Build | None = None  # offered once the best build has proved out of reach

    @property
    def is_busy(self) -> bool:
        return bool(self.task and self.task.is_running)


status = Status()


def probe() -> Task:
    status.probe = status.probe or Task(lambda _: builds.choose(builds.find_gpu()))
    return status.probe


def _environment() -> Environment:
    if not worker.environment:
        raise IrradiaError("Irradia was installed with pip, so its worker needs no set-up.")
    return worker.environment


def _start(work: Callable[[Task], None]) -> Task:
    if status.is_busy:
        raise IrradiaError("Set-up is already running.")
    status.diagnosis, status.task = None, Task(work)
    return status.task


def set_up(wheels: Path | None = None, repair: bool = False) -> Task:
    """Online, or from a folder of wheels. It goes on from where an earlier one stopped."""
    environment, (_, device, online) = _environment(), worker.settings()
    if not (wheels or online):
        if repair or environment.state != "outdated":
            raise IrradiaError("Set-up needs Allow Online Access, under Preferences > System, or a folder of wheels.")
        wheels = PIP.parent  # after Blender has moved, the packages are all there already
    if not status.is_busy:
        worker.stop()  # Windows cannot replace a library that is in use

    def work(task: Task) -> None:
        build = status.fallback or builds.choose(builds.find_gpu())
        try:
            environment.set_up(task, build, PIP, wheels, ["gsplat"] * builds.gsplat_can_run(build), repair)
        except TorchUnreachableError as error:
            status.fallback = build.from_pypi
            raise IrradiaError(
                f"{error} Press the button again to take PyPI's, for {build.from_pypi.label}."
            ) from error
        task.report(0.9, "Rendering a test picture")
        status.diagnosis = later.doctor.diagnose(str(environment.python), device, online, task.check_cancel)
        status.fallback = status.probe = None

    return _start(work)


def remove() -> Task:
    environment = _environment()
    worker.stop()

    def work(task: Task) -> None:
        task.report(0.5, "Removing")
        environment.remove()

    return _start(work)


def check() -> Task:
    settings = worker.required_settings()

    def work(task: Task) -> None:
        task.report(0.5, "Rendering a test picture")
        status.diagnosis = later.doctor.diagnose(*settings, task.check_cancel)

    return _start(work)


def cancel() -> None:
    status.fallback = None
    if status.task:
        status.task.cancel()
