"""The placed photos, upright and free of distortion, or panoramas' faces. They stay on disk, so memory is flat."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pycolmap
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate, pad

from ..gi.arrays import DEVICE
from ..scene.data import Array
from ..tasks import in_parallel
from . import panoramas
from .calibration import turns_between
from .photos import Photo, fitted, load
from .pinhole import Pinhole, pixel_centres
from .sphere import Lens, Sphere

THUMBNAIL = 1024
_WARP_STEP = 8  # pixels between the places where a lens's distortion is worked out


def size_of(planes: Tensor) -> tuple[int, int]:
    """The width and height of [..., H, W]."""
    return planes.shape[-1], planes.shape[-2]


def pixel_grid(size: Sequence[int]) -> Tensor:
    """[2, H, W]: x and y of the pixels' centres."""
    return torch.stack(torch.meshgrid(*(torch.arange(side, device=DEVICE) + 0.5 for side in size), indexing="xy"))


def unproject(nearness: Tensor, pinhole: Lens) -> Tensor:
    """[H, W, 3] in the world, from 1 / depth [H, W] of any size that covers the picture."""
    pinhole, new = pinhole.resized(size_of(nearness)), nearness.new_tensor
    if isinstance(pinhole, Sphere):
        return new(pinhole.rays(pixel_centres(pinhole.size))) / nearness[..., None] + new(pinhole.position)
    rays = pad((pixel_grid(pinhole.size).permute(1, 2, 0) - new(pinhole.centre)) / new(pinhole.focal), (0, 1), value=1)
    return rays / nearness[..., None] @ new(pinhole.rotation) + new(pinhole.position)


def resize(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """[C, H, W], by a triangle filter."""
    if planes.shape[1:] == size[::-1]:
        return planes
    return interpolate(planes[None], size[::-1], mode="bilinear", antialias=size[0] < planes.shape[2])[0]


@dataclass(frozen=True, eq=False)
class View:
    name: str
    pinhole: Pinhole
    path: Path  # of a .npy: [H, W, 4] uint8, sRGB with premultiplied alpha
    seen: Array  # indices of the sparse points that it observes
    sphere: Sphere | None = None  # of the panorama that it is a face of. Those faces share their name

    @property
    def lens(self) -> Lens:
        """Of its whole photo."""
        return self.sphere or self.pinhole

    @property
    def thumbnail(self) -> Path:
        """The same picture for people to look at."""
        return self.path.with_suffix(".jpg")

    def picture(self, size: tuple[int, int] | None = None) -> Tensor:
        """[4, H, W], from 0 to 1."""
        pixels = np.load(self.path)
        if size and size != self.pinhole.size:
            shrunk = Image.frombuffer("RGBa", self.pinhole.size, pixels, "raw", "RGBa", 0, 1)
            pixels = np.array(shrunk.resize(size, Image.Resampling.BOX))
        return torch.from_numpy(pixels).to(DEVICE).permute(2, 0, 1).contiguous() / 255


def one_of_each(views: Sequence[View]) -> list[View]:
    """The first view of each photo, in order. It stands for a whole panorama."""
    return [next(own) for _, own in groupby(views, lambda view: view.name)]


@dataclass
class Views:
    views: list[View]
    points: Array  # [P, 3]

    def save(self, folder: Path) -> None:
        rows = [
            {"name": v.name, "file": v.path.name, "seen": v.seen.tolist(), "sphere": v.sphere and v.sphere.as_json()}
            | v.pinhole.as_json()
            for v in self.views
        ]
        (folder / "views.json").write_text(json.dumps(rows), encoding="utf-8")
        np.save(folder / "points.npy", self.points)

    @staticmethod
    def load(folder: Path) -> Views:
        rows = json.loads((folder / "views.json").read_bytes())
        views = [
            View(
                r["name"],
                Pinhole.of_json(r),
                folder / r["file"],
                np.array(r["seen"], int),
                r["sphere"] and Sphere.of_json(r["sphere"]),
            )
            for r in rows
        ]
        return Views(views, np.load(folder / "points.npy"))

    @property
    def stations(self) -> list[list[int]]:
        """The indices of each photo's views: one, or a panorama's faces."""
        return [list(own) for _, own in groupby(range(len(self.views)), lambda index: self.views[index].name)]

    @property
    def seen(self) -> list[Array]:
        """The sparse points that each photo observes."""
        return [np.unique(np.concatenate([self.views[index].seen for index in own])) for own in self.stations]

    def without(self, names: Sequence[str]) -> Views:
        return replace(self, views=[view for view in self.views if view.name not in names])

    def depths(self, view: View) -> tuple[Array, Array]:
        """The pixels [N, 2] and depths [N] of its sparse points; of all in its picture, if it observes too few."""
        pixels, depths = view.pinhole.project(self.points[view.seen] if len(view.seen) >= 8 else self.points)
        return pixels[depths > 0], depths[depths > 0]

    @property
    def distance(self) -> float:
        """Typical of the cameras and what they see."""
        return float(
            np.median(np.concatenate([self.depths(view)[1] for view in self.views[:: len(self.views) // 50 + 1]]))
        )


def _ideal(image: pycolmap.Image) -> Pinhole:
    """The widest one that the photo fills, of its stored pixels."""
    ideal = pycolmap.undistort_camera(pycolmap.UndistortCameraOptions(), image.camera)
    return Pinhole(image.cam_from_world().matrix(), ideal.params[:2], ideal.params[2:], (ideal.width, ideal.height))


def undistorted(planes: Tensor, photo: Photo, image: pycolmap.Image, size: tuple[int, int], mode: str) -> Tensor:
    """From [C, H, W] over the upright photo, to this size over its view."""
    camera, turns = image.camera, turns_between(photo, image.camera)
    pinhole = _ideal(image).resized(size[::-1] if turns % 2 else size)
    columns, rows = (np.linspace(0.5, side - 0.5, side // _WARP_STEP + 2) for side in pinhole.size)
    places = np.stack(np.meshgrid(columns, rows), axis=2)
    rays = np.dstack([(places - pinhole.centre) / pinhole.focal, np.ones(places.shape[:2])])
    grid = camera.img_from_cam(rays.reshape(-1, 3)).reshape(places.shape) / (camera.width, camera.height) * 2 - 1
    dense = interpolate(
        planes.new_tensor(grid).permute(2, 0, 1)[None], pinhole.size[::-1], mode="bilinear", align_corners=True
    )
    stored = planes.rot90(-turns, (1, 2))[None]
    return grid_sample(stored, dense.permute(0, 2, 3, 1), mode, "border", align_corners=False)[0].rot90(turns, (1, 2))


def _straightened(photo: Photo, image: pycolmap.Image, longest: int) -> tuple[Pinhole, Array]:
    pinhole = _ideal(image).turned(turns_between(photo, image.camera))
    # The photo may be larger or smaller than the one that its camera was solved from.
    factor = max(photo.size) / max(image.camera.width, image.camera.height)
    whole = round(pinhole.size[0] * factor), round(pinhole.size[1] * factor)
    size, ample = fitted(whole, longest), fitted(whole, 2 * longest if 2 * longest <= max(whole) else longest)
    source = load(photo, fitted(photo.size, round(max(photo.size) * max(ample) / max(whole))))
    planes = undistorted(torch.from_numpy(np.array(source)).permute(2, 0, 1).float(), photo, image, ample, "bicubic")
    array = planes.round_().clamp_(0, 255).byte().permute(1, 2, 0).numpy()
    array = np.asarray(Image.frombytes(source.mode, ample, array.tobytes()).resize(size, Image.Resampling.BOX))
    return pinhole.resized(size), array


def prepare(
    photos: Sequence[Photo], model: pycolmap.Reconstruction, longest: int, folder: Path, report: Callable[[float], None]
) -> None:
    """Fills the folder for `Views.load`."""
    rows = {number: row for row, number in enumerate(model.points3D)}
    placed = [(photo, image) for photo in photos if (image := model.find_image_with_name(photo.name))]

    points = np.array([point.xyz for point in model.points3D.values()])

    def one(index: int) -> list[View]:
        photo, image = placed[index]
        seen = np.unique(np.array([rows[point.point3D_id] for point in image.get_observation_points2D()], int))
        sphere, own = Sphere(image.cam_from_world().matrix(), photo.frame) if photo.band else None, list[View]()
        parts = panoramas.faces(photo, sphere, longest) if sphere else [_straightened(photo, image, longest)]
        for pinhole, pixels in parts:
            path, opaque = folder / f"{index:04}-{len(own)}.npy", np.full(pixels.shape[:2], 255, np.uint8)
            np.save(path, pixels if pixels.shape[2] == 4 else np.dstack([pixels, opaque]))
            own.append(
                View(photo.name, pinhole, path, seen[pinhole.project(points[seen])[1] > 0] if sphere else seen, sphere)
            )
        if not sphere:
            Image.fromarray(pixels[..., :3]).resize(fitted(pinhole.size, THUMBNAIL)).save(own[0].thumbnail, quality=85)
        return own

    views = []
    for done, own in enumerate(in_parallel(one, range(len(placed))), 1):
        views += own
        report(done / len(placed))
    Views(views, points).save(folder)
