"""The one type for splats."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Array
from ..tasks import in_parallel
from .harmonics import C0, degree_of

MAX_SPLATS = 100_000_000
CHUNK = 2**14  # splats whose temporaries stay in the cache. With fewer, threads mostly wait for one another
_PER_SPLAT = ("positions", "scales", "rotations", "opacities")


def in_chunks(work: Callable[[slice], Any], count: int, size: int = CHUNK) -> list[Any]:
    """On all cores. NaN and overflow pass in silence, since whole splats are checked afterwards."""

    def quietly(start: int) -> Any:
        with np.errstate(all="ignore"):
            return work(slice(start, min(start + size, count)))

    return list(in_parallel(quietly, range(0, count, size)))


@dataclass(eq=False)
class Splats:
    """N Gaussians, all float32. From and to files, the axes are those of a 3DGS PLY, where up is usually -Y."""

    positions: Array  # [N, 3]
    scales: Array  # [N, 3]: standard deviations
    rotations: Array  # [N, 4]: unit quaternions, w first
    opacities: Array  # [N], from 0 to 1
    sh: Array  # [(degree + 1)², N, 3]: spherical harmonics. Their sum plus 0.5 is the sRGB colour
    is_points: bool = False  # a plain point cloud, held as small, round, opaque splats

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, which: Any) -> Splats:
        """A view for a slice, and a copy for indices or a mask."""
        if isinstance(which, slice):
            return replace(self, sh=self.sh[:, which], **{name: getattr(self, name)[which] for name in _PER_SPLAT})
        which = np.flatnonzero(which) if which.dtype == bool else which
        return replace(self, sh=self.sh.take(which, 1), **{n: getattr(self, n).take(which, 0) for n in _PER_SPLAT})

    @property
    def degree(self) -> int:
        return degree_of(len(self.sh))

    @property
    def colors(self) -> Array:
        """[N, 3] sRGB, the mean over all directions."""
        return self.sh[0] * np.float32(C0) + np.float32(0.5)

    def set_colors(self, colors: Array) -> None:
        self.sh[0] = (colors - np.float32(0.5)) * np.float32(1 / C0)

    @staticmethod
    def empty(count: int, degree: int) -> Splats:
        check_count(count)
        shapes = (count, 3), (count, 3), (count, 4), (count,), ((degree + 1) ** 2, count, 3)
        positions, scales, rotations, opacities, sh = (np.empty(shape, np.float32) for shape in shapes)
        return Splats(positions, scales, rotations, opacities, sh)

    @staticmethod
    def of_points(positions: Array, colors: Array, radii: Array | None = None) -> Splats:
        """Without radii, the points are sized to fill a surface as large as their spread."""
        if radii is None:
            sample = positions[:: len(positions) // 10_000 + 1]
            sample = sample[np.isfinite(sample).all(axis=1)]
            spread = np.linalg.norm(np.ptp(np.percentile(sample, [5, 95], axis=0), axis=0)) if len(sample) else 0
            radii = np.array(0.5 * (spread or 1) / max(len(positions), 2500) ** 0.5)
        points = Splats.empty(len(positions), 0)
        points.positions[:], points.scales[:] = positions, radii.reshape(-1, 1) / 2
        points.rotations[:], points.opacities[:], points.is_points = (1, 0, 0, 0), 1, True
        points.set_colors(colors)
        return points

    @staticmethod
    def joined(parts: Sequence[Splats]) -> Splats:
        if len(parts) == 1:
            return parts[0]
        whole, start = Splats.empty(sum(map(len, parts)), max(part.degree for part in parts)), 0
        for part in parts:
            target, start = whole[start : start + len(part)], start + len(part)
            for name in _PER_SPLAT:
                getattr(target, name)[:] = getattr(part, name)
            target.sh[: len(part.sh)], target.sh[len(part.sh) :] = part.sh, 0
        return replace(whole, is_points=all(part.is_points for part in parts))

    def without_invalid(self) -> Splats:
        """Drops splats with a NaN or infinite value. It moves the rest within these arrays, to need no copy."""
        arrays = [*(getattr(self, name) for name in _PER_SPLAT), *self.sh]

        def invalid(rows: slice) -> Array:
            parts = [getattr(self, name)[rows] for name in _PER_SPLAT] + [self.sh[:, rows]]
            if all(np.isfinite(part).all() for part in parts):
                return np.zeros(0, int)
            finite = [np.isfinite(array[rows]).reshape(rows.stop - rows.start, -1).all(axis=1) for array in arrays]
            return rows.start + np.flatnonzero(~np.all(finite, axis=0))

        dropped = np.concatenate([np.zeros(0, int), *in_chunks(invalid, len(self))])
        if not len(dropped):
            return self
        kept = np.delete(np.arange(len(self)), dropped)
        for array in arrays:
            array[: len(kept)] = array[kept]
        return self[: len(kept)]


def check_count(count: int) -> None:
    if not 0 <= count <= MAX_SPLATS:
        raise IrradiaError(f"it claims {count:,} splats, past the limit of {MAX_SPLATS:,}")


def unit(quaternions: Array) -> Array:
    """[N, 4]. All zeros stand for no rotation."""
    lengths = np.sqrt(np.einsum("ni,ni->n", quaternions, quaternions))
    result = quaternions / np.where(lengths == 0, 1, lengths)[:, None]
    result[lengths == 0, 0] = 1
    return result
