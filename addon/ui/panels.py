"""Irradia's panels in the Properties editor, and Blender's own that apply to it."""

from __future__ import annotations

from typing import Any

import bpy

from .. import identity, later
from ..export.passes import PASSES
from .setup import draw_device, draw_if_needed

# EEVEE's panels for materials, lights and worlds show the node trees that Irradia reads too.
_BORROWED = {
    "EEVEE_MATERIAL_PT_context_material",
    "EEVEE_MATERIAL_PT_surface",
    "EEVEE_MATERIAL_PT_volume",
    "EEVEE_MATERIAL_PT_displacement",
    "MATERIAL_PT_preview",
    "EEVEE_WORLD_PT_surface",
    "EEVEE_WORLD_PT_volume",
    "DATA_PT_camera_dof",
    "DATA_PT_camera_dof_aperture",
    "DATA_PT_EEVEE_light",
    "DATA_PT_spot",
}
_NOT_BORROWED = {"DATA_PT_light", "RENDER_PT_freestyle"}


class _Panel(bpy.types.Panel):
    bl_space_type = "PROPERTIES"
    bl_region_type = "WINDOW"
    bl_context = "render"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.engine == identity.ENGINE)

    def rows(self, owner: Any, *names: str) -> None:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        column = self.layout.column(align=True)
        for name in names if owner else ():
            column.prop(owner, name)


class IRRADIA_PT_quality(_Panel):
    bl_label = "Irradia"

    def draw(self, context: bpy.types.Context) -> None:
        draw_if_needed(self.layout, context)
        self.layout.prop(context.scene.irradia, "quality", expand=True)
        self.rows(context.scene.render, "use_persistent_data")
        self.rows(context.scene.irradia, "viewport_samples")
        draw_device(self.layout, context)


class IRRADIA_PT_light_paths(_Panel):
    bl_label = "Light Paths"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        cycles = getattr(context.scene, "cycles", None)
        self.layout.label(text="Shared with Cycles" if cycles else "Turn on the Cycles add-on to change these")
        self.rows(
            cycles,
            "max_bounces",
            "diffuse_bounces",
            "glossy_bounces",
            "transmission_bounces",
            "transparent_max_bounces",
        )
        self.rows(cycles, "sample_clamp_direct", "sample_clamp_indirect")
        self.rows(cycles, "blur_glossy", "caustics_reflective", "caustics_refractive")


class IRRADIA_PT_film(_Panel):
    bl_label = "Film"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        self.rows(getattr(context.scene, "cycles", None), "film_exposure", "pixel_filter_type", "filter_width")
        self.rows(context.scene.render, "film_transparent")


class IRRADIA_PT_passes(_Panel):
    bl_label = "Passes"
    bl_context = "view_layer"

    def draw(self, context: bpy.types.Context) -> None:
        self.rows(context.view_layer, *(switch for _, switch, _, _ in PASSES.values()))


# Cycles has panels for the next three, but they test for Cycles by name.
class IRRADIA_PT_light(_Panel):
    bl_label = "Beam and Shadow"
    bl_context = "data"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(super().poll(context) and context.light)

    def draw(self, context: bpy.types.Context) -> None:
        self.rows(context.light, *["spread"] * (context.light.type == "AREA"), "use_shadow")


class IRRADIA_PT_ray_visibility(_Panel):
    bl_label = "Ray Visibility"
    bl_context = "object"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        self.rows(context.object, *later.exported.RAY_FLAGS.values())
        self.rows(context.object, "is_shadow_catcher")


class IRRADIA_PT_world(_Panel):
    bl_label = "Ray Visibility"
    bl_context = "world"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        self.rows(getattr(context.world, "cycles_visibility", None), "camera")


CLASSES = _Panel.__subclasses__()


def borrowed_panels() -> list[Any]:
    panels = [panel for panel in bpy.types.Panel.__subclasses__() if panel.__name__ not in _NOT_BORROWED]
    return [p for p in panels if p.__name__ in _BORROWED or "BLENDER_RENDER" in getattr(p, "COMPAT_ENGINES", ())]
