"""Turns a 3D view's live picture on, and off again to what was there before."""

from __future__ import annotations

import bpy

from .. import identity

_former_shading: dict[int, str] = {}  # by the address of each 3D view that was turned on


def forget() -> None:
    """The next file's views may get the addresses of this one's."""
    _former_shading.clear()


def is_on(scene: bpy.types.Scene, space: bpy.types.SpaceView3D) -> bool:
    return bool(scene.render.engine == identity.ENGINE and space.shading.type == "RENDERED")


def toggle(scene: bpy.types.Scene, space: bpy.types.SpaceView3D) -> None:
    settings = scene.irradia
    if not is_on(scene, space):
        _former_shading[space.as_pointer()] = space.shading.type
        if scene.render.engine != identity.ENGINE:
            settings.former_engine, scene.render.engine = scene.render.engine, identity.ENGINE
        space.shading.type = "RENDERED"
        return
    shading = _former_shading.pop(space.as_pointer(), "SOLID")
    space.shading.type = "SOLID"
    areas = (area for window in bpy.context.window_manager.windows for area in window.screen.areas)
    others = [area.spaces[0] for area in areas if area.spaces[0].as_pointer() in _former_shading]
    if settings.former_engine and not any(is_on(scene, other) for other in others):
        former, settings.former_engine = settings.former_engine, ""
        try:
            scene.render.engine = former
        except TypeError:  # its add-on is off, or this Blender names it otherwise
            scene.render.engine = scene.render.bl_rna.properties["engine"].enum_items[0].identifier
    if shading != "RENDERED" or scene.render.engine != identity.ENGINE:
        space.shading.type = shading
