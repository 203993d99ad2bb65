"""A 3D view in Rendered shading. Its callbacks only send changes and draw the latest frame.

Overlays hide behind objects by Blender's own depth pass, which is exact and never lags the camera.
Blender 4.5 discards any depth that an engine writes, and 5.3 does unless asked to use it instead.
"""

from __future__ import annotations

from typing import Any

import bpy

from irradia.errors import explain
from irradia.scene.data import Scene
from irradia.worker.client import Live

from ..drawing import Picture
from ..export import differences
from ..export.region import ViewOptions, read_region
from ..export.scene import Exporter
from . import worker

_POLL_S = 0.005
_GPU_LINGER_S = 20.0  # so that a quick look in Solid shading does not restart the worker

viewports: list[Viewport] = []
pauses: set[str] = set()  # while it holds a reason, viewports stop at their coarse frame


class Viewport:
    def __init__(self, engine: bpy.types.RenderEngine) -> None:
        self._engine, self._exporter, self._picture = engine, Exporter(waits=False), Picture()
        self._scene: Scene | None = None
        self._options: ViewOptions | None = None
        self._error, self._limit = "", 0
        self._drawn: Any = None
        self.live: Live | None = None
        viewports.append(self)
        if not bpy.app.timers.is_registered(_poll_all):
            bpy.app.timers.register(_poll_all, persistent=True)

    def update(self, context: bpy.types.Context, depsgraph: bpy.types.Depsgraph) -> None:
        options = ViewOptions.of(context.space_data)
        is_same = self._scene and options == self._options and not self._error
        self._options, self._error = options, ""
        try:
            self._exporter.forget_changes(depsgraph)
            process = worker.get()
            if not self.live or self.live.worker is not process:
                self.close()
                self.live = Live(process)
            if not (is_same and _only_cameras_changed(depsgraph)):
                self._scene, found = self._exporter.export(depsgraph, lambda: None, context.space_data)
                differences.remember(depsgraph.scene, found)
        except Exception as error:
            self._error = explain(error)

    def draw(self, context: bpy.types.Context, depsgraph: bpy.types.Depsgraph) -> None:
        if ViewOptions.of(context.space_data) != self._options:  # Blender sends no update for these
            self.update(context, depsgraph)
        scene, live = depsgraph.scene, self.live
        self._limit = scene.irradia.viewport_samples
        placed = read_region(context, self._engine.get_preview_pixel_size(scene))
        self._drawn = self._state()
        if placed and live and self._scene and not self._error:
            view, rectangle = placed
            live.show(self._scene, view, 0 if pauses else self._limit)
            if frame := live.frame:
                self._picture.draw(frame.color, rectangle)
        self._engine.update_stats("Irradia", self.status)

    @property
    def status(self) -> str:
        live = self.live
        if self._error or not live or live.worker.failure:
            return self._error or (f"{live.worker.failure} Make an edit to try again." if live else "")
        if not live.frame:
            return live.worker.activity
        samples = live.frame.samples if live.is_current else 0
        progress = "Done" if samples >= self._limit else f"Sample {samples}/{self._limit}"
        waiting = ["Baking the world"] * bool(self._exporter.baking) + [f"Paused for {reason}" for reason in pauses]
        return " | ".join([live.worker.device, progress, *waiting])

    def _state(self) -> Any:
        return self.live and self.live.frame, self.status

    def poll(self) -> None:
        """Raises ReferenceError once Blender has freed the engine."""
        self._engine.path_resolve("is_preview")
        if (baking := self._exporter.baking) and not baking.is_running:
            self._exporter.baking, self._error = None, baking.error
            if not baking.error:
                self.restart()
        if self._state() != self._drawn:
            self._drawn = self._state()
            self._engine.tag_redraw()

    def restart(self) -> None:
        """Has the next draw export the scene, and start a worker if need be."""
        self._options = self._drawn = None

    def close(self) -> None:
        if self.live:
            self.live.close()
        self.live = None


def _only_cameras_changed(depsgraph: bpy.types.Depsgraph) -> bool:
    """As when a camera is locked to the view. Whatever depends on that camera has an update of its own."""
    blocks = [update.id for update in depsgraph.updates]
    return bool(blocks) and all(isinstance(getattr(block, "data", block), bpy.types.Camera) for block in blocks)


def _poll_all() -> float | None:
    for viewport in list(viewports):
        try:
            viewport.poll()
        except ReferenceError:
            viewport.close()
            viewports.remove(viewport)
    if viewports:
        return _POLL_S
    bpy.app.timers.register(worker.stop_if_idle_on_gpu, first_interval=_GPU_LINGER_S, persistent=True)
    return None


def restart_all() -> None:
    for viewport in viewports:
        viewport.restart()


def close_all() -> None:
    for timer in (_poll_all, worker.stop_if_idle_on_gpu):
        while bpy.app.timers.is_registered(timer):
            bpy.app.timers.unregister(timer)
    while viewports:
        viewports.pop().close()
