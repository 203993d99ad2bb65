"""File > Import and Export for splats, and dropping a file on a 3D view."""

from pathlib import Path

import bpy

from irradia.errors import IrradiaError

from .. import later
from .common import Operator

FORMATS = [
    (".ply", "PLY", "Loses nothing, and is the largest"),
    (".compressed.ply", "Compressed PLY", "About a quarter of the size, for PlayCanvas and SuperSplat"),
    (".spz", "SPZ", "About a tenth of the size"),
    (".sog", "SOG", "The smallest, for the web"),
    (".splat", "SPLAT", "For simple viewers. It has no view-dependent colour"),
]
_AXES = [(axis, axis, "") for axis in ("-Y", "Y", "Z", "-Z", "X", "-X")]
_PATTERNS = "*.ply;*.splat;*.spz;*.sog;meta.json;sequence.json"


class IRRADIA_OT_import_splats(Operator):
    """Import Gaussian splats or a coloured point cloud"""

    bl_idname, bl_label, bl_options = "irradia.import_splats", "Import Splats", {"UNDO", "PRESET"}
    filepath: bpy.props.StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"})  # type: ignore[valid-type]
    directory: bpy.props.StringProperty(subtype="DIR_PATH", options={"SKIP_SAVE", "HIDDEN"})  # type: ignore[valid-type]
    files: bpy.props.CollectionProperty(  # type: ignore[valid-type]
        type=bpy.types.OperatorFileListElement, options={"SKIP_SAVE", "HIDDEN"}
    )
    filter_glob: bpy.props.StringProperty(default=_PATTERNS, options={"HIDDEN"})  # type: ignore[valid-type]
    up: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Up", description="The file's up axis, as a PLY of it would have it. Most have -Y", items=_AXES
    )
    as_sequence: bpy.props.BoolProperty(  # type: ignore[valid-type]
        name="Sequence", description="Play the numbered files like this one on the timeline", options={"SKIP_SAVE"}
    )
    standard_view: bpy.props.BoolProperty(  # type: ignore[valid-type]
        name="Standard View Transform",
        description="Switch the scene to the view transform under which splats match their photos",
        default=True,
    )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.filepath or self.directory:  # dropped
            return set(context.window_manager.invoke_props_dialog(self, confirm_text="Import"))
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def _import(self, path: Path, scene: bpy.types.Scene) -> int:
        if not (self.as_sequence or path.name == later.sequence.MANIFEST or (path / later.sequence.MANIFEST).is_file()):
            return later.objects.import_file(path / "meta.json" if path.is_dir() else path, self.up)[1]
        later.objects.added(
            lambda: later.playback.new_object((path if path.is_dir() else path.parent).name, path, scene, self.up)
        )
        return 0

    def run(self, context: bpy.types.Context) -> None:
        names = [Path(self.directory, file.name) for file in self.files if file.name] or [self.filepath]
        failures = []
        names = names[:1] if self.as_sequence else names
        for path in (Path(bpy.path.abspath(str(name))) for name in names):
            try:
                dropped = self._import(path, context.scene)
            except (IrradiaError, OSError) as error:
                failures.append(str(error))
                continue
            if dropped:
                self.report({"WARNING"}, f"{path.name}: dropped {dropped:,} with NaN or infinite values")
        if len(failures) == len(names):
            raise IrradiaError("\n".join(failures))
        later.objects.suit_the_scene(context.scene, self.standard_view)
        for failure in failures:  # the others have arrived, and need their undo step
            self.report({"ERROR"}, failure)


class IRRADIA_OT_export_splats(Operator):
    """Export the selected splats as they are seen, with their transforms and modifiers applied"""

    bl_idname, bl_label, bl_options = "irradia.export_splats", "Export Splats", {"PRESET"}
    filepath: bpy.props.StringProperty(subtype="FILE_PATH", options={"HIDDEN"})  # type: ignore[valid-type]
    check_existing: bpy.props.BoolProperty(default=True, options={"HIDDEN"})  # type: ignore[valid-type]
    filter_glob: bpy.props.StringProperty(default=_PATTERNS, options={"HIDDEN"})  # type: ignore[valid-type]
    format: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Format",
        description="Sets the file name's ending, which is what decides",
        items=[*FORMATS, (".json", "SOG, Unbundled", "A meta.json with pictures beside it")],
    )
    up: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Up", items=[("IMPORTED", "As Imported", "That of the file that the object came from"), *_AXES]
    )
    spz_version: bpy.props.IntProperty(  # type: ignore[valid-type]
        name="SPZ Version", description="Older viewers need 3 or 2", default=4, min=2, max=4
    )
    animation: bpy.props.BoolProperty(  # type: ignore[valid-type]
        name="Animation", description="A numbered file for each of the scene's frames", options={"SKIP_SAVE"}
    )
    _shown_format = ""

    def check(self, context: bpy.types.Context) -> bool:
        """Keeps the name and the format in step, whichever of them the user has changed."""
        path, before = Path(self.filepath), (self.filepath, self.format)
        typed = next((ending for ending in later.formats.ENDINGS if path.name.lower().endswith(ending)), "")
        if typed and self.format == self._shown_format:
            self.format = typed
        elif path.name:
            stem = path.name[: len(path.name) - len(typed)]
            self.filepath = str(path.with_name("meta.json" if self.format == ".json" else stem + self.format))
        self._shown_format = self.format
        return before != (self.filepath, self.format)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        name = bpy.path.clean_name(context.object.name) if context.object else "splats"
        self.filepath = str(Path(self.filepath or bpy.data.filepath or name).with_name(name))
        self.check(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def run(self, context: bpy.types.Context) -> None:
        path = Path(bpy.path.abspath(self.filepath))
        later.formats.ending_of(path)
        up = None if self.up == "IMPORTED" else self.up
        if self.animation:
            count = later.playback.export(path, context.selected_objects, up, self.spz_version)
            self.report({"INFO"}, f"Wrote {count:,} frames to {path.parent}")
            return
        splats, dropped = later.objects.gather(context.selected_objects, up)
        later.formats.write(path, splats, self.spz_version, codec=later.webp.CODEC)
        note = f", without {dropped:,} that had NaN or infinite values" * bool(dropped)
        self.report({"WARNING" if dropped else "INFO"}, f"Wrote {len(splats):,} splats to {path.name}{note}")


class IRRADIA_FH_splats(bpy.types.FileHandler):
    bl_label, bl_import_operator = "Gaussian Splats (Irradia)", "irradia.import_splats"
    bl_file_extensions = ".ply;.splat;.spz;.sog;.json"

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        return bool(context.area and context.area.type in ("VIEW_3D", "OUTLINER"))


def import_entry(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("irradia.import_splats", text="Gaussian Splats (.ply, .splat, .spz, .sog)")


def export_entry(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("irradia.export_splats", text="Gaussian Splats (.ply, .splat, .spz, .sog)")


CLASSES = (IRRADIA_OT_import_splats, IRRADIA_OT_export_splats, IRRADIA_FH_splats)
