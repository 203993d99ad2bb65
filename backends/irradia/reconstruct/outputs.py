"""Checks where a job will write, and writes there."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pycolmap

from .. import cluster
from ..errors import IrradiaError
from ..files import check_room, replacing
from ..scene.data import Array
from .inputs import PHOTO_ENDINGS, VIDEO_ENDINGS, Inputs, text
from .job import Job
from .photos import Photo


def check(job: Job, given: Inputs) -> None:
    """Before any work: that the outputs can be written, and would replace no input; and that a cluster answers."""
    if job.cluster:
        cluster.connect(job.cluster)
    sources = {path.resolve() for path in (*given.photos, *given.videos, *filter(None, [given.cameras]))}
    targets = list(filter(None, [job.output, job.report, job.colmap]))
    if len(set(targets)) < len(targets):
        raise IrradiaError("The splats, the report and the COLMAP model each need a name of their own.")
    for target in targets:
        if target.resolve() in sources or target.suffix.lower() in PHOTO_ENDINGS + VIDEO_ENDINGS:
            raise IrradiaError(f"Writing {text(target)} could replace an input. Choose another name.")
        if target.exists() and target.is_dir() != (target in (job.colmap, job.is_sequence and job.output)):
            raise IrradiaError(f"{text(target)} is {'a folder' if target.is_dir() else 'not a folder'}.")
        folder = target if target.is_dir() else next(up for up in target.parents if up.exists())
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise IrradiaError(f"{text(target)} cannot be written: {error.strerror}.") from error


def write_model(model: pycolmap.Reconstruction, folder: Path) -> None:
    model.write(folder)
    for path in folder.glob("*.bin"):
        check_room(path)


@contextmanager
def extras(
    job: Job,
    model: pycolmap.Reconstruction,
    matrix: Array,
    frames: Sequence[Photo],
    report: dict[str, Any],
) -> Iterator[None]:
    """Writes the COLMAP model and the report. They replace the earlier ones only once the block has written the splats.

    The model moves by the `matrix`. A video's `frames` go with it, as it would be of no use without them.
    """
    with ExitStack() as together:
        if job.colmap:
            folder = Path(together.enter_context(tempfile.TemporaryDirectory()))
            (model := pycolmap.Reconstruction(model)).transform(pycolmap.Sim3d(matrix[:3]))
            write_model(model, folder)
            files = {part.name: part for part in folder.iterdir()}
            for name, file in (files | {f"images/{each.name}": Path(each.path) for each in frames}).items():
                shutil.copyfile(file, together.enter_context(replacing(job.colmap / name)))
        if job.report:
            together.enter_context(replacing(job.report)).write_bytes(
                json.dumps(report, indent=2, ensure_ascii=False).encode()
            )
        yield
