"""Splats to and from a point cloud's attributes, named as Blender 5.3 names them."""

from __future__ import annotations

from collections.abc import Iterator

import bpy
import numpy as np

from irradia import srgb
from irradia.scene.data import Array
from irradia.splats.data import Splats, unit
from irradia.splats.harmonics import degree_of

IS_NATIVE = bpy.app.version >= (5, 3)
CAN_RESIZE = "resize" in bpy.types.PointCloud.bl_rna.functions
BASE, COLOR = "radiance:base", "Col"  # the second is a plain point cloud's; Cycles 4.5 reserves "color"
RADIUS = "irradia:radius"  # a plain point's. The display nodes set the usual one to 0
_PROPERTIES = {"FLOAT": "value", "QUATERNION": "value", "FLOAT_COLOR": "color", "BYTE_COLOR": "color"}


def has_splats(data: bpy.types.ID | None) -> bool:
    """Or imported points. Any other point cloud looks as its material says, not as its attributes do."""
    if not isinstance(data, bpy.types.PointCloud):
        return False
    layer = data.attributes.get(BASE) or (data.attributes.get(COLOR) if RADIUS in data.attributes else None)
    return bool(layer and layer.data_type in ("FLOAT4", "FLOAT_COLOR", "BYTE_COLOR"))


def get(cloud: bpy.types.PointCloud, name: str, target: Array) -> Array:
    layer = cloud.attributes[name]
    layer.data.foreach_get(_PROPERTIES.get(layer.data_type, "vector"), target.reshape(-1))
    return target


def put(cloud: bpy.types.PointCloud, name: str, kind: str, values: Array) -> None:
    layer = cloud.attributes.get(name) or cloud.attributes.new(name, kind, "POINT")
    layer.data.foreach_set(_PROPERTIES.get(kind, "vector"), np.ravel(values))


def _layers(splats: Splats) -> Iterator[tuple[str, str, Array]]:
    yield "position", "FLOAT_VECTOR", splats.positions
    four = np.empty((len(splats), 4), np.float32)
    colors = srgb.to_linear(splats.colors.clip(0)) if splats.is_points else splats.sh[0]
    for channel, values in enumerate((*colors.T, splats.opacities)):
        four[:, channel] = values
    if splats.is_points:
        yield from ((RADIUS, "FLOAT", 2 * splats.scales[:, 0]), (COLOR, "FLOAT_COLOR", four))
        return
    yield BASE, "FLOAT4" if IS_NATIVE else "FLOAT_COLOR", four
    yield from (("scale", "FLOAT_VECTOR", splats.scales), ("rotation", "QUATERNION", splats.rotations))
    for index, values in enumerate(splats.sh[1:]):
        yield f"radiance:sh_{index}", "FLOAT_VECTOR", values


def fill(cloud: bpy.types.PointCloud, splats: Splats) -> None:
    """The cloud must have as many points."""
    for layer in _layers(splats):
        put(cloud, *layer)


def read(cloud: bpy.types.PointCloud, with_harmonics: bool = True, consume: bool = False) -> Splats:
    """In object space, one for each point.

    Reading an attribute makes Blender duplicate it if it is shared. `consume` frees each once it is read.
    """
    count, names = len(cloud.points), cloud.attributes.keys()
    four = get(cloud, BASE if BASE in names else COLOR, np.empty((count, 4), np.float32))
    if BASE not in names:
        radii = get(cloud, RADIUS, np.empty(count, np.float32))
        colors = srgb.from_linear(four[:, :3].clip(0))
        return Splats.of_points(get(cloud, "position", np.empty((count, 3), np.float32)), colors, radii)
    present = next(i for i in range(16) if i == 15 or f"radiance:sh_{i}" not in names) * with_harmonics
    splats = Splats.empty(count, degree_of(present + 1))
    splats.sh[0], splats.opacities[:] = four[:, :3], four[:, 3].clip(0, 1)
    splats.scales[:], splats.rotations[:] = 0.01, (1, 0, 0, 0)  # in case an artist has deleted either
    layers = {"position": splats.positions, "scale": splats.scales, "rotation": splats.rotations}
    for name, target in (layers | {f"radiance:sh_{i}": values for i, values in enumerate(splats.sh[1:])}).items():
        if name in names:
            get(cloud, name, target)
            if consume and name != "position":
                cloud.attributes.remove(cloud.attributes[name])
    with np.errstate(all="ignore"):
        splats.rotations[:], splats.scales[:] = unit(splats.rotations), abs(splats.scales)
    return splats
