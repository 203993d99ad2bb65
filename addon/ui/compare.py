"""Compare with Cycles: its panel, and the wipe in the 3D view."""

from pathlib import Path

import bpy

from .. import later
from ..engine import worker
from ..export.differences import Difference
from .common import Operator, SidebarPanel, draw_progress, follow, paragraph, redraw
from .differences import select_button

_NAMED_MATERIALS = 4


def _show(space: int) -> None:
    """Over the 3D view at this address, if that is still open."""
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if (
                area.type == "VIEW_3D"
                and area.spaces[0].as_pointer() == space
                and later.job.latest
                and later.job.latest.result
            ):
                with bpy.context.temp_override(window=window, area=area):
                    bpy.ops.irradia.show_comparison("INVOKE_DEFAULT")


class IRRADIA_OT_compare(Operator):
    """Render a copy of this file with Irradia and with Cycles in the background, and measure the difference"""

    bl_idname, bl_label = "irradia.compare", "Compare with Cycles"
    source: bpy.props.EnumProperty(  # type: ignore[valid-type]
        items=[("CAMERA", "Camera", "From the scene's camera"), ("VIEW", "View", "From this 3D view")],
        options={"SKIP_SAVE"},
    )
    directory: bpy.props.StringProperty(  # type: ignore[valid-type]
        description="Where to write the report, in place of Irradia's cache", subtype="DIR_PATH", options={"SKIP_SAVE"}
    )

    def run(self, context: bpy.types.Context) -> None:
        space = context.space_data.as_pointer() if context.space_data else 0
        output = Path(bpy.path.abspath(self.directory)).absolute() if self.directory else None
        later.overlay.hide()
        follow(later.job.start(context, self.source == "VIEW", output), lambda: _show(space))


class IRRADIA_OT_cancel_comparison(Operator):
    """Stop both renders"""

    bl_idname, bl_label = "irradia.cancel_comparison", "Cancel"

    def run(self, context: bpy.types.Context) -> None:
        later.job.cancel()


class IRRADIA_OT_show_comparison(bpy.types.Operator):
    """Show or hide the comparison over this view. Drag to move the wipe, and press Esc to hide it"""

    bl_idname, bl_label, bl_options = "irradia.show_comparison", "Show Comparison", {"INTERNAL"}

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.area.tag_redraw()
        if later.overlay.shown or not (later.job.latest and later.job.latest.result):
            later.overlay.hide()
            return {"FINISHED"}
        later.overlay.show(later.job.latest.result[1], context.space_data)
        self._overlay, self._is_dragging = later.overlay.shown, False
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        shown, area = later.overlay.shown, context.area
        if not shown or shown is not self._overlay or not area or area.spaces[0].as_pointer() != shown.space:
            self.cancel(context)
            return {"FINISHED", "PASS_THROUGH"}
        region = [each for each in area.regions if each.type == "WINDOW"][-1]
        left, bottom, right, top = shown.rectangle(area, region)
        x, y = event.mouse_x - region.x, event.mouse_y - region.y
        if event.type == "ESC" and 0 < x < region.width and 0 < y < region.height:
            self.cancel(context)
            return {"FINISHED"}
        was_dragging = self._is_dragging
        if event.type == "LEFTMOUSE":
            self._is_dragging = event.value == "PRESS" and left < x < right and bottom < y < top
        if self._is_dragging:
            context.window_manager.irradia.wipe = (x - left) / (right - left)
        return {"RUNNING_MODAL" if self._is_dragging or was_dragging else "PASS_THROUGH"}

    def cancel(self, context: bpy.types.Context) -> None:
        if later.overlay.shown is self._overlay:
            later.overlay.hide()
            redraw("VIEW_3D")


class IRRADIA_PT_compare(SidebarPanel):
    bl_label = "Compare with Cycles"

    def draw(self, context: bpy.types.Context) -> None:
        layout, task = self.layout, later.job.latest
        if task and task.is_running:
            draw_progress(layout, task, "irradia.cancel_comparison")
            return
        row = layout.row(align=True)
        row.scale_y, row.enabled = 1.3, bool(worker.settings().python)
        row.operator("irradia.compare", text="Camera", icon="CAMERA_DATA").source = "CAMERA"
        row.operator("irradia.compare", text="View", icon="VIEW3D").source = "VIEW"
        column = layout.column(align=True)
        column.row(align=True).prop(context.scene.irradia, "quality", expand=True)
        column.prop(context.scene.irradia, "compare_size")
        column.prop(context.scene.irradia, "compare_samples")
        if task and task.error:
            paragraph(layout, context, task.error, "ERROR")
        if not (task and task.result):
            return
        report, folder = task.result
        box = layout.box().column(align=True)
        for name, value in report.figures().items():
            paragraph(box, context, f"{name}: {value}")
        row = layout.row(align=True)
        row.operator("irradia.show_comparison", text="", icon="HIDE_OFF", depress=bool(later.overlay.shown))
        row.prop(context.window_manager.irradia, "comparison", expand=True)
        column = layout.column(align=True)
        column.label(text="Most of the error is in")
        for material in report.materials[:_NAMED_MATERIALS]:
            row = column.row()
            row.enabled = material["name"] in bpy.data.materials
            text = f"{material['name']}: {material['error_share']:.0%}"
            select_button(row, text, Difference("", material=material["name"]), "MATERIAL")
        row = layout.row(align=True)
        row.operator("wm.path_open", text="Report", icon="URL").filepath = str(folder / "report.html")
        row.operator("wm.path_open", text="Files", icon="FILE_FOLDER").filepath = str(folder)


CLASSES = (IRRADIA_OT_compare, IRRADIA_OT_cancel_comparison, IRRADIA_OT_show_comparison, IRRADIA_PT_compare)
