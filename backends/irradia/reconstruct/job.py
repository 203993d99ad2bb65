"""What a reconstruction is asked for and gives back, and the call that runs one in a process of its own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import IrradiaError
from ..worker.calls import call

CHOICES = {"quality": ["draft", "standard", "high"], "geometry": ["auto", "builtin", "network"]}
CHOICES |= {"head": ["irradia", "checkpoint"], "mode": ["auto", "photos", "panoramas", "person"]}
CHOICES |= {"format": ["ply", "spz"]}
LIMITS = {"budget": (100, 20_000_000), "max_size": (64, 4096), "holdout": (2, 10**6), "steps": (0, 10**6)}
DEFAULT_SIZE, PERSON_SIZE, CAMERA_HEIGHT_M = 1600, 2072, 1.6
_PATHS = ("output", "colmap", "report", "work")


def _number(name: str, value: float | str, unit: str = "metres", least: float = 1e-3) -> float:
    with suppress(ValueError, TypeError):
        if least <= float(value) <= 1e4:
            return float(value)
    raise IrradiaError(f"The {name} must be a number of {unit}, from {least:,} to 10,000.")


@dataclass
class Job:
    inputs: Sequence[Path]  # photos, videos, folders of them, a COLMAP model or a transforms.json
    output: Path  # a splat file; or for a person, a folder
    quality: str = "standard"
    budget: int | None = None  # splats; by default it follows the number and size of the photos
    max_size: int | None = None  # the longer side at which photos are used, or the part of a frame that a person fills
    frames: tuple[int, int] | None = None  # the first and last of each video, from 1
    steps: int | None = None  # of refinement in all, in place of the quality's
    holdout: int | None = None
    colmap: Path | None = None
    report: Path | None = None
    work: Path | None = None  # where the stages are kept, in place of the cache
    geometry: str = "auto"  # a network if one is enabled
    adjust: bool | None = None  # whether bundle adjustment follows a network; by default it does before refinement
    head: str = "irradia"  # or the checkpoint's own Gaussian head
    mode: str = "auto"  # or what the pictures are
    camera_height: float | None = None  # of panoramas over the floor, in metres. By default a network's scale stays
    known_length: tuple[str, str, float] | None = None  # two photos' names, and the metres between their cameras
    points: bool = False  # a coloured point cloud, in place of splats
    offsets: dict[str, float] | None = None  # of a person's videos, by name: the seconds that each started late
    fps: float | None = None  # of a person's folders of pictures
    format: str = "ply"  # of a person's frames
    cluster: str | None = None  # HOST:PORT of a Ray cluster, for a person's frames or a network's chunks

    def __post_init__(self) -> None:
        given = [self.inputs] if isinstance(self.inputs, str | os.PathLike) else self.inputs
        self.inputs, self.quality = [Path(each).absolute() for each in given], self.quality.lower()
        self.frames = self.frames and (self.frames[0], self.frames[1])
        for name in _PATHS:
            setattr(self, name, getattr(self, name) and Path(getattr(self, name)).absolute())
        for name, (least, most) in LIMITS.items():
            if (value := getattr(self, name)) is not None and not (isinstance(value, int) and least <= value <= most):
                raise IrradiaError(f"The {name.replace('_', ' ')} must be a whole number from {least:,} to {most:,}.")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise IrradiaError(f"The {name} must be one of {', '.join(choices)}.")
        if self.camera_height is not None:
            self.camera_height = _number("camera height", self.camera_height)
        if self.known_length:
            one, other, length = self.known_length
            self.known_length = str(one), str(other), _number("known length", length)
        self.fps = None if self.fps is None else _number("frame rate", self.fps, "frames a second")
        offsets = sorted(dict(self.offsets or ()).items())
        self.offsets = {name: _number("offset", value, "seconds", -10_000) for name, value in offsets}
        self._check_mode()

    def _check_mode(self) -> None:
        from ..formats import ENDINGS, ending_of  # here, as the add-on's start must not wait for NumPy

        is_file = self.output.name.lower().endswith(ENDINGS)
        if self.is_sequence and is_file and not self.output.is_dir():
            raise IrradiaError(
                f"A person gets a file for each frame, so the output is a folder, not {self.output.name}."
            )
        if self.is_sequence and (self.camera_height or self.adjust):
            raise IrradiaError("A camera's height and bundle adjustment after a network do not apply to a person.")
        if not self.is_sequence and (self.offsets or self.fps or self.format != "ply" or not self.output.suffix):
            raise IrradiaError("Offsets, a frame rate, a format and a folder as output are for the person mode.")
        if not self.is_sequence:
            ending_of(self.output)

    @property
    def is_sequence(self) -> bool:
        return self.mode == "person"

    @property
    def longest(self) -> int:
        return self.max_size or (PERSON_SIZE if self.is_sequence else DEFAULT_SIZE)

    @property
    def refines(self) -> bool:
        return not self.points and (self.quality != "draft" if self.steps is None else self.steps > 0)

    @property
    def adjusts(self) -> bool:
        return self.refines if self.adjust is None else self.adjust


@dataclass
class Result:
    report: dict[str, Any]
    # Each has its photo's "name": a `Pinhole` as JSON, with an undistorted "picture" file; or a panorama's `Sphere`.
    cameras: list[dict[str, Any]]
    world_from_model: list[list[float]]  # [4, 4]: stands the splats and cameras upright in Blender's axes


def reconstruct(job: Job, *arguments: Any, **options: Any) -> Result:
    """The rest is as for `irradia.worker.calls.call`. Stages that have finished are kept for the next call.

    `listen` hears "progress" (share, text), "note" and "warning" (text), and "preview" (a PLY file, world_from_model).
    """
    module = "reconstruct.person.sequence" if job.is_sequence else "reconstruct.pipeline"
    return Result(**call(module, vars(job), *arguments, **options))
