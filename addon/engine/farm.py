"""Animation frames on a cluster. This Blender exports each, and later puts it through its compositor and saves it."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from pathlib import Path

import bpy
import numpy as np

from irradia.files import locked, stamp, write_atomically
from irradia.messages import say
from irradia.scene.data import Scene, Tile, View, digest
from irradia.worker import farm
from irradia.worker.calls import call
from irradia.worker.protocol import Render

from . import final, worker

_BATCH_PIXELS = 2**28  # 4 GB of tiles wait on disk at most, unless frames are huge
_BATCH_FRAMES = (8, 256)


def _exported(frame: int) -> list[Render]:
    """What the frame would ask of the worker. The compositor is off, as it could save the blank picture."""
    scene, renders = bpy.context.scene, []

    def record(exported: Scene, view: View) -> Generator[Tile, None, None]:
        renders.append(Render(exported, view))
        yield Tile(0, 0, {"color": np.zeros((*view.size[::-1], 4), np.float32)})

    final.source, composites, scene.render.use_compositing = record, scene.render.use_compositing, False
    scene.frame_set(frame)
    bpy.ops.render.render()
    scene.render.use_compositing = composites
    return renders


def render(address: str, cache: Path, outputs: dict[int, Path], save: Callable[[int], None]) -> None:
    """`save` renders a frame to its output. One is skipped if its output is still what this scene gave last time."""
    settings, frames, python, device, _ = bpy.context.scene.render, list(outputs), *worker.required_settings()
    source = repr(stamp([Path(bpy.data.filepath)]))
    folder = cache / "frames" / digest([], repr((bpy.data.filepath, os.fsencode(outputs[frames[0]].parent))))
    pixels = settings.resolution_x * settings.resolution_y * settings.resolution_percentage**2 // 10**4
    size = int(np.clip(_BATCH_PIXELS // max(pixels, 1), *_BATCH_FRAMES))

    def receipt(frame: int, keys: list[str]) -> tuple[Path, bytes]:
        text = repr((source, keys, stamp([outputs[frame]])))
        return folder / f"{digest([], repr(outputs[frame]))}.done", text.encode()

    def replay(scene: Scene, view: View) -> Generator[Tile, None, None]:
        yield from farm.tiles(folder, scene, view)

    with locked(folder / "lock", lambda: say("progress", (0, "Waiting for another run"))):
        for start in range(0, len(frames), size):
            farm.clear(folder, ".job")
            missing, first = {}, None
            for frame in frames[start : start + size]:
                say("progress", (0, f"Exporting frame {frame}"))
                renders = _exported(frame)
                file, text = receipt(frame, keys := [farm.key_of(each.scene, each.view) for each in renders])
                if file.exists() and file.read_bytes() == text:
                    say("result", f"{outputs[frame]} was finished already")
                    continue
                missing[frame], first = keys, first or next(iter(renders), None)
                if first:
                    farm.write_jobs(folder, renders, first)
            if missing:
                call("worker.farm", {"address": address, "folder": folder}, say, python=python, device=device)
            final.source = replay
            for frame, keys in missing.items():
                save(frame)
                write_atomically(*receipt(frame, keys))
            farm.clear(folder, ".tiles")
        farm.clear(folder, ".job")
