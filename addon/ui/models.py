"""The Models panel: look a published network up, see its size and licence, and enable it."""

import bpy

from irradia.errors import IrradiaError
from irradia.models import enabling, hub, registry
from irradia.tasks import Task

from ..engine import worker
from .common import Operator, SidebarPanel, draw_progress, follow, paragraph

latest: Task | None = None  # its result is an Offer, and then the Model


def cancel() -> None:
    global latest
    if latest:
        latest.cancel()
    latest = None


def _offer() -> hub.Offer | None:
    return latest.result if latest and isinstance(latest.result, hub.Offer) else None


class IRRADIA_OT_look_up_model(Operator):
    """Show this model's size and licence. Nothing is downloaded yet"""

    bl_idname, bl_label = "irradia.look_up_model", "Look Up Model"
    source: bpy.props.StringProperty(  # type: ignore[valid-type]
        name="Name", description="On Hugging Face, such as facebook/VGGT-1B", options={"SKIP_SAVE"}
    )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return self.execute(context) if self.source else set(context.window_manager.invoke_props_dialog(self))

    def run(self, context: bpy.types.Context) -> None:
        global latest
        cancel()
        source, is_online = bpy.path.abspath(self.source.strip()), worker.settings().online
        follow(latest := Task(lambda task: hub.look_up(source, is_online)))


class IRRADIA_OT_choose_model(Operator):
    """Choose a checkpoint that you have downloaded, or its folder"""

    bl_idname, bl_label = "irradia.choose_model", "Choose Model"
    filepath: bpy.props.StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"})  # type: ignore[valid-type]

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def run(self, context: bpy.types.Context) -> None:
        bpy.ops.irradia.look_up_model(source=self.filepath)


class IRRADIA_OT_enable_model(Operator):
    """Accept this licence, download what is missing, and try the model on a few known renders"""

    bl_idname, bl_label = "irradia.enable_model", "Enable"

    def run(self, context: bpy.types.Context) -> None:
        global latest
        if not (offer := _offer()):
            raise IrradiaError("Look a model up first.")
        settings = worker.required_settings()
        follow(latest := Task(lambda task: enabling.enable(offer, task.listen, task.check_cancel, *settings)))


class IRRADIA_OT_disable_model(Operator):
    """Stop using this model. Its files stay"""

    bl_idname, bl_label = "irradia.disable_model", "Disable"
    role: bpy.props.EnumProperty(items=[(role, role, "") for role in registry.ROLES])  # type: ignore[valid-type]

    def run(self, context: bpy.types.Context) -> None:
        registry.disable(self.role)


class IRRADIA_OT_cancel_model(Operator):
    """A download goes on from here the next time"""

    bl_idname, bl_label = "irradia.cancel_model", "Cancel"

    def run(self, context: bpy.types.Context) -> None:
        cancel()


class IRRADIA_PT_models(SidebarPanel):
    bl_label, bl_parent_id, bl_options = "Models", "IRRADIA_PT_reconstruct", {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        for model in filter(None, map(registry.enabled, registry.ROLES)):
            row = (box := layout.box()).row()
            row.label(text=model.name, icon="CHECKMARK", translate=False)
            row.operator("irradia.disable_model", text="", icon="X").role = model.role
            paragraph(box, context, f"Licence: {model.licence}")
            if model.role != "descriptors":
                box.prop(context.scene.irradia, "use_network")
        if latest and latest.is_running:
            draw_progress(layout, latest, "irradia.cancel_model")
        elif offer := _offer():
            paragraph(layout, context, str(offer))
            row = layout.row(align=True)
            row.operator("irradia.enable_model", text="Download and Enable" if offer.download_bytes else "Enable")
            row.operator("irradia.cancel_model", text="", icon="X")
        else:
            if latest and latest.error:
                paragraph(layout, context, latest.error, "ERROR")
            column = layout.column(align=True)
            for name, (label, _, _) in hub.KNOWN.items():
                column.operator("irradia.look_up_model", text=label).source = name
            row = column.row(align=True)
            row.operator("irradia.look_up_model", text="By Name")
            row.operator("irradia.choose_model", text="Folder", icon="FILE_FOLDER")


CLASSES = (*(kind for kind in Operator.__subclasses__() if kind.__module__ == __name__), IRRADIA_PT_models)
