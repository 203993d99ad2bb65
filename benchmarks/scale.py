"""python -m benchmarks.scale

Time and peak memory of F12 on very large scenes, and how fast splat sequences play. Needs bpy, and Linux.
"""

from __future__ import annotations

import re
import tempfile
import time
from pathlib import Path

import bpy
import numpy as np

import irradia_addon
from irradia import formats
from irradia.splats import sequence
from irradia.splats.data import Splats
from irradia_addon.engine import worker


def field(rings: int, side: int, size: tuple[int, int]) -> int:
    """Balls on the vertices of a grid. Returns the count of triangles."""
    worker.stop()
    bpy.ops.wm.read_homefile(use_empty=False, use_factory_startup=True)
    render = bpy.context.scene.render
    render.engine, render.use_persistent_data, (render.resolution_x, render.resolution_y) = "IRRADIA", True, size
    bpy.ops.mesh.primitive_plane_add(size=12)
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=side - 1, y_subdivisions=side - 1, size=10, location=(0, 0, 0.2))
    grid = bpy.context.object
    grid.instance_type, grid.show_instancer_for_render = "VERTS", False
    bpy.ops.mesh.primitive_uv_sphere_add(segments=2 * rings, ring_count=rings, radius=4 / side)
    bpy.context.object.parent = grid
    return side * side * 4 * rings * (rings - 1)


def timed() -> float:
    started = time.perf_counter()
    bpy.ops.render.render()
    return time.perf_counter() - started


def peak_gb(process: object) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 2**20


def playback(count: int = 200_000, frames: int = 24) -> float:
    """Frames a second, up to the evaluated object; drawing is the graphics card's."""
    bpy.ops.wm.read_homefile(use_empty=True)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, frames + 1):
            positions, colors = np.random.default_rng(number).random((2, count - number, 3))
            splats = Splats.of_points(positions, colors, np.array(0.005))
            splats.is_points = False
            formats.write(sequence.frame_file(Path(folder), number, ".ply"), splats)
        sequence.write_manifest(Path(folder), 24, ".ply", np.eye(4).tolist())
        bpy.ops.irradia.import_splats(filepath=str(Path(folder, sequence.MANIFEST)))
        started = time.perf_counter()
        for number in range(2, frames + 1):
            bpy.context.scene.frame_set(number)
        return (frames - 1) / (time.perf_counter() - started)


if __name__ == "__main__":
    irradia_addon.register()
    print(f"Blender {bpy.app.version_string}: 200,000 splats play at {playback():.0f} frames a second")
    print("| Triangles | Instances | Picture | First frame | Camera move | Peak, Blender and worker |")
    for rings, side, size in (
        (6, 317, (640, 360)),
        (18, 317, (640, 360)),
        (51, 4, (640, 360)),
        (160, 4, (640, 360)),
        (6, 30, (3840, 2160)),
    ):
        triangles, first, moves = field(rings, side, size), timed(), []
        for _ in range(2 if size[0] < 1000 else 0):
            bpy.context.scene.camera.location.x += 0.2
            moves.append(timed())
        move, peak = f"{min(moves):.2f} s" if moves else "", peak_gb("self") + peak_gb(worker.get().process.pid)
        print(f"| {triangles:,} | {side * side:,} | {size[0]} x {size[1]} | {first:.1f} s | {move} | {peak:.1f} GB |")
