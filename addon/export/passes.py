"""The render passes that a view layer asks for."""

from __future__ import annotations

import bpy

from .differences import Difference

# Blender's names, from version 5 on and before it.
_COLOR_PASSES = {
    "albedo": ("Diffuse Color", "DiffCol", "diffuse_color"),
    "diffuse_direct": ("Diffuse Direct", "DiffDir", "diffuse_direct"),
    "diffuse_indirect": ("Diffuse Indirect", "DiffInd", "diffuse_indirect"),
    "glossy_color": ("Glossy Color", "GlossCol", "glossy_color"),
    "glossy_direct": ("Glossy Direct", "GlossDir", "glossy_direct"),
    "glossy_indirect": ("Glossy Indirect", "GlossInd", "glossy_indirect"),
    "emission": ("Emission", "Emit", "emit"),
    "environment": ("Environment", "Env", "environment"),
}
# Ours, then Blender's name, the view layer's switch, the channels, and the socket's type.
PASSES = {
    "depth": ("Depth", "use_pass_z", "Z", "VALUE"),
    "normal": ("Normal", "use_pass_normal", "XYZ", "VECTOR"),
} | {
    name: (label if bpy.app.version >= (5, 0) else old, f"use_pass_{switch}", "RGB", "COLOR")
    for name, (label, old, switch) in _COLOR_PASSES.items()
}


def enabled_passes(layer: bpy.types.ViewLayer) -> list[str]:
    return [name for name, (_, switch, _, _) in PASSES.items() if getattr(layer, switch)]


def pass_differences(layer: bpy.types.ViewLayer) -> list[Difference]:
    given = {"use_pass_combined", "use_pass_cryptomatte_accurate", *(switch for _, switch, _, _ in PASSES.values())}
    switches = (each for each in layer.bl_rna.properties if each.identifier.startswith("use_pass_"))
    missing = (each for each in switches if each.identifier not in given and getattr(layer, each.identifier))
    return [Difference(f"the {each.name} pass is left out") for each in missing]
