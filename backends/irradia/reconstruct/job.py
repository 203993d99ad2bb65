"""What a reconstruction is asked for and gives back, and the call that runs one in a process of its own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import IrradiaError
from ..formats import ending_of
from ..worker.calls import call

CHOICES = {"quality": ["draft", "standard", "high"], "geometry": ["auto", "builtin", "network"]}
CHOICES["head"] = ["irradia", "checkpoint"]
LIMITS = {"budget": (100, 20_000_000), "max_size": (64, 4096), "holdout": (2, 10**6), "steps": (0, 10**6)}
DEFAULT_SIZE = 1600
_PATHS = ("output", "colmap", "report", "work")


@dataclass
class Job:
    inputs: Sequence[Path]  # photos, videos, folders of them, a COLMAP model or a transforms.json
    output: Path
    quality: str = "standard"
    budget: int | None = None  # splats; by default it follows the number and size of the photos
    max_size: int = DEFAULT_SIZE  # the longer side at which photos are used
    frames: tuple[int, int] | None = None  # the first and last of each video, from 1
    steps: int | None = None  # of refinement in all, in place of the quality's
    holdout: int | None = None
    colmap: Path | None = None
    report: Path | None = None
    work: Path | None = None  # where the stages are kept, in place of the cache
    geometry: str = "auto"  # a network if one is enabled
    adjust: bool | None = None  # whether bundle adjustment follows a network; by default it does before refinement
    head: str = "irradia"  # or the checkpoint's own Gaussian head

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
        ending_of(self.output)

    @property
    def refines(self) -> bool:
        return self.quality != "draft" if self.steps is None else self.steps > 0

    @property
    def adjusts(self) -> bool:
        return self.refines if self.adjust is None else self.adjust


@dataclass
class Result:
    report: dict[str, Any]
    cameras: list[dict[str, Any]]  # each a `Pinhole` as JSON, with its photo's "name" and an undistorted "picture" file
    world_from_model: list[list[float]]  # [4, 4]: stands the splats and cameras upright in Blender's axes


def reconstruct(job: Job, *arguments: Any, **options: Any) -> Result:
    """The rest is as for `irradia.worker.calls.call`. Stages that have finished are kept for the next call.

    `listen` hears "progress" (share, text), "note" and "warning" (text), and "preview" (a PLY file, world_from_model).
    """
    return Result(**call("reconstruct.pipeline", vars(job), *arguments, **options))
