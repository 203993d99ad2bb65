"""What a reconstruction is asked for and gives back, and the call that runs one in a process of its own."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import processes
from ..errors import IrradiaError
from ..formats import ending_of
from ..messages import Listener
from ..worker.client import worker_command, worker_environment

QUALITIES = ("draft", "standard", "high")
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

    def __post_init__(self) -> None:
        given = [self.inputs] if isinstance(self.inputs, str | os.PathLike) else self.inputs
        self.inputs, self.quality = [Path(each).absolute() for each in given], self.quality.lower()
        self.frames = self.frames and (self.frames[0], self.frames[1])
        for name in _PATHS:
            setattr(self, name, getattr(self, name) and Path(getattr(self, name)).absolute())
        for name, (least, most) in LIMITS.items():
            if (value := getattr(self, name)) is not None and not (isinstance(value, int) and least <= value <= most):
                raise IrradiaError(f"The {name.replace('_', ' ')} must be a whole number from {least:,} to {most:,}.")
        if self.quality not in QUALITIES:
            raise IrradiaError("The quality must be draft, standard or high.")
        ending_of(self.output)


@dataclass
class Result:
    report: dict[str, Any]
    cameras: list[dict[str, Any]]  # each a `Pinhole` as JSON, with its photo's "name" and an undistorted "picture" file
    world_from_model: list[list[float]]  # [4, 4]: stands the splats and cameras upright in Blender's axes


def reconstruct(
    job: Job,
    listen: Callable[[str, Any], None] = lambda kind, value: None,
    check_cancel: Callable[[], None] = lambda: None,
    python: str | None = None,
    device: str = "auto",
    online: bool = True,
) -> Result:
    """`listen` hears "progress" (share, text), "warning" (text) and "preview" (a PLY file, its world_from_model).

    If either callback raises, the work stops. Its finished stages are kept for the next call.
    """
    results: list[Result] = []
    listener = Listener(
        lambda kind, value: results.append(Result(**value)) if kind == "result" else listen(kind, value)
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (file := Path(folder, "job.json")).write_text(json.dumps(vars(job), default=str), encoding="utf-8")
        command = [*worker_command(python or os.getenv("IRRADIA_PYTHON") or sys.executable), "--reconstruct", file]
        command += [] if online else ["--offline"]
        status = processes.run(command, listener.read, check_cancel, worker_environment(device), is_patient=True)
        log = Path(folder, "log").read_text("utf-8", "replace").strip() if Path(folder, "log").exists() else ""
    if results:
        return results[0]
    if listener.failure:
        raise IrradiaError(listener.failure)
    why = "It may have run out of memory." if status == -9 else log.rpartition("\n")[2] or listener.last_line
    raise IrradiaError(f"The reconstruction stopped with status {status}. {why}".strip())
