"""The top of the 3D view's Irradia tab."""

from __future__ import annotations

import bpy

from ..engine import switch
from .common import Operator, SidebarPanel
from .setup import draw_if_needed, draw_problems


class IRRADIA_OT_toggle_viewport(Operator):
    """Show this view with Irradia's global illumination, or go back to the former shading and engine"""

    bl_idname, bl_label, bl_options = "irradia.toggle_viewport", "Irradia Viewport", {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.space_data and context.space_data.type == "VIEW_3D")

    def run(self, context: bpy.types.Context) -> None:
        switch.toggle(context.scene, context.space_data)


class IRRADIA_PT_viewport(SidebarPanel):
    bl_label = "Viewport"

    def draw(self, context: bpy.types.Context) -> None:
        is_on = switch.is_on(context.scene, context.space_data)
        if draw_if_needed(self.layout, context) and not is_on:
            return
        row = self.layout.row()
        row.scale_y = 1.6
        row.operator(
            "irradia.toggle_viewport", text=f"Turn {'Off' if is_on else 'On'}", icon="SHADING_RENDERED", depress=is_on
        )
        self.layout.prop(context.scene.irradia, "viewport_samples")
        draw_problems(self.layout, context)


CLASSES = (IRRADIA_OT_toggle_viewport, IRRADIA_PT_viewport)
