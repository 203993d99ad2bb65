"""The Splats panel, and its tools for cropping and thinning."""

import bpy

from irradia.errors import IrradiaError

from .. import later
from .common import Operator, SidebarPanel
from .splat_files import FORMATS


class _Edit(Operator):
    """Subclasses write `edit`, which returns how many splats it deleted."""

    bl_options = {"REGISTER", "UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        obj = context.object
        is_still = obj and later.attributes.has_splats(obj.data) and not later.playback.is_sequence(obj.data)
        return bool(is_still and obj.mode == "OBJECT" and obj.data.is_editable)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return set(context.window_manager.invoke_props_dialog(self))

    def run(self, context: bpy.types.Context) -> None:
        self.report({"INFO"}, f"Deleted {self.edit(context.object):,} splats")


class IRRADIA_OT_crop_splats(_Edit):
    """Delete the splats outside another object's bounds"""

    bl_idname, bl_label = "irradia.crop_splats", "Crop to Object"
    box: bpy.props.StringProperty(  # type: ignore[valid-type]
        name="Bounds",
        description="The object to crop to. By default, the other selected one",
        options={"SKIP_SAVE"},
        search=lambda self, context, text: [obj.name for obj in context.scene.objects if obj != context.object],
    )
    invert: bpy.props.BoolProperty(name="Delete the Inside")  # type: ignore[valid-type]

    def _default(self) -> str:
        return next((obj.name for obj in bpy.context.selected_objects if obj != bpy.context.object), "")

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.box = self._default()
        return _Edit.invoke(self, context, event)

    def edit(self, obj: bpy.types.Object) -> int:
        if not (box := bpy.context.scene.objects.get(self.box or self._default())):
            raise IrradiaError("Choose an object to crop to, such as a cube or an empty.")
        return later.editing.crop(obj, box.evaluated_get(bpy.context.evaluated_depsgraph_get()), self.invert)


class IRRADIA_OT_remove_floaters(_Edit):
    """Delete splats that hang alone in the air"""

    bl_idname, bl_label = "irradia.remove_floaters", "Remove Floaters"
    neighbours: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="Neighbours", description="A splat with fewer others near it goes", default=4, min=1, soft_max=100
    )

    def edit(self, obj: bpy.types.Object) -> int:
        return later.editing.remove_floaters(obj, self.neighbours)


class IRRADIA_OT_reduce_splats(_Edit):
    """Keep only the most visible splats"""

    bl_idname, bl_label = "irradia.reduce_splats", "Reduce to Count"
    count: bpy.props.IntProperty(name="Count", default=500_000, min=1)  # type: ignore[valid-type]

    def edit(self, obj: bpy.types.Object) -> int:
        return later.editing.reduce_to_count(obj, self.count)


class IRRADIA_OT_fit_splats(_Edit):
    """Keep as many of the most visible splats as fit in a file of this size"""

    bl_idname, bl_label = "irradia.fit_splats", "Reduce to File Size"
    megabytes: bpy.props.FloatProperty(name="Megabytes", default=20, min=0.001)  # type: ignore[valid-type]
    format: bpy.props.EnumProperty(name="Format", items=FORMATS, default=".spz")  # type: ignore[valid-type]

    def edit(self, obj: bpy.types.Object) -> int:
        return later.editing.reduce_to_size(obj, self.format, round(self.megabytes * 1e6))


class IRRADIA_OT_lasso_splats(Operator):
    """Enter Edit Mode with the lasso, which selects splats at every depth"""

    bl_idname, bl_label, bl_options = "irradia.lasso_splats", "Lasso", {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return _Edit.poll(context) and bool(context.area and context.area.type == "VIEW_3D")

    def run(self, context: bpy.types.Context) -> None:
        bpy.ops.object.mode_set(mode="EDIT")
        bpy.ops.pointcloud.select_all(action="DESELECT")
        bpy.ops.wm.tool_set_by_id(name="builtin.select_lasso")


class IRRADIA_PT_splats(SidebarPanel):
    bl_label = "Splats"

    def draw(self, context: bpy.types.Context) -> None:
        layout, obj = self.layout, context.object
        row = layout.row(align=True)
        row.operator("irradia.import_splats", text="Import", icon="IMPORT")
        row.operator("irradia.export_splats", text="Export", icon="EXPORT")
        if not (obj and later.attributes.has_splats(obj.data)):
            return
        layout.label(
            text=f"{len(obj.data.points):,} {'splats' if later.attributes.BASE in obj.data.attributes else 'points'}"
        )
        column = layout.column(align=True)
        if obj.mode == "EDIT":
            column.operator("pointcloud.delete", text="Delete Selected", icon="TRASH")
            column.operator("object.mode_set", text="Done", icon="CHECKMARK").mode = "OBJECT"
        elif not later.playback.is_sequence(obj.data):  # its next frame would undo an edit
            for tool in _TOOLS:
                column.operator(tool.bl_idname)


_TOOLS = (IRRADIA_OT_lasso_splats, *_Edit.__subclasses__())
CLASSES = (*_TOOLS, IRRADIA_PT_splats)
