"""The cameras of a rig that was calibrated already: by COLMAP, in a transforms.json, or in Pose2Sim's TOML."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pycolmap

from ...errors import IrradiaError
from .. import calibration
from ..calibration import Placement, guarded
from ..inputs import text
from ..photos import Photo
from ..pinhole import Pinhole
from .clips import Clip
from .rig import Camera
from .sources import natural


def _of_table(table: dict[str, Any], clip: Photo) -> Placement:
    """In OpenCV's terms, whose pixel centres lie at whole numbers."""
    (across, _, x), (_, down, y), _ = table["matrix"]
    bends, (width, height) = [*table.get("distortions", ()), *[0] * 8], table.get("size", clip.size)
    model, count = ("OPENCV_FISHEYE", 4) if table.get("fisheye") else ("FULL_OPENCV", 8)
    params = np.array([across, down, x + 0.5, y + 0.5, *bends[:count]], float)
    rotation, shift = (np.array(table[name], float).reshape(3) for name in ("rotation", "translation"))
    if not (np.isfinite([*params, *rotation, *shift]).all() and min(*params[:2], width, height) > 0):
        raise ValueError(f"{clip.name} has an impossible camera")
    camera = pycolmap.Camera(model=model, width=round(width), height=round(height), params=params)
    return camera, pycolmap.Rigid3d(pycolmap.Rotation3d(rotation), shift)


def _listed(path: Path) -> dict[str, Callable[[Photo], Placement]]:
    if path.is_dir():
        model = calibration.model_of(path)
        posed = [
            (each.name, pycolmap.Camera(each.camera.todict()), each) for each in model.images.values() if each.has_pose
        ]
        return {name: partial(lambda found, _: found, (lens, each.cam_from_world())) for name, lens, each in posed}
    if path.suffix.lower() == ".json":
        return {each["file_path"]: partial(calibration.placement, each) for each in calibration.frames(path).values()}
    tables = {key: each for key, each in tomllib.loads(calibration.text_of(path)).items() if isinstance(each, dict)}
    return {
        calibration.legible(str(each.get("name", key))): partial(_of_table, each)
        for key, each in tables.items()
        if "matrix" in each
    }


def _likeness(clip: str, listed: str) -> int:
    """cam01.mp4 is also cam_1, cam01.png, cam01/0001.jpg and cam01_0001.jpg, each less surely than the one before."""
    own, (*folders, last) = PurePosixPath(clip), PurePosixPath(listed.replace("\\", "/")).parts or ("",)
    whole = natural(own.with_suffix(""))
    words, stem = natural(own.stem), natural(PurePosixPath(last).stem)
    tests = [natural(own) == natural(listed), whole == natural("/".join([*folders, last]))[: len(whole)]]
    tests += [words == stem, words in map(natural, folders), words == stem[: len(words)]]
    return len(tests) - tests.index(True) if any(tests) else 0


def _camera(clip: Clip, lens: pycolmap.Camera, pose: pycolmap.Rigid3d) -> Camera:
    factors = np.divide(clip.size, (lens.width, lens.height))
    if lens.is_spherical() or abs(factors[0] / factors[1] - 1) > 0.02:
        raise IrradiaError(
            f"{clip.name} is {clip.size[0]} x {clip.size[1]}, but its camera is {lens.width} x {lens.height}. "
            "Give the videos that the cameras were solved for, without cropping or turning them."
        )
    # A codec pads a side to a multiple of 16, as 1080 to 1088. That stretches nothing.
    lens.rescale(float(min(factors, key=lambda each: abs(each * 12 - round(each * 12)))))
    lens.width, lens.height = clip.size
    matrix = lens.calibration_matrix()
    is_bent = "FISHEYE" in lens.model.name or any(lens.params[lens.extra_params_idxs()])
    return Camera(Pinhole(pose.matrix(), matrix.diagonal()[:2], matrix[:2, 2], clip.size), lens if is_bent else None)


def read(path: Path, clips: Sequence[Clip]) -> list[Camera]:
    """By name. If no name fits and the counts are equal, by the order of the names, as Pose2Sim does."""
    listed = guarded(path, lambda: _listed(path))
    names = sorted(listed, key=natural)
    fits = np.array([[_likeness(clip.name, name) for name in names] for clip in clips]).reshape(len(clips), -1)
    if not fits.any() and len(names) == len(clips):
        fits[sorted(range(len(clips)), key=lambda index: natural(clips[index].name)), np.arange(len(clips))] = 1
    cameras, taken = [], set()
    for clip, row in zip(clips, fits, strict=True):
        if not row.any() or (name := names[row.argmax()]) in taken:
            raise IrradiaError(f"The cameras in {text(path)} have none for {clip.name}. Name each after its video.")
        taken.add(name)
        cameras.append(_camera(clip, *guarded(path, partial(listed[name], Photo(clip.name, "", clip.size)))))
    return cameras
