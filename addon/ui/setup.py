"""The preferences, and the set-up controls that the other panels offer while they are needed."""

from pathlib import Path

import bpy

from .. import identity, later, setup
from ..engine import worker
from .common import Operator, draw_progress, follow, paragraph

_VERBS = {"missing": "Set Up", "unfinished": "Resume Set-Up", "outdated": "Update", "ready": "Set Up"}


def _restart(preferences: bpy.types.AddonPreferences, context: bpy.types.Context) -> None:
    setup.status.diagnosis = None
    later.viewport.restart_all()


class Preferences(bpy.types.AddonPreferences):
    bl_idname = identity.NAME

    python: bpy.props.StringProperty(  # type: ignore[valid-type]
        name="Use This Python",
        description="A Python executable that has torch and Irradia's other packages, in place of the one set up here",
        subtype="FILE_PATH",
        update=_restart,
    )
    device: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Device",
        items=[
            ("AUTO", "Automatic", "CUDA where it works, and the CPU otherwise", 0),
            ("CUDA", "CUDA", "An NVIDIA GPU", 1),
            ("CPU", "CPU", "The processor, even where there is a GPU", 2),
        ],
        update=_restart,
    )

    def draw(self, context: bpy.types.Context) -> None:
        layout, environment = self.layout, worker.environment
        needed = draw_if_needed(layout, context)
        row = layout.row()
        row.enabled = not setup.status.is_busy
        if not needed:
            row.operator("irradia.check", icon="VIEWZOOM")
        if environment and environment.state != "missing":
            row.operator("irradia.set_up", text="Repair", icon="FILE_REFRESH").repair = True
            row.operator("irradia.remove", icon="TRASH")
        if environment and not needed:
            row.operator("irradia.set_up_offline", icon="FILE_FOLDER")
        if environment and environment.state != "missing":
            layout.label(text=f"The worker's packages are in {environment.folder}", translate=False)
        layout.use_property_split = True
        layout.prop(self, "python")
        layout.prop(self, "device")
        if diagnosis := setup.status.diagnosis:
            box = layout.box().column(align=True)
            for line in diagnosis.lines():
                paragraph(box, context, line)
        else:
            draw_device(layout, context)


def draw_device(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    process = worker.running()
    if process and process.device:
        paragraph(layout, context, f"Running on {process.device}", "INFO")


def draw_problems(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    for what, remedy in setup.status.diagnosis.problems if setup.status.diagnosis else ():
        paragraph(layout, context, f"{what} {remedy}", "ERROR")


def draw_if_needed(layout: bpy.types.UILayout, context: bpy.types.Context) -> bool:
    """Returns whether there is no worker to render with yet."""
    task, settings = setup.status.task, worker.settings()
    if task and task.is_running:
        draw_progress(layout, task, "irradia.cancel_set_up")
        return True
    if task and task.error:
        paragraph(layout, context, task.error, "ERROR")
    if settings.python or not worker.environment:
        return False
    if not setup.status.probe:
        follow(setup.probe())
    probe, state = setup.probe(), worker.environment.state
    build = setup.status.fallback or probe.result
    if not build:
        paragraph(layout, context, probe.error or "Looking for a GPU", "ERROR" if probe.error else "TIME")
        return True
    text, size = (
        f"Irradia needs torch for {build.label} and a few other packages.",
        f" (about {build.download_mb:,} MB)",
    )
    if state == "outdated":
        text, size = "Irradia or Blender has changed since set-up.", ""
    paragraph(layout, context, f"{text} {build.advice}")
    column = layout.column()
    column.scale_y = 1.4
    column.enabled = settings.online or state == "outdated"
    column.operator("irradia.set_up", text=_VERBS[state] + size, icon="IMPORT")
    if not settings.online:
        layout.prop(context.preferences.system, "use_online_access", text="Allow Online Access")
    layout.operator("irradia.set_up_offline", icon="FILE_FOLDER")
    return True


class IRRADIA_OT_set_up(Operator):
    """Download the worker's packages into an environment of its own. Blender's Python is not changed"""

    bl_idname, bl_label = "irradia.set_up", "Set Up"
    repair: bpy.props.BoolProperty(  # type: ignore[valid-type]
        description="Choose the build of torch anew, and install everything again", options={"SKIP_SAVE"}
    )

    def run(self, context: bpy.types.Context) -> None:
        follow(setup.set_up(repair=self.repair), later.viewport.restart_all)


class IRRADIA_OT_set_up_offline(Operator):
    """Install the worker's packages from a folder of wheels, with no network"""

    bl_idname, bl_label = "irradia.set_up_offline", "Set Up from a Folder"
    directory: bpy.props.StringProperty(subtype="DIR_PATH")  # type: ignore[valid-type]

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def run(self, context: bpy.types.Context) -> None:
        follow(setup.set_up(Path(bpy.path.abspath(self.directory)).absolute(), repair=True), later.viewport.restart_all)


class IRRADIA_OT_cancel_set_up(Operator):
    """Stop. What has been downloaded is kept for the next time"""

    bl_idname, bl_label = "irradia.cancel_set_up", "Cancel"

    def run(self, context: bpy.types.Context) -> None:
        setup.cancel()


class IRRADIA_OT_remove(Operator):
    """Delete the worker's environment and any unfinished downloads"""

    bl_idname, bl_label = "irradia.remove", "Remove"

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return set(context.window_manager.invoke_confirm(self, event, message="Irradia will need setting up again."))

    def run(self, context: bpy.types.Context) -> None:
        follow(setup.remove(), later.viewport.restart_all)


class IRRADIA_OT_check(Operator):
    """Render a test picture, and list the device, the versions and any problems"""

    bl_idname, bl_label = "irradia.check", "Check"

    def run(self, context: bpy.types.Context) -> None:
        follow(setup.check())


CLASSES = (
    Preferences,
    IRRADIA_OT_set_up,
    IRRADIA_OT_set_up_offline,
    IRRADIA_OT_cancel_set_up,
    IRRADIA_OT_remove,
    IRRADIA_OT_check,
)
