"""The built-in geometry stage: nearness (1 / depth) and confidence for every pixel of every view.

PatchMatch runs from coarse to fine. Each level starts from the one before, and is drawn towards what the other views
found there. A pixel is confident once other views agree with it; `completion` gives the rest their depth.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..gi.arrays import DEVICE, Float, dr, uniform
from ..gi.fused import Row
from ..scene.data import Array
from .completion import Completion
from .filling import blur, spread
from .maps import Maps
from .neighbours import Neighbours
from .patchmatch import Matcher, Move, Source, Sources
from .photos import fitted
from .pinhole import Pinhole
from .room_completion import for_panoramas
from .views import Views, resize
from .witnesses import Sight, Witnesses

SIDE = 512  # the longer one of the depth maps, at most
_FACE_SIDE, _COARSEST = 400, 100
_AXES, _DIAGONALS = [(1, 0), (-1, 0), (0, 1), (0, -1)], [(1, 1), (-1, -1), (-1, 1), (1, -1)]
_ROUNDS = 6, 3  # at the coarsest level, and at the others


def _moves(is_coarsest: bool, round_: int, normals: Array) -> list[Move]:
    """`normals` [N, 3] are those that many surfaces have, as a `Move` takes them."""
    moves = [Move(shift=-1)] * (round_ == 0) + [Move(*step) for step in (_DIAGONALS if round_ % 2 else _AXES)]
    if is_coarsest:
        moves += [Move(0, 0, 24 / 1.6**round_, 1.5), Move(0, 0, 5 / 1.4**round_, 0.3)]
    leaps = [1.5, 1.5, 0.2, 0.03] if is_coarsest else [0.02] * (round_ == 0)
    moves += [Move(0, 0, 0, 0, leap, *normal) for leap in leaps for normal in normals]
    return [*moves, Move(shift=0.7 / 1.3**round_), Move(0, 0, 0.1, 0.8 / 1.3**round_)]


def _with_slopes(nearness: Tensor) -> Tensor:
    down, across = torch.gradient(nearness)
    return torch.stack([nearness, across, down])


def _vote(leeway: Float, _: Row, sight: Sight, sums: Row) -> Row:
    nearness, across, down, cost = sight.shown
    gap = (nearness + across * sight.astray.x + down * sight.astray.y) / (sight.nearness + 1e-20) - 1
    # Within `leeway` pixels of disparity; but a short baseline makes that too easy, and a long one too hard.
    agrees = sight.is_inside & (abs(gap) < dr.clip(leeway / sight.parallax, 0.01, 0.08)) & (cost < 0.7)
    return [sums[0] + Float(agrees), sums[1] + (gap & agrees), sums[2] + Float(sight.is_inside)]


class Stereo:
    def __init__(
        self, views: Views, around: list[Neighbours], maps: Maps, side: int = SIDE, axes: Array | None = None
    ) -> None:
        """With `axes` [3, 3], up last, the views are of a room whose surfaces mostly face along those."""
        self._views, self._around, self._maps, self._axes = views, around, maps, axes
        side = min(side if axes is None else _FACE_SIDE, max(max(view.pinhole.size) for view in views.views))
        self._sides = [round(side / 2**level) for level in (3, 2, 1, 0) if side / 2**level >= _COARSEST or not level]
        self._picture = lru_cache(48)(self._load)
        self._sources, self._witnesses = lru_cache(1)(self._gather), lru_cache(1)(self._summon)

    def _load(self, index: int, side: int) -> tuple[Pinhole, Tensor, Tensor]:
        """With its picture [4, H, W], and that in grey levels."""
        view = self._views.views[index]
        picture = view.picture(size := fitted(view.pinhole.size, side))
        grey = 76.2 * picture[0] + 149.7 * picture[1] + 29.1 * picture[2]
        grey = grey if self._axes is None else 255 * (grey / 255) ** 0.7  # a room has dark corners
        return view.pinhole.resized(size), picture, grey

    def _from_points(self, index: int, pinhole: Pinhole, picture: Tensor) -> Tensor:
        view = self._views.views[index]
        pixels, depths = self._views.depths(view)
        column, row = torch.tensor(pixels * np.divide(pinhole.size, view.pinhole.size)).long().T
        known = torch.zeros(pinhole.size[::-1])
        known[row, column] = torch.tensor(1 / depths).float()
        known = known.to(DEVICE)
        return _with_slopes(spread(known[None], (known > 0) * 10.0, picture[:3] * 0.2)[0])

    def _gather(self, photos: tuple[tuple[int, ...], ...], level: int) -> Sources:
        def source(index: int) -> Source:
            pinhole, _, grey = self._picture(index, self._sides[level])
            known = resize(self._maps.get(f"planes{level - 1}", index)[:1], pinhole.size)[0] if level else None
            return Source(pinhole, grey, known)

        return Sources([list(map(source, own)) for own in photos])

    def _summon(self, indices: tuple[int, ...]) -> Witnesses:
        planes = [self._maps.get(f"planes{len(self._sides) - 1}", index) for index in indices]
        return Witnesses([self._views.views[index].pinhole for index in indices], planes)

    def _match(self, index: int, level: int) -> Tensor:
        """[4, H, W]: the planes and their costs."""
        (pinhole, picture, grey), photos = self._picture(index, self._sides[level]), self._around[index].sources
        if level:
            coarse = self._maps.get(f"planes{level - 1}", index)
            start = resize(coarse[:3], pinhole.size)
            start[1:] *= coarse.shape[2] / pinhole.size[0]
        else:
            start = self._from_points(index, pinhole, picture)
        planes = prior = pad(start.permute(1, 2, 0), (0, 1), value=9.0).contiguous()
        if photos:
            eyes = [self._views.views[own[0]].pinhole.position for own in photos[:3]]
            baseline = np.median(np.linalg.norm(eyes - pinhole.position, axis=1))
            matcher = Matcher(pinhole, grey, self._sources(photos, level), float(baseline * pinhole.focal[0]) + 1e-9)
            normals = np.zeros((0, 3)) if self._axes is None else self._axes @ pinhole.lifting[:3, :3]
            for round_ in range(_ROUNDS[level > 0]):
                planes = matcher.improve(planes, prior, _moves(level == 0, round_, normals), 8 * level + round_)
        return planes.permute(2, 0, 1)

    def _checked(self, index: int) -> Tensor:
        """[2, H, W]: the nearness, averaged with those that agree, and the confidence."""
        name, (_, picture, grey) = f"planes{len(self._sides) - 1}", self._picture(index, self._sides[-1])
        planes, checkers = self._maps.get(name, index), self._around[index].others or (index,)  # then it gets no votes
        nearness, cost, vote = planes[0], planes[3], partial(_vote, uniform(max(grey.shape) / 190))
        votes, change, chances = self._witnesses(checkers).ask(self._views.views[index].pinhole, planes[:1], 3, vote)
        texture = blur((grey - blur(grey, 1)).abs(), 1)
        # Panoramas all see every point, so one of them often agrees by chance. That leaves room for fainter texture.
        needless, faintest = (0, 0.6) if self._axes is None else ((chances > 3).float(), 0.3)
        evidence = (votes - needless).clamp(min=0) / (chances / 2).clamp(1, 2) * ((0.85 - cost) / 0.3).clamp(0, 1)
        evidence *= (texture / faintest).clamp(max=1)
        confidence = evidence.clamp(max=1) * (picture[3] > 0.5)
        confidence *= (blur(confidence, 2) > 0.3) & (blur(confidence, 6) > 0.15)  # specks agree by chance
        return torch.stack([nearness * (1 + change / (votes + 1)), confidence])

    @torch.inference_mode()
    def run(self, report: Callable[[float], None]) -> None:
        """Leaves the maps "depth", [2, H, W]: nearness and confidence."""
        given = self._views, self._around, self._maps
        completion = cache(lambda: Completion(*given) if self._axes is None else for_panoramas(*given, self._axes))
        steps: list[tuple[str, Callable[[int], Tensor], float]] = [
            (f"planes{level}", lambda index, level=level: self._match(index, level), side**2 * (1 + 2 * (level == 0)))  # type: ignore[misc]
            for level, side in enumerate(self._sides)
        ]
        steps += [
            ("checked", self._checked, self._sides[-1] ** 2 / 10),
            ("depth", lambda index: completion().complete(index), self._sides[-1] ** 2 / 4),
        ]
        done, total = 0.0, sum(effort for _, _, effort in steps) * len(self._around)
        for name, work, effort in steps:
            for index in range(len(self._around)):
                self._maps.ensure(name, index, work)
                report((done := done + effort) / total)
        for name, _, _ in steps[:-1]:
            self._maps.discard(name)
