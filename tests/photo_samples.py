"""Photos of three patterned balls on a patterned floor, with known cameras and depth. Z is up, in metres.

As a script, it writes some into a folder, for tests whose Python has no Pillow.
"""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from irradia.reconstruct.pinhole import Pinhole

BALLS = [((0, 0, 0.4), 0.4), ((0.75, 0.3, 0.25), 0.25), ((-0.6, -0.35, 0.2), 0.2)]
SIZE = 288, 216


@cache
def _pattern(seed):
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (12, 40, 110, 230)]
    colors = [np.asarray(layer.resize((1024, 1024), Image.Resampling.BICUBIC), np.float32) - 128 for layer in layers]
    return np.clip(128 + 0.3 * sum(0.4 * each + 0.9 * each[..., :1] for each in colors), 0, 255)


def camera(degrees, size=SIZE, eye=None):
    turn, focal = np.radians(degrees), 1.1 * max(size)
    ahead = np.array([-2.2 * np.sin(turn), 2.2 * np.cos(turn), -1.5 - 0.15 * np.sin(7 * turn)])
    eye, ahead = np.array((0, 0, 0.25) - ahead if eye is None else eye), ahead / np.linalg.norm(ahead)
    right = np.array([np.cos(turn), np.sin(turn), 0])
    rotation = np.array([right, np.cross(ahead, right), ahead])
    return Pinhole(np.column_stack([rotation, -rotation @ eye]), np.full(2, focal), np.divide(size, 2), size)


def arc(count=9, size=SIZE):
    return [camera(degrees, size) for degrees in np.linspace(-32, 32, count)]


def trace(pinhole, seed=0):
    """Colour [H, W, 3] from 0 to 255, depth, and whether a ball is hit."""
    pixels = np.moveaxis(np.mgrid[: pinhole.size[1], : pinhole.size[0]][::-1], 0, 2) + 0.5
    rays = np.dstack([(pixels - pinhole.centre) / pinhole.focal, np.ones(pixels.shape[:2])]) @ pinhole.rotation
    eye, squares = pinhole.position, (rays**2).sum(axis=2)
    depth = floor = -eye[2] / np.minimum(rays[..., 2], -1e-3)
    for centre, radius in BALLS:
        along = rays @ (centre - eye) / squares
        half = along**2 - (np.sum((centre - eye) ** 2) - radius**2) / squares
        depth = np.minimum(depth, np.where(half > 0, along - np.sqrt(abs(half)), np.inf))
    texels = ((eye + rays * depth[..., None]) @ [[150, 0], [0, 150], [25, 150]] + 512).astype(int) % 1024
    return _pattern(seed)[texels[..., 0], texels[..., 1]], depth, depth < floor


def photo(pinhole, seed=0):
    color = trace(pinhole.resized((2 * pinhole.size[0], 2 * pinhole.size[1])), seed)[0]
    return Image.fromarray(color.astype(np.uint8)).reduce(2)


def write(folder, pinholes, images=None):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images or map(photo, pinholes)):
        image.save(folder / f"{index:02}.png")
    return folder


def write_transforms(file, pinholes, names):
    frames = [
        {"file_path": name, "transform_matrix": (each.world_from_camera * (1, -1, -1, 1)).tolist()}
        | dict(zip(("fl_x", "fl_y", "cx", "cy", "w", "h"), (*each.focal, *each.centre, *each.size), strict=True))
        for name, each in zip(names, pinholes, strict=True)
    ]
    file.write_text(json.dumps({"frames": frames}), encoding="utf-8")
    return file


if __name__ == "__main__":
    write(Path(sys.argv[1]), arc(7))
