"""The same blend by gsplat's CUDA kernels, where those can be loaded."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import torch
from torch import Tensor

from ..gi.arrays import ON_GPU
from .projection import CENTRE, CONIC, DEPTH, FEATURES, OPACITY, REACH

_SIDE = 16
MOST_PAIRS = 2**27  # gsplat lists them all at once


@cache
def is_available() -> bool:
    """The first call on a machine compiles gsplat's kernels, for some minutes."""
    if not ON_GPU or not find_spec("gsplat"):
        return False
    try:
        return import_module("gsplat.cuda._backend")._C is not None
    except Exception as error:  # whatever the compiler or the loader raises
        print(f"gsplat does not load, so the portable rasteriser is used: {error}", file=sys.stderr)
        return False


def pairs(projected: Tensor, size: tuple[int, int]) -> float:
    """Of a splat and a tile, at most."""
    return float((torch.minimum(2 * projected[:, REACH], projected.new_tensor(size)) / _SIDE + 1).prod(dim=1).sum())


def blend(projected: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    gsplat, splats = import_module("gsplat"), projected[None]
    columns, rows = (-(-length // _SIDE) for length in size)
    # It sorts by a depth's bits, which holds only for positive ones.
    depths = (splats[..., DEPTH] - splats[..., DEPTH].min()).detach().contiguous()
    centres, radii = splats[..., CENTRE].contiguous(), splats[..., REACH].ceil().clamp(max=2**24).int().contiguous()
    _, keys, indices = gsplat.isect_tiles(centres.detach(), radii, depths, _SIDE, columns, rows)
    offsets = gsplat.isect_offset_encode(keys, 1, columns, rows)
    parts = (splats[..., part].contiguous() for part in (CONIC, FEATURES, OPACITY))
    features, alpha = gsplat.rasterize_to_pixels(centres, *parts, *size, _SIDE, offsets, indices)
    return features[0, ..., :3], features[0, ..., 3], alpha[0, ..., 0]
