"""Final renders (F12, animations and the command line), and preview thumbnails."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial

import bpy
import numpy as np

from irradia.errors import Cancelled
from irradia.scene.data import Progress, Tile
from irradia.worker.protocol import Close

from ..export import differences
from ..export.scene import Exporter
from ..export.view import read_view, view_differences
from . import worker

_DIFFUSE_COLOR = "Diffuse Color" if bpy.app.version >= (5, 0) else "DiffCol"
# Ours, then Blender's name, the view layer's switch, the channels, and the socket's type.
PASSES = {
    "depth": ("Depth", "use_pass_z", "Z", "VALUE"),
    "normal": ("Normal", "use_pass_normal", "XYZ", "VECTOR"),
    "albedo": (_DIFFUSE_COLOR, "use_pass_diffuse_color", "RGB", "COLOR"),
}
_MOST_WARNINGS = 20  # in the status bar's log; the console gets them all

on_progress: list[Callable[[Progress], None]] = []


def _check_cancel(engine: bpy.types.RenderEngine) -> None:
    if engine.test_break():
        raise Cancelled


def enabled_passes(layer: bpy.types.ViewLayer) -> list[str]:
    return [name for name, (_, switch, _, _) in PASSES.items() if getattr(layer, switch)]


def render(engine: bpy.types.RenderEngine, depsgraph: bpy.types.Depsgraph, exporter: Exporter) -> None:
    check_cancel = partial(_check_cancel, engine)
    exporter.forget_changes(depsgraph)
    layer = depsgraph.view_layer
    view = read_view(depsgraph, engine.camera_override)
    view.passes = enabled_passes(layer)
    for name in view.passes:
        label, _, channels, _ = PASSES[name]
        engine.add_pass(label, len(channels), channels, layer=layer.name)
    process = worker.get()  # first, so that it starts up during the export
    engine.update_stats("", "Exporting the scene")
    scene, found = exporter.export(depsgraph, check_cancel)
    found = view_differences(depsgraph.scene_eval, engine.camera_override) + found
    differences.remember(depsgraph.scene, found)
    for index, difference in enumerate(found):
        if index < _MOST_WARNINGS:
            engine.report({"WARNING"}, str(difference))
        else:
            print(f"Warning: {difference}")

    shown = None
    with closing(process.render(scene, view)) as events:
        for event in events:
            check_cancel()
            if isinstance(event, Tile):
                _write(engine, layer.name, event)
            elif isinstance(event, Progress) and event != shown:
                engine.update_stats(f"Irradia on {process.device}" if process.device else "Irradia", event.stage)
                engine.update_progress(event.fraction)
                for listener in on_progress:
                    listener(event)
                shown = event


def preview(engine: bpy.types.RenderEngine, depsgraph: bpy.types.Depsgraph, exporter: Exporter) -> None:
    """Several can run at once, so each has a channel of its own."""
    if not worker.settings().python:
        return
    process, channel = worker.get(), f"preview {engine.as_pointer()}"
    view = read_view(depsgraph, engine.camera_override)
    scene, _ = exporter.export(depsgraph, partial(_check_cancel, engine))
    try:
        with closing(process.render(scene, view, channel)) as events:
            for event in events:
                _check_cancel(engine)
                if isinstance(event, Tile):
                    _write(engine, depsgraph.view_layer.name, event)
    finally:
        process.send(Close(channel))


def _write(engine: bpy.types.RenderEngine, layer: str, tile: Tile) -> None:
    height, width, _ = tile.passes["color"].shape
    result = engine.begin_result(tile.x, tile.y, width, height, layer=layer, view=engine.active_view_get())
    for name, pixels in tile.passes.items():
        target = result.layers[0].passes.find_by_name(
            PASSES[name][0] if name in PASSES else "Combined", engine.active_view_get()
        )
        target.rect.foreach_set(np.ravel(pixels))
    engine.end_result(result)
