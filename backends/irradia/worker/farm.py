"""Renders as files in a folder: Blender writes jobs, a cluster turns them into tiles, and Blender reads those.

Each is named for its scene and view, so tiles that are there already need no job. Every job leaves out the meshes,
materials and images of the first, which reaches each machine once.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from .. import cluster
from ..errors import IrradiaError
from ..files import WEIGHTS, replacing, write_atomically
from ..scene.data import Scene, Tile, View, digest
from .protocol import Receiver, Render, Sender

_FIRST = "first.job"


def key_of(scene: Scene, view: View) -> str:
    return digest([], scene.key + view.key)


def write_jobs(folder: Path, renders: list[Render], first: Render) -> None:
    """`first` is the same for all jobs until `clear`."""
    for name, render in [(_FIRST, first), *((f"{key_of(each.scene, each.view)}.job", each) for each in renders)]:
        if not ((folder / name).exists() or (folder / name).with_suffix(".tiles").exists()):
            with replacing(folder / name) as path, path.open("wb") as file:
                Sender(file, after=None if name == _FIRST else first).send(render)


def tiles(folder: Path, scene: Scene, view: View) -> Iterator[Tile]:
    if not (path := folder / f"{key_of(scene, view)}.tiles").exists():
        raise IrradiaError(
            "A frame differs from what was sent to the cluster. Bake the scene's simulations; "
            "or if its compositor renders another scene, do without --cluster."
        )
    with path.open("rb") as file, suppress(EOFError):
        while True:
            yield Receiver(file).receive()


def clear(folder: Path, ending: str) -> None:
    for file in folder.glob(f"*{ending}"):
        file.unlink()


def _renderer(first: bytes) -> Callable[[bytes], bytes]:
    from ..gi.model import Model
    from ..gi.renderer import Renderer

    renderer, known = Renderer(Model.load(WEIGHTS)), Receiver(io.BytesIO(first)).receive()

    def render(job: bytes) -> bytes:
        wanted, result = Receiver(io.BytesIO(job), after=known).receive(), io.BytesIO()
        for event in renderer.render(wanted.scene, wanted.view):
            if isinstance(event, Tile):
                Sender(result).send(event)
        return result.getvalue()

    return render


def serve(request: dict[str, Any], tell: Callable[[str, Any], None]) -> int:
    """Returns how many jobs there were."""
    folder = Path(request["folder"])
    jobs = sorted(set(folder.glob("[!.]*.job")) - {folder / _FIRST}, key=lambda file: file.stat().st_mtime_ns)
    if jobs:
        prepare = partial(_renderer, (folder / _FIRST).read_bytes())
        results = cluster.spread(request["address"], prepare, map(Path.read_bytes, jobs))
        for done, (job, result) in enumerate(zip(jobs, results, strict=True), 1):
            write_atomically(job.with_suffix(".tiles"), result)
            tell("progress", (done / len(jobs), f"Rendering on the cluster, {done} of {len(jobs)}"))
    return len(jobs)
