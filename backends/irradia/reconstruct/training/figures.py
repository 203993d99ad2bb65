"""Generated people in generated clothes, filmed with a camera's noise and a mask's errors. Z is up, in metres."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import grid_sample

from ...gi.arrays import DEVICE
from ...scene.data import Array
from ..person import skeleton as bones
from ..person.body import union
from ..person.filters import grown, insets, soft
from ..person.grids import Field, smoothed
from ..person.matte import Cut
from ..person.tracing import trace
from ..pinhole import Pinhole
from ..views import pixel_grid
from .captures import aimed

_VOXEL_M, _CELLS = 0.009, 48


def _pose(random: Generator) -> Array:
    """BlazePose's joints, [33, 3]."""
    joints, turn = np.zeros((33, 3)), Rotation.from_euler("z", random.uniform(0, 360), degrees=True)
    joints[bones.NOSE] = 0, -0.1, 1.6
    limbs = [
        (bones.SHOULDERS, bones.ELBOWS, (0.6, 0, -0.7), 0.45, 0.285),
        (bones.ELBOWS, bones.WRISTS, (0.4, -0.5, -0.4), 0.5, 0.25),
        (bones.WRISTS, bones.FINGERS, (0.4, -0.5, -0.4), 0.3, 0.09),
        (bones.HIPS, bones.KNEES, (0.15, -0.1, -1), 0.18, 0.41),
        (bones.KNEES, bones.ANKLES, (0.05, 0.2, -1), 0.15, 0.4),
        (bones.ANKLES, bones.HEELS, (0, 0.6, -1), 0.1, 0.06),
        (bones.ANKLES, bones.TOES, (0.2, -1, -0.3), 0.15, 0.17),
    ]
    for side, sign in enumerate((1, -1)):
        for pair, across, height in (
            (bones.EARS, 0.075, 1.61),
            (bones.SHOULDERS, 0.175, 1.42),
            (bones.HIPS, 0.1, 0.92),
        ):
            joints[pair[side]] = sign * across, 0, height
        for start, end, usual, swing, length in limbs:
            way = random.normal(usual, swing) * (sign, 1, 1)
            joints[end[side]] = joints[start[side]] + way * length / np.linalg.norm(way)
    joints[bones.LITTLE_FINGERS] = joints[bones.FINGERS]
    return turn.apply(joints)


def _strands(starts: Array, ways: Array, radii: tuple[float, float]) -> Array:
    """[N, 4]: balls along each."""
    along = np.linspace(0, 1, 12)[:, None, None]
    sizes = np.broadcast_to(np.interp(along, (0, 1), radii), (12, len(ways), 1))
    return np.concatenate([starts + along * ways, sizes], 2).reshape(-1, 4)


class _Noise:
    """Colours from -1 to 1 throughout space, in cells of about this size that blend or do not."""

    def __init__(self, random: Generator, size_m: float, is_soft: bool = True, stretch: float = 0.0) -> None:
        colors, share = random.uniform(-1, 1, (3, _CELLS, _CELLS, _CELLS)), random.random()
        matrix = Rotation.random(rng=random).as_matrix() * np.exp(-stretch * random.random(3)) * 2 / _CELLS / size_m
        self._colors, self._matrix = (
            torch.tensor(each, dtype=torch.float32, device=DEVICE)
            for each in (share * colors + (1 - share) * colors[0], matrix)
        )
        self._mode = "bilinear" if is_soft else "nearest"

    def __call__(self, points: Tensor) -> Tensor:
        grid = (points @ self._matrix)[None, None, None]
        return grid_sample(self._colors[None], grid, self._mode, "reflection", False)[0, :, 0, 0].T


class Figure:
    def __init__(self, random: Generator) -> None:
        self._random, self.joints = random, (joints := _pose(random))
        balls = bones.balls(joints)[:, :4] * (1, 1, 1, random.uniform(0.78, 1.1))
        reaches = np.linalg.norm(balls[:, None, :3] - joints, axis=2)
        is_bare = (reaches[:, bones.EARS].min(1) < 0.17) | (reaches[:, bones.WRISTS].min(1) < random.uniform(0.1, 0.3))
        is_low = balls[:, 2] < random.uniform(0.9, 1.1)
        hands = np.repeat(joints[[bones.WRISTS, bones.FINGERS]], 5, axis=1)
        fingers = _strands(hands[0], 1.9 * (hands[1] - hands[0]) + random.normal(0, 0.025, (10, 3)), (0.018, 0.009))
        roots = bones.crown(joints) + 0.3 * (joints[bones.EARS].mean(0) - joints[bones.NOSE])
        spread = random.normal(0, 0.04, (14, 3)).clip(-0.06, 0.06)
        hair = _strands(roots + spread, spread - (0, 0, random.uniform(0, 0.3)), (0.04, 0.012))
        groups = np.vstack([balls[is_bare], fingers]), hair, balls[~is_bare & is_low], balls[~is_bare & ~is_low]
        everything = np.vstack(groups)[:, :3]
        self._box = np.array([everything.min(0) - 0.13, everything.max(0) + 0.13])
        grid = Field.around(self._box, _VOXEL_M)
        self._parts = [union(grid, grid.values.new_tensor(each)) for each in groups]
        values = torch.stack([part.values for part in self._parts])
        places = grid.places(is_near := values[2:].amax(0) > -0.04)
        for size_m, height_m in ((0.14, 0.025), (0.025, 0.007)):  # a build, and folds
            values[2:, is_near] += _Noise(random, size_m, stretch=1)(places)[:, 0] * height_m * random.uniform(0.3, 1)
        self._field = replace(grid, values=smoothed(values.amax(0)[None], 1)[0])

        skin = np.array([0.87, 0.66, 0.54]) * random.uniform(0.45, 1.05)
        clothes = [random.uniform(0.1, 0.85) + random.normal(0, 0.1, 3) for _ in "ab"]
        self._looks = []
        for color, most in ((skin, 0.06), (skin * random.uniform(0.1, 0.5), 0.1), *((each, 0.4) for each in clothes)):
            sizes = np.exp(random.uniform(np.log([0.002, 0.006]), np.log([0.008, 0.06])))
            layers = [_Noise(random, size, random.random() < 0.4, 2 * random.random() ** 2) for size in sizes]
            self._looks.append((color, layers, most * random.random(2) ** (2, 1.3)))
        self._sun = random.normal((0, 0, 0.8), 0.35)

    def camera(self, turn: float, focal: float) -> Pinhole:
        """So many radians round the figure. Its picture just holds it."""
        reach, height = self._random.uniform((2.7, 0.8), (3.4, 1.9))
        whole = aimed(np.array([reach * np.sin(turn), reach * np.cos(turn), height]), self._box.mean(0), focal, (2, 2))
        corners = whole.project(np.array(list(product(*self._box.T))))[0]
        width, height = np.ptp(corners, axis=0).astype(int).tolist()
        return Pinhole(whole.camera_from_world, whole.focal, whole.centre - corners.min(0), (width, height))

    def picture(self, pinhole: Pinhole) -> Array:
        """[H, W, 4] from 0 to 1, multiplied by its alpha."""
        small = pinhole.resized((pinhole.size[0] // 6, pinhole.size[1] // 6))
        misses = trace(self._field, small, pixel_grid(small.size).flatten(1).T).values.view(small.size[::-1])
        is_near = cv2.resize(grown((misses > -0.004).cpu().numpy(), 1).astype(np.float32), pinhole.size) > 0
        pixels = torch.from_numpy(np.argwhere(is_near)).to(DEVICE)
        hits = trace(self._field, pinhole, pixels.flip(1) + 0.5)
        points, normals, pixels = (each[hits.values >= 0] for each in (hits.points, hits.normals, pixels))
        owners, colors = torch.stack([part.at(points) for part in self._parts]).argmax(0), torch.empty_like(points)
        for index, (color, layers, strengths) in enumerate(self._looks):
            own = points[owners == index]
            weave = sum(layer(own) * strength for layer, strength in zip(layers, strengths, strict=True))
            colors[owners == index] = points.new_tensor(color) + weave
        colors *= 0.75 + 0.3 * (normals @ points.new_tensor(self._sun)).clamp(0, 1)[:, None]
        picture = points.new_zeros(*is_near.shape, 4)
        picture[*pixels.T] = torch.nn.functional.pad(colors.clamp(0, 1), (0, 1), value=1)
        return soft(picture.cpu().numpy(), 0.6)

    def cut(self, pinhole: Pinhole, picture: Array) -> Cut:
        """That picture as a camera, its calibration and the `Cutter` would give it."""
        random, (width, height) = self._random, pinhole.size

        def clouds(pixels: int, channels: int) -> Array:
            values = random.standard_normal((height // pixels + 2, width // pixels + 2, channels), np.float32)
            return cv2.resize(values, pinhole.size)

        taken = picture[..., :3] + (0.45 + 0.2 * clouds(60, 3)) * (1 - picture[..., 3:])
        taken = taken * random.normal(random.normal(1, 0.05), 0.015, 3) + random.uniform(0.002, 0.012) * clouds(1, 3)
        closing = int(random.integers(height // 400 + 1))
        mask = insets(grown(grown(picture[..., 3] > 0.5, closing), -closing)) + 0.8 * clouds(25, 1) > -0.2
        astray = replace(pinhole, centre=pinhole.centre + random.normal(0, 4 * random.random() ** 2, 2))
        return Cut(
            astray, np.array([(0, 0), pinhole.size]), (255 * taken.clip(0, 1)).round().astype(np.uint8), mask, mask
        )
