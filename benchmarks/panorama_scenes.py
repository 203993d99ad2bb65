"""python -m benchmarks.panorama_scenes FOLDER SCENE.blend ...

Renders each interior with Cycles as panoramas from a tripod, into FOLDER/NAME/photos, with their truth beside that:
`cameras.json` has each one's world_from_camera in COLMAP's axes, over a floor at Z = 0, and a .npy has its depth.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import bpy
import numpy as np
from mathutils import Euler, Matrix, Vector

from irradia_addon.splats.webp import open_image_io

from .references import open_scene, render, use_cycles

COUNT, SIZE, SAMPLES, HEIGHT_M = 8, (1536, 768), 8, 1.6
_CLEAR_M, _STEP_M, _REACH_M = 0.55, 0.2, 2.6


def _reach(start: np.ndarray, direction: object) -> float:
    graph = bpy.context.evaluated_depsgraph_get()
    is_hit, place = bpy.context.scene.ray_cast(graph, Vector(start), Vector(direction).normalized())[:2]
    return float(np.linalg.norm(place - Vector(start))) if is_hit else np.inf


def _spots() -> np.ndarray:
    """[COUNT, 3], spread over the open floor around the middle of what the scene's own camera looks at."""
    matrix = np.array(bpy.context.scene.camera.matrix_world)
    eye, ahead = matrix[:3, 3], -matrix[:3, 2] * (1, 1, 0) / np.hypot(*matrix[:2, 2])
    eye += ahead * min(0.6 * _reach(eye, ahead), 6)
    steps = np.arange(-_REACH_M, _REACH_M, _STEP_M)
    grid = [spot for x in steps for y in steps if _reach(eye, (spot := eye + (x, y, 0)) - eye) > np.hypot(x, y)]
    grid = [spot for spot in grid if np.isfinite(_reach(spot, (0, 0, 1)))]
    drops = np.array([_reach(spot, (0, 0, -1)) for spot in grid])
    drop = np.percentile(drops[np.isfinite(drops)], 80)
    around = np.random.default_rng(0).normal(size=(200, 3))
    spots = [spot + (0, 0, HEIGHT_M - drop) for spot, own in zip(grid, drops, strict=True) if abs(own - drop) < 0.03]
    reaches = np.array([[_reach(spot, each) for each in around] for spot in spots])
    is_inside = np.isfinite(reaches).mean(axis=1) > np.isfinite(reaches).mean(axis=1).max() - 0.15
    free = np.array(spots)[(reaches.min(axis=1) > _CLEAR_M) & is_inside]
    centres = free[np.linspace(0, len(free) - 1, COUNT).astype(int)]
    for _ in range(20):  # Lloyd's
        label = np.linalg.norm(free[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([free[label == each].mean(axis=0) for each in range(COUNT)])
    return free[np.linalg.norm(free[:, None] - centres, axis=2).argmin(axis=0)]


def make(path: Path, folder: Path) -> None:
    scene, random, truth = open_scene(path, SIZE), np.random.default_rng(0), {}
    spots, lens, settings = _spots(), scene.camera.data, scene.render.image_settings
    use_cycles(SAMPLES)
    scene.cycles.denoising_prefilter = "FAST"
    lens.type, lens.panorama_type, lens.clip_start, lens.clip_end = "PANO", "EQUIRECTANGULAR", 0.01, 1000
    lens.shift_x = lens.shift_y = 0
    lens.dof.use_dof, scene.camera.parent, bpy.context.view_layer.use_pass_z = False, None, True
    scene.camera.constraints.clear()
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    for index, spot in enumerate(spots):
        turn = Euler((np.pi / 2 + random.normal(0, 0.02), random.normal(0, 0.02), random.uniform(0, 2 * np.pi)))
        scene.camera.matrix_world = matrix = Matrix.LocRotScale(spot, turn, None)
        settings.media_type, settings.file_format, settings.quality = "IMAGE", "JPEG", 92
        print(path.stem, spot.round(2), f"{render(folder / 'photos' / f'{index}.jpg'):.0f} s", flush=True)
        settings.media_type, settings.color_depth = "MULTI_LAYER_IMAGE", "32"
        settings.use_exr_interleave = True
        bpy.data.images["Render Result"].save_render(str(layers := folder / "layers.exr"))
        image = open_image_io().ImageBuf(str(layers))
        channel = next(i for i, name in enumerate(image.spec().channelnames) if name.endswith("Depth.Z"))
        np.save(folder / f"{index}.npy", image.get_pixels()[..., channel])
        layers.unlink()
        truth[f"{index}.jpg"] = np.array(Matrix.Translation((0, 0, HEIGHT_M - spot[2])) @ matrix) * (1, -1, -1, 1)
    (folder / "cameras.json").write_text(json.dumps({name: m.tolist() for name, m in truth.items()}), encoding="utf-8")


if __name__ == "__main__":
    for each in map(Path, sys.argv[2:]):
        make(each, Path(sys.argv[1], each.stem).absolute())
