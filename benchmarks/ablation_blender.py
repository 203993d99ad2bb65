"""The Blender side of `ablation.py`, in a process without torch: `export|score SCENE.blend FOLDER`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import bpy
import flip_evaluator
import numpy as np

import irradia_addon
from irradia.worker.protocol import Render, Sender
from irradia_addon.engine import final
from irradia_addon.export.view import read_view


def export(folder: Path) -> None:
    def save(engine: Any, depsgraph: Any, exporter: Any) -> None:
        scene, _ = exporter.export(depsgraph, lambda: None)
        with (folder / "job").open("wb") as file:
            Sender(file).send(Render(scene, read_view(depsgraph, engine.camera_override)))

    final.render = save  # only a render has a depsgraph with the modifiers at render level
    bpy.context.scene.render.engine = "IRRADIA"
    bpy.ops.render.render()


def score(pixels: np.ndarray, reference: Path, folder: Path) -> float:
    """FLIP, through the scene's own view transform."""
    image = bpy.data.images.new("picture", *pixels.shape[1::-1], float_buffer=True)
    image.pixels.foreach_set(pixels.reshape(-1))
    image.save_render(str(folder / "picture.png"))
    return float(flip_evaluator.evaluate(str(reference), str(folder / "picture.png"), "LDR")[1])


def main(task: str, path: Path, folder: Path) -> None:
    irradia_addon.register()
    bpy.ops.wm.open_mainfile(filepath=str(path), use_scripts=False)
    reference, render = path.parent / "reference" / f"{path.stem}.png", bpy.context.scene.render
    render.resolution_x, render.resolution_y = bpy.data.images.load(str(reference)).size
    render.resolution_percentage, render.dither_intensity = 100, 0
    render.use_border = render.film_transparent = render.use_compositing = False
    if bpy.app.version >= (5, 0):
        render.image_settings.media_type = "IMAGE"
    settings = render.image_settings
    settings.file_format, settings.color_mode, settings.color_depth = "PNG", "RGB", "8"
    if task == "export":
        export(folder)
    print(json.dumps([score(np.load(file), reference, folder) for file in sorted(folder.glob("*.npy"))]))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3]))
