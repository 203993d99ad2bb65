"""The list of what in this scene differs from Cycles."""

import bpy

from irradia.errors import IrradiaError

from .. import later
from ..export import differences
from ..export.differences import Difference
from .common import Operator, SidebarPanel, paragraph

_LISTED = 40


def select(context: bpy.types.Context, culprit: Difference) -> None:
    """Selects the object, or else all that have the material; then makes the material and its node active."""
    layer, material = context.view_layer, bpy.data.materials.get(culprit.material)
    objects = [obj for obj in layer.objects if obj.name == culprit.object]
    if not objects:  # an instance's source can lie outside the view layer
        instances = context.evaluated_depsgraph_get().object_instances
        objects = list({i.parent.original for i in instances if i.parent and i.object.original.name == culprit.object})
    if material and not culprit.object:
        objects = [obj for obj in layer.objects if any(slot.material == material for slot in obj.material_slots)]
    world = context.scene.world
    owner = world if not objects and world and world.name == culprit.material else material
    if not (objects or owner):
        raise IrradiaError(f"'{culprit.object or culprit.material}' is not in this view layer.")
    if objects:
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        for obj in layer.objects:
            obj.select_set(obj in objects)
        layer.objects.active = objects[0]
        slots = [slot.material for slot in objects[0].material_slots]
        if material and material in slots:
            objects[0].active_material_index = slots.index(material)
        owner = owner or (objects[0].data if objects[0].type == "LIGHT" else None)
    if owner and owner.node_tree and (node := owner.node_tree.nodes.get(culprit.node)):
        for other in owner.node_tree.nodes:
            other.select = other == node
        owner.node_tree.nodes.active = node


def select_button(layout: bpy.types.UILayout, text: str, culprit: Difference, icon: str) -> None:
    button = layout.operator("irradia.select", text=text, icon=icon, translate=False)
    button.object, button.material, button.node = culprit.object, culprit.material, culprit.node


class IRRADIA_OT_select(Operator):
    """Select the object, with this material and node active"""

    bl_idname, bl_label, bl_options = "irradia.select", "Select", {"UNDO", "INTERNAL"}
    object: bpy.props.StringProperty(options={"SKIP_SAVE"})  # type: ignore[valid-type]
    material: bpy.props.StringProperty(options={"SKIP_SAVE"})  # type: ignore[valid-type]
    node: bpy.props.StringProperty(options={"SKIP_SAVE"})  # type: ignore[valid-type]

    def run(self, context: bpy.types.Context) -> None:
        select(context, Difference("", self.object, self.material, self.node))


class IRRADIA_OT_find_differences(Operator):
    """List what Irradia approximates or leaves out in this scene"""

    bl_idname, bl_label = "irradia.find_differences", "Check the Scene"

    def run(self, context: bpy.types.Context) -> None:
        _, found = later.scene.Exporter(waits=False).export(context.evaluated_depsgraph_get(), lambda: None)
        differences.remember(context.scene, found)


class IRRADIA_PT_differences(SidebarPanel):
    bl_label = "Differences from Cycles"

    def draw(self, context: bpy.types.Context) -> None:
        layout, found = self.layout, differences.latest(context.scene)
        layout.operator("irradia.find_differences", icon="VIEWZOOM")
        if found is None:
            return
        found = list(
            dict.fromkeys(later.view.view_differences(context.scene, context.view_layer, context.scene.camera) + found)
        )
        if not found:
            layout.label(text="None found", icon="CHECKMARK")
        for each in found[:_LISTED]:
            box = layout.box()
            if names := [name for name in (each.object, each.material) if name]:
                select_button(box, ": ".join(names), each, "RESTRICT_SELECT_OFF")
            paragraph(box, context, str(Difference(each.message)))
        if len(found) > _LISTED:
            paragraph(layout, context, f"{len(found) - _LISTED} more, which a render lists in the console.")


CLASSES = (IRRADIA_OT_select, IRRADIA_OT_find_differences, IRRADIA_PT_differences)
