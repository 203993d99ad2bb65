"""Light objects as lamps."""

from __future__ import annotations

from typing import Any

import bpy
import numpy as np

from irradia.scene.data import Array, Lamp, Ray

from .differences import Difference
from .graph import ImageLoader
from .materials import read_shader, uses_nodes


def read_lamp(
    obj: bpy.types.Object, world_from_lamp: Array, visibility: int, load_image: ImageLoader
) -> tuple[Lamp | None, list[Difference]]:
    light, notes = obj.data, []
    if light.type == "AREA" and getattr(getattr(light, "cycles", None), "is_portal", False):
        return None, []
    power = np.array(light.color) * light.energy * 2**light.exposure
    if light.use_temperature:
        power *= light.temperature_color
    if not light.normalize:
        power *= light.area(matrix_world=world_from_lamp.T.tolist())
    profiles: list[Array] | None = [] if light.type in ("POINT", "SPOT") else None
    if uses_nodes(light):
        surface, graph = read_shader(light.node_tree, load_image, profiles=profiles)
        notes = graph.notes
        if surface.emission.is_constant:
            power *= surface.emission.data
        else:
            notes.append(("", "the pattern of its nodes is left out"))

    shape: dict[str, Any]
    if light.type == "SUN":
        shape = {"kind": "SUN", "radius": light.angle / 2}
    elif light.type == "AREA":
        sides = light.size, light.size if light.shape in ("SQUARE", "DISK") else light.size_y
        kind = "RECTANGLE" if light.shape in ("SQUARE", "RECTANGLE") else "ELLIPSE"
        shape = {"kind": kind, "size": sides, "cone": light.spread}
    else:
        shape = {"kind": light.type, "radius": light.shadow_soft_size, "soft_falloff": light.use_soft_falloff}
        shape["profile"] = profiles[0] if profiles else None
        shape |= {"cone": light.spot_size, "blend": light.spot_blend} if light.type == "SPOT" else {}
    visibility = visibility & ~Ray.SHADOW | Ray.SHADOW * light.use_shadow
    red, green, blue = power.tolist()
    lamp = Lamp(world_from_lamp=world_from_lamp, power=(red, green, blue), visibility=int(visibility), **shape)
    return lamp, [Difference(message, obj.name, node=node) for node, message in notes]
