"""What is stored in a scene, and in the preferences.

Blender reads properties from annotations, so this file must not postpone their evaluation.
"""

import bpy

from .. import identity
from ..engine import worker


class SceneSettings(bpy.types.PropertyGroup):
    # A .blend file stores the numbers, so they never change.
    quality: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Quality",
        items=[
            ("DRAFT", "Draft", "A first look", 0),
            ("STANDARD", "Standard", "For lookdev and previews", 1),
            ("HIGH", "High", "For final pictures", 2),
        ],
        default="STANDARD",
    )


class Preferences(bpy.types.AddonPreferences):
    bl_idname = identity.NAME

    python: bpy.props.StringProperty(  # type: ignore[valid-type]
        name="Worker's Python",
        description="A Python executable, 3.11 or later, that has torch and Irradia's other packages",
        subtype="FILE_PATH",
    )
    device: bpy.props.EnumProperty(  # type: ignore[valid-type]
        name="Device",
        items=[
            ("AUTO", "Automatic", "CUDA where it works, and the CPU otherwise", 0),
            ("CUDA", "CUDA", "An NVIDIA GPU", 1),
            ("CPU", "CPU", "The processor, even where there is a GPU", 2),
        ],
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        self.layout.prop(self, "python")
        self.layout.prop(self, "device")
        draw_device(self.layout)


def draw_device(layout: bpy.types.UILayout) -> None:
    process = worker.running()
    if process and process.device:
        layout.label(text=f"Running on {process.device}", icon="INFO")
