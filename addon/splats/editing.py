"""Deletes splats from an object. Each function returns how many went."""

from __future__ import annotations

import bpy
import numpy as np

from irradia import formats
from irradia.errors import IrradiaError
from irradia.scene.data import Array
from irradia.splats import pruning

from . import attributes
from .webp import CODEC


def _keep(obj: bpy.types.Object, mask: Array) -> int:
    """By Blender's own operator, which carries along any attributes that the artist has added."""
    if not mask.any():
        raise IrradiaError("That would delete every splat.")
    if not mask.all():
        if layer := obj.data.attributes.get(".selection"):
            obj.data.attributes.remove(layer)
        obj.data.attributes.new(".selection", "BOOLEAN", "POINT").data.foreach_set("value", ~mask)
        others = [other for other in bpy.context.selected_objects if other != obj]
        for other in others:  # or Edit Mode would take them in too
            other.select_set(False)
        bpy.context.view_layer.objects.active = obj
        bpy.ops.object.mode_set(mode="EDIT")
        bpy.ops.pointcloud.delete()
        bpy.ops.object.mode_set(mode="OBJECT")
        for other in others:
            other.select_set(True)
    return int((~mask).sum())


def crop(obj: bpy.types.Object, box: bpy.types.Object, invert: bool = False) -> int:
    """To the bounds of `box` along its own axes. An empty's are those of its cube."""
    corners = (
        np.array([[-1, -1, -1], [1, 1, 1]]) * box.empty_display_size if box.type == "EMPTY" else np.array(box.bound_box)
    )
    if not box.matrix_world.determinant():
        raise IrradiaError(f"'{box.name}' has a zero scale.")
    matrix = np.array(box.matrix_world.inverted() @ obj.matrix_world)
    splats = attributes.read(obj.data, with_harmonics=False)
    return _keep(obj, pruning.inside(splats, matrix, corners.min(axis=0), corners.max(axis=0)) != invert)


def remove_floaters(obj: bpy.types.Object, neighbours: int) -> int:
    return _keep(obj, pruning.not_floating(attributes.read(obj.data, with_harmonics=False), neighbours))


def reduce_to_count(obj: bpy.types.Object, count: int) -> int:
    return _keep(obj, pruning.most_visible(attributes.read(obj.data, with_harmonics=False), count))


def reduce_to_size(obj: bpy.types.Object, ending: str, limit: int) -> int:
    """So that a file with this ending has at most `limit` bytes."""
    return _keep(obj, formats.fitting(attributes.read(obj.data), ending, limit, CODEC))
