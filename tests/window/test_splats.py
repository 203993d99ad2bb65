"""Splats in a real window: Solid shading, EEVEE, the live viewport, the lasso and undo."""

import time
from itertools import pairwise

import numpy as np
import pytest

# A red sheet on the left and a green one on the right, seen from the front.
SHEETS = """
import numpy as np
from irradia.splats.data import Splats
from irradia_addon.splats import objects
x, y = np.mgrid[-2:2:40j, -1:1:20j].reshape(2, -1)
colors = np.where(x[:, None] < 0, (0.8, 0, 0), (0, 0.8, 0))
splats = Splats.of_points(np.stack([x, y, 0 * x], 1), colors, np.array(0.12))
splats.scales[:, 2] /= 2
splats.is_points = {}
objects.create("sheets", splats)
objects.suit_the_scene(scene, True)
assign(space.region_3d, view_rotation=(0.7071, 0.7071, 0, 0), view_distance=6)
bpy.ops.ed.undo_push()
"""
COUNT = "len(bpy.data.objects['sheets'].data.points)"


def hues(blender):
    picture = blender.view()
    row, column = np.array(picture.shape[:2]) // 2
    left, right = (
        picture[row - 20 : row + 20, column + at - 20 : column + at + 20].mean(axis=(0, 1)) for at in (-150, 150)
    )
    return left[0] - left[1], right[1] - right[0]


@pytest.mark.parametrize("is_points", [False, True])
@pytest.mark.parametrize("shading", ["SOLID", "MATERIAL", "RENDERED"])
def test_colours_show(blender, shading, is_points):
    blender(f"{SHEETS.format(is_points)}scene.render.engine = 'IRRADIA'; space.shading.type = {shading!r}")
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:  # EEVEE and the worker compile in the background
        if min(found := hues(blender)) > 0.2:
            return
    pytest.fail(f"the sheets are not red and green: {found}")


def test_lasso_and_reduce_can_be_undone(blender):
    blender(SHEETS.format(False))
    blender("bpy.ops.irradia.lasso_splats('EXEC_DEFAULT', True)")
    middle = blender("region.x + region.width // 2")
    corners = [(middle, 150), (middle + 500, 150), (middle + 500, 750), (middle, 750), (middle, 160)]
    blender.input("mousemove", *corners[0], "sleep", 0.3, "mousedown", 1)
    for start, end in pairwise(corners):
        for x, y in np.linspace(start, end, 4).astype(int):
            blender.input("mousemove", x, y)
            blender.screenshot()
    blender.input("mouseup", 1)
    blender.screenshot()
    blender(
        "bpy.ops.pointcloud.delete('EXEC_DEFAULT', True); bpy.ops.object.mode_set('EXEC_DEFAULT', True, mode='OBJECT')"
    )
    assert blender(COUNT) == 400
    blender("bpy.ops.irradia.reduce_splats('EXEC_DEFAULT', True, count=100)")
    counts = [blender(COUNT)]
    for _ in range(3):
        blender("bpy.ops.ed.undo()")
        counts.append(blender(COUNT))
    assert counts == [100, 400, 400, 800]
