"""Captures of the still life, whose cameras and depth are known.

As a script, it writes some into a folder, or panoramas of a room if a word follows that,
for tests whose Python has no Pillow.
"""

import json
import sys
from pathlib import Path

import numpy as np

from irradia.reconstruct.rooms import Room
from irradia.reconstruct.still_life import BALLS, SIZE, StillLife, camera

__all__ = ["BALLS", "SIZE", "camera"]


def arc(count=9, size=SIZE):
    return [camera(degrees, size) for degrees in np.linspace(-32, 32, count)]


def trace(pinhole):
    return StillLife().trace(pinhole)


def photo(pinhole, seed=0):
    return StillLife(seed).photo(pinhole)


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
    write(Path(sys.argv[1]), arc(7), sys.argv[2:] and list(map(Room(3).photo, Room(3).cameras(3, 448))))
