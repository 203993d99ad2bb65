"""Final renders (F12, animations and the command line), and preview thumbnails."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial

import bpy
import numpy as np

from irradia.errors import Cancelled
from irradia.scene.data import Array, Scene, Tile, View
from irradia.tasks import Progress
from irradia.worker.protocol import Close

from ..export import differences
from ..export.passes import PASSES, enabled_passes
from ..export.scene import Exporter
from ..export.view import read_view, view_differences
from . import catchers, worker

_MOST_WARNINGS = 20  # in the status bar's log; the console gets them all

on_progress: list[Callable[[Progress], None]] = []
# The command line sets these: frames that depend on no earlier one, and something to render them in the worker's place.
afresh = False
source: Callable[[Scene, View], Generator[Progress | Tile, None, None]] | None = None


def _check_cancel(engine: bpy.types.RenderEngine) -> None:
    if engine.test_break():
        raise Cancelled


def render(engine: bpy.types.RenderEngine, depsgraph: bpy.types.Depsgraph, exporter: Exporter) -> None:
    check_cancel = partial(_check_cancel, engine)
    exporter.forget_changes(depsgraph)
    layer = depsgraph.view_layer
    view = read_view(depsgraph, engine.camera_override)
    view.passes, view.afresh = enabled_passes(layer), afresh
    for name in view.passes:
        label, _, channels, _ = PASSES[name]
        engine.add_pass(label, len(channels), channels, layer=layer.name)
    rendered = source or worker.get().render  # first, so that it starts up during the export
    engine.update_stats("", "Exporting the scene")
    scene, found = exporter.export(depsgraph, check_cancel)
    found = view_differences(depsgraph.scene_eval, layer, engine.camera_override) + found
    differences.remember(depsgraph.scene, found)
    for index, difference in enumerate(found):
        if index < _MOST_WARNINGS:
            engine.report({"WARNING"}, str(difference))
        else:
            print(f"Warning: {difference}")

    def tiles(scene: Scene, view: View) -> Iterator[Tile]:
        shown = None
        with closing(rendered(scene, view)) as events:
            for event in events:
                check_cancel()
                if isinstance(event, Tile):
                    yield event
                elif isinstance(event, Progress) and event != shown:
                    device = (process := worker.running()) and process.device
                    engine.update_stats(f"Irradia on {device}" if device else "Irradia", event.stage)
                    engine.update_progress(event.fraction)
                    for listener in on_progress:
                        listener(event)
                    shown = event

    if any(model.is_catcher for model in scene.models):
        without, _ = exporter.export(depsgraph, check_cancel, hides_catchers=True)
        passes = catchers.with_shadows(scene, without, view, lambda scene, view: _joined(tiles(scene, view), view))
        _write(engine, layer.name, Tile(0, 0, passes))
    else:
        for tile in tiles(scene, view):
            _write(engine, layer.name, tile)


def _joined(tiles: Iterator[Tile], view: View) -> dict[str, Array]:
    passes: dict[str, Array] = {}
    for tile in tiles:
        passes = passes or {k: np.empty((*view.size[::-1], v.shape[2]), np.float32) for k, v in tile.passes.items()}
        for name, pixels in tile.passes.items():
            passes[name][tile.y : tile.y + len(pixels), tile.x : tile.x + pixels.shape[1]] = pixels
    return passes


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
