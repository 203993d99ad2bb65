"""The Photos to Splats panel, its operators, and dropping photos or a video on the Irradia tab."""

from pathlib import Path

import bpy

from irradia.errors import IrradiaError
from irradia.reconstruct.inputs import PHOTO_ENDINGS, UNSTITCHED_ENDINGS, VIDEO_ENDINGS

from .. import later
from ..engine import worker
from .common import Operator, SidebarPanel, draw_progress, paragraph, redraw
from .sequence import draw_person_settings

_POLL_S, _NAMED = 0.2, 8
_MORE_STEPS = 1000


def _follow(started: "later.run.Run") -> None:
    """With no window, waits for the result and raises its error."""

    def poll() -> float | None:
        windows = bpy.context.window_manager.windows
        with bpy.context.temp_override(**({"window": windows[0]} if windows else {})):
            goes_on = started.deliver()
        redraw()
        return _POLL_S if goes_on else None

    if not bpy.app.background:
        bpy.app.timers.register(poll, persistent=True)
        return
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    try:
        started.task.wait()
    finally:
        started.deliver()
    started.task.wait()  # for an error in placing it


def _draw_settings(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    column, settings = layout.column(align=True), context.scene.irradia
    column.row(align=True).prop(settings, "quality", expand=True)
    column.prop(settings, "splat_budget", text="Budget" if settings.splat_budget else "Budget (automatic)")
    column.prop(settings, "photo_size")
    column.prop(settings, "as_points")
    column.prop(settings, "capture_mode", text="")
    if settings.capture_mode == "PERSON":
        draw_person_settings(column, settings)
    elif settings.capture_mode != "PHOTOS":
        column.prop(settings, "camera_height")


class IRRADIA_OT_reconstruct(Operator):
    """Make splats from photos, 360° panoramas or videos, or from the whole folder if no file is chosen"""

    bl_idname, bl_label = "irradia.reconstruct", "Make Splats"
    filepath: bpy.props.StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"})  # type: ignore[valid-type]
    directory: bpy.props.StringProperty(subtype="DIR_PATH", options={"SKIP_SAVE", "HIDDEN"})  # type: ignore[valid-type]
    files: bpy.props.CollectionProperty(  # type: ignore[valid-type]
        type=bpy.types.OperatorFileListElement, options={"SKIP_SAVE", "HIDDEN"}
    )
    standard_view: bpy.props.BoolProperty(  # type: ignore[valid-type]
        name="Standard View Transform",
        description="Switch the scene to the view transform under which splats match their photos",
        default=True,
    )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.filepath or self.directory:  # dropped
            return set(context.window_manager.invoke_props_dialog(self))
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def draw(self, context: bpy.types.Context) -> None:
        _draw_settings(self.layout, context)
        self.layout.prop(self, "standard_view")

    def run(self, context: bpy.types.Context) -> None:
        names = [Path(self.directory, file.name) for file in self.files if file.name] or [
            self.filepath or self.directory
        ]
        if not names[0]:
            raise IrradiaError("Choose photos, a folder of them, or a video.")
        _follow(
            later.run.start(context.scene, [Path(bpy.path.abspath(str(name))) for name in names], self.standard_view)
        )


class IRRADIA_OT_reconstruct_again(Operator):
    """Make this reconstruction's splats anew at the quality and budget above. Cameras and depth are reused"""

    bl_idname, bl_label = "irradia.reconstruct_again", "Apply"
    more_steps: bpy.props.IntProperty(  # type: ignore[valid-type]
        description="Keep its budget instead, and refine for this many steps more", min=0, options={"SKIP_SAVE"}
    )

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool((root := later.result.root_of(context.object)) and root.is_editable)

    @classmethod
    def description(cls, context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return "Go on refining this reconstruction against its photos" if properties.more_steps else cls.__doc__ or ""

    def run(self, context: bpy.types.Context) -> None:
        record = later.result.record_of(root := later.result.root_of(context.object))
        options = {"frames": record["frames"]}
        if record["mode"] == "person":
            options = {"mode": "person", "output": later.result.folder_of(root)}
        elif context.scene.irradia.capture_mode == "PERSON":
            options |= {"mode": record["mode"]}
        if self.more_steps:
            options |= {name: record[name] for name in ("max_size", "mode", "camera_height")}
            options |= {"budget": record["report"]["budget"], "points": False}
            options |= {"steps": record["report"]["steps"] + self.more_steps, "geometry": record["report"]["geometry"]}
        _follow(later.run.start(context.scene, list(map(Path, record["inputs"])), earlier=root, **options))


class IRRADIA_OT_cancel_reconstruction(Operator):
    """Stop. Started again with the same photos, it goes on from here"""

    bl_idname, bl_label = "irradia.cancel_reconstruction", "Cancel"

    def run(self, context: bpy.types.Context) -> None:
        later.run.cancel()
        later.result.remove_preview()


class IRRADIA_FH_photos(bpy.types.FileHandler):
    bl_label, bl_import_operator = "Make Splats (Irradia)", "irradia.reconstruct"
    bl_file_extensions = ";".join(PHOTO_ENDINGS + VIDEO_ENDINGS + UNSTITCHED_ENDINGS + (".toml",))

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        region = context.region
        return bool(region and region.type == "UI" and region.active_panel_category == SidebarPanel.bl_category)


class IRRADIA_PT_reconstruct(SidebarPanel):
    bl_label = "Photos to Splats"

    def draw(self, context: bpy.types.Context) -> None:
        layout, latest = self.layout, later.run.latest
        if latest and not latest.is_over:
            draw_progress(layout, latest.task, "irradia.cancel_reconstruction")
            if not latest.task.is_running:
                paragraph(layout, context, "Done. The result arrives in Object Mode.", "INFO")
            return
        column = layout.column()
        column.scale_y, column.enabled = 1.3, bool(worker.settings().python)
        kind = "Videos" if context.scene.irradia.capture_mode == "PERSON" else "Photos"
        column.operator("irradia.reconstruct", text=f"Choose or Drop {kind}", icon="FILE_IMAGE")
        _draw_settings(layout, context)
        if latest and latest.task.error:
            paragraph(layout, context, latest.task.error, "ERROR")
        if root := later.result.root_of(context.object):
            self._draw_result(context, later.result.record_of(root)["report"], later.result.scale_of(root))

    def _draw_result(self, context: bpy.types.Context, report: dict, scale: str) -> None:
        box = self.layout.box()
        if is_person := report["mode"] == "person":
            paragraph(box, context, "Frames {} to {}, from {} videos".format(*report["frames"], report["placed"]))
            for name, source in report["aligned_by"].items():
                paragraph(box, context, f"{name}: {report['offsets'][name]:+.3f} s ({source})")
        else:
            paragraph(box, context, f"{report['placed']} of {report['images']} {report['mode']} placed")
        paragraph(box, context, "The scale is arbitrary" if scale == "none" else f"Scale from {scale}")
        paragraph(box, context, f"{report['model']}: {report['licence']}" if "model" in report else "Built-in geometry")
        row = box.row(align=True)
        row.operator("irradia.reconstruct_again")
        if not is_person:
            row.operator("irradia.reconstruct_again", text="Refine More").more_steps = _MORE_STEPS
        box.operator("irradia.scale_splats", icon="DRIVER_DISTANCE")
        reasons = report["unplaced"] | dict.fromkeys(report["blurred"], "it is blurred, and gave only its camera")
        if reasons:
            header, body = box.panel("irradia_left_out", default_closed=len(reasons) > _NAMED)
            header.label(text=f"{len(reasons)} left out", icon="ERROR")
            for name, reason in reasons.items() if body else ():
                paragraph(body, context, f"{name}: {reason}")


CLASSES = (
    IRRADIA_OT_reconstruct,
    IRRADIA_OT_reconstruct_again,
    IRRADIA_OT_cancel_reconstruction,
    IRRADIA_FH_photos,
    IRRADIA_PT_reconstruct,
)
