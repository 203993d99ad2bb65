"""Scales splats from two points on them and the true length between those."""

import math

import bpy

from irradia.errors import IrradiaError

from .. import later
from .common import Operator


def _target(context: bpy.types.Context) -> bpy.types.Object | None:
    """The active splats, or else the visible ones of the active reconstruction."""
    root = later.result.root_of(context.object)
    choices = [context.object, *(root.children if root else ())]
    return next((obj for obj in choices if obj and later.attributes.has_splats(obj.data) and obj.visible_get()), None)


class IRRADIA_OT_scale_splats(Operator):
    """Click two points on the splats, and give the true length between them"""

    bl_idname, bl_label, bl_options = "irradia.scale_splats", "Scale from Two Points", {"UNDO"}
    first: bpy.props.FloatVectorProperty(subtype="XYZ", options={"HIDDEN", "SKIP_SAVE"})  # type: ignore[valid-type]
    second: bpy.props.FloatVectorProperty(subtype="XYZ", options={"HIDDEN", "SKIP_SAVE"})  # type: ignore[valid-type]
    length: bpy.props.FloatProperty(name="True Length", default=1, min=1e-6, subtype="DISTANCE")  # type: ignore[valid-type]

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.mode == "OBJECT" and bool(_target(context))

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.properties.is_property_set("second"):
            self.length = math.dist(self.first, self.second)
            return set(context.window_manager.invoke_props_dialog(self))
        if not (context.area and context.area.type == "VIEW_3D"):
            return {"CANCELLED"}
        self._points: list[list[float]] = []
        self._prompt(context, "Click the first point. Esc cancels")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def _prompt(self, context: bpy.types.Context, text: str | None) -> None:
        context.area.header_text_set(text)
        context.window.cursor_modal_set("CROSSHAIR") if text else context.window.cursor_modal_restore()

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if event.type in ("ESC", "RIGHTMOUSE") or not (obj := _target(context)):
            self._prompt(context, None)
            return {"CANCELLED"}
        if event.type != "LEFTMOUSE" or event.alt:  # the view can still be moved
            return {"PASS_THROUGH"}
        if event.value != "PRESS":
            return {"RUNNING_MODAL"}
        region = [each for each in context.area.regions if each.type == "WINDOW"][-1]
        pointer = event.mouse_x - region.x, event.mouse_y - region.y
        point = later.objects.point_under(obj, region, pointer)
        if point is not None:
            self._points.append(point)
            self._prompt(context, "Click the second point. Esc cancels")
        if len(self._points) < 2:
            return {"RUNNING_MODAL"}
        self._prompt(context, None)
        bpy.ops.irradia.scale_splats("INVOKE_DEFAULT", first=self._points[0], second=self._points[1])
        return {"CANCELLED"}  # the dialog makes the undo step

    def run(self, context: bpy.types.Context) -> None:
        if not (distance := math.dist(self.first, self.second)) > 0:
            raise IrradiaError("The two points are the same.")
        later.result.rescale(_target(context), self.length / distance)


CLASSES = (IRRADIA_OT_scale_splats,)
