"""What a splat sequence stores, its panel, and the settings for reconstructing a person."""

import bpy

from .. import later
from .common import Operator, SidebarPanel, paragraph


def _show(self: bpy.types.PropertyGroup, context: bpy.types.Context) -> None:
    if self.source:
        later.playback.show(self.id_data, context.scene)


class SequenceSettings(bpy.types.PropertyGroup):
    source: bpy.props.PointerProperty(  # type: ignore[valid-type]
        type=bpy.types.Volume, description="It only holds the path of one of the frames"
    )
    frame_start: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="Start", description="The scene's frame at which it starts to play", default=1, update=_show
    )
    fps: bpy.props.FloatProperty(  # type: ignore[valid-type]
        name="Frame Rate", description="Files a second. Lower it for slow motion", default=24, min=0.001, update=_show
    )
    use_loop: bpy.props.BoolProperty(  # type: ignore[valid-type]
        name="Loop", description="Repeat, in place of holding the first and the last frame", update=_show
    )


class VideoOffset(bpy.types.PropertyGroup):
    name: bpy.props.StringProperty(name="Video", description="Its file's name")  # type: ignore[valid-type]
    seconds: bpy.props.FloatProperty(  # type: ignore[valid-type]
        name="Started Late", description="Seconds after the first video; negative if before it", precision=3
    )


class IRRADIA_OT_edit_offsets(Operator):
    """State when a video started. Without that, its sound tells, or else the person's motion"""

    bl_idname, bl_label, bl_options = "irradia.edit_offsets", "Add Offset", {"UNDO", "INTERNAL"}
    remove: bpy.props.IntProperty(default=-1, options={"SKIP_SAVE"})  # type: ignore[valid-type]

    def run(self, context: bpy.types.Context) -> None:
        if self.remove < 0:
            context.scene.irradia.offsets.add()
        else:
            context.scene.irradia.offsets.remove(self.remove)


def draw_person_settings(column: bpy.types.UILayout, settings: bpy.types.PropertyGroup) -> None:
    row = column.row(align=True)
    row.prop(settings, "first_frame")
    row.prop(settings, "last_frame", text="Last" if settings.last_frame else "To the End")
    column.prop(settings, "sequence_folder", text="", placeholder="Folder for the frames")
    for index, offset in enumerate(settings.offsets):
        row = column.row(align=True)
        row.prop(offset, "name", text="", placeholder="cam02.mp4")
        row.prop(offset, "seconds", text="")
        row.operator("irradia.edit_offsets", text="", icon="X").remove = index
    column.operator("irradia.edit_offsets", icon="ADD")


class IRRADIA_PT_sequence(SidebarPanel):
    bl_label, bl_parent_id = "Sequence", "IRRADIA_PT_splats"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.object and later.playback.is_sequence(context.object.data))

    def draw(self, context: bpy.types.Context) -> None:
        column, cloud = self.layout.column(align=True), context.object.data
        column.prop(cloud.irradia.source, "filepath", text="")
        for name in ("frame_start", "fps", "use_loop"):
            column.prop(cloud.irradia, name)
        if problem := later.playback.problems.get(cloud.session_uid):
            paragraph(self.layout, context, problem, "ERROR")


CLASSES = (SequenceSettings, VideoOffset, IRRADIA_OT_edit_offsets)
PANELS = (IRRADIA_PT_sequence,)
