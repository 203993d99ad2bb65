"""Shows a comparison over a 3D view. It adds no data to the file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import blf
import bpy
import gpu
import numpy as np

from irradia import srgb
from irradia.lookdev.report import PICTURES

from ..drawing import Picture, Rectangle
from . import pictures

_BACKDROP, _WHITE = (np.array([[[level, level, level, 1]]], np.float32) for level in (0.015, 1))
_MARGIN = 60  # pixels, clear of the view's header and toolbar


class Overlay:
    def __init__(self, folder: Path, space: bpy.types.SpaceView3D) -> None:
        self.space = space.as_pointer()
        layers = {name: srgb.to_linear(pictures.read(folder / f"{name}.png")) for name in PICTURES}
        self._layers = {n: (Picture(), pixels) for n, pixels in (layers | {"back": _BACKDROP, "line": _WHITE}).items()}
        self._handle: Any = bpy.types.SpaceView3D.draw_handler_add(self._draw, (), "WINDOW", "POST_PIXEL")

    def rectangle(self, area: bpy.types.Area, region: bpy.types.Region) -> Rectangle:
        """As large as fits beside the sidebar."""
        sidebar = next(each.width for each in area.regions if each.type == "UI")
        height, width, _ = self._layers["flip"][1].shape
        room, margin = region.width - sidebar, _MARGIN * bpy.context.preferences.system.ui_scale
        scale = max(min((room - 2 * margin) / width, (region.height - 2 * margin) / height), 0.01)
        left, bottom = round((room - scale * width) / 2), round((region.height - scale * height) / 2)
        return left, bottom, left + round(scale * width), bottom + round(scale * height)

    def _draw(self) -> None:
        context = bpy.context
        if context.space_data.as_pointer() != self.space:
            return
        shown, region = context.window_manager.irradia, context.region
        left, bottom, right, top = rectangle = self.rectangle(context.area, region)

        def paint(name: str, where: Rectangle, start: float = 0.0) -> None:
            picture, pixels = self._layers[name]
            picture.draw(pixels, where, start)

        gpu.state.blend_set("NONE")
        paint("back", (0, 0, region.width, region.height))
        labels = ["FLIP: black is no visible difference", ""]
        if shown.comparison == "HEAT":
            paint("flip", rectangle)
        else:
            labels, line = ["Irradia", "Cycles"], left + shown.wipe * (right - left)
            paint("irradia", rectangle)
            paint("cycles", rectangle, shown.wipe)
            paint("line", (line - 1, bottom, line + 1, top))
        size = 14 * context.preferences.system.ui_scale
        blf.size(0, size)
        blf.color(0, 1, 1, 1, 1)
        for label, x in zip(labels, (left, right - blf.dimensions(0, labels[1])[0]), strict=True):
            blf.position(0, x, bottom - 1.4 * size, 0)
            blf.draw(0, label)

    def close(self) -> None:
        bpy.types.SpaceView3D.draw_handler_remove(self._handle, "WINDOW")


shown: Overlay | None = None


def show(folder: Path, space: bpy.types.SpaceView3D) -> None:
    global shown
    hide()
    shown = Overlay(folder, space)


def hide() -> None:
    global shown
    if shown:
        shown.close()
    shown = None
