"""What the panels and operators share."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any

import bpy

from irradia.errors import IrradiaError
from irradia.tasks import Task

_REDRAW_S = 0.2


class Operator(bpy.types.Operator):
    """Subclasses write `run`. An error meant for the user becomes a report."""

    def run(self, context: bpy.types.Context) -> None:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            self.run(context)
        except (IrradiaError, OSError) as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        except MemoryError:
            self.report({"ERROR"}, "There is not enough memory.")
            return {"CANCELLED"}
        redraw()
        return {"FINISHED"}


class SidebarPanel(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Irradia"


def redraw(*kinds: str) -> None:
    """The regions that hold Irradia's panels, and the main region of these kinds of area."""
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if region.type == "UI" or area.type in ("PREFERENCES", "PROPERTIES", *kinds):
                    region.tag_redraw()


def follow(task: Task, then: Callable[[], Any] = lambda: None) -> None:
    """Keeps the panels fresh until the task ends. With no window, waits for it and raises its error."""

    def poll() -> float | None:
        redraw()
        if task.is_running:
            return _REDRAW_S
        then()
        return None

    if bpy.app.background:
        task.wait()
    else:
        bpy.app.timers.register(poll, persistent=True)


def wrapped(context: bpy.types.Context, text: str) -> list[str]:
    """Blender's labels do not wrap."""
    return textwrap.wrap(
        text, max(int((context.region.width / (context.preferences.system.ui_scale or 1) - 75) / 6), 16)
    )


def paragraph(layout: bpy.types.UILayout, context: bpy.types.Context, text: str, icon: str = "NONE") -> None:
    column = layout.column(align=True)
    column.scale_y = 0.8
    for index, line in enumerate(wrapped(context, text)):
        column.label(text=line, icon="BLANK1" if index and icon != "NONE" else icon, translate=False)


def draw_progress(layout: bpy.types.UILayout, task: Task, cancel: str) -> None:
    column = layout.column()
    column.progress(text=task.progress.stage, factor=task.progress.fraction)
    column.operator(cancel, icon="CANCEL")
