"""How alike photos look to DINOv2."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..gi.arrays import DEVICE
from ..scene.data import Array
from ..tasks import in_parallel
from .photos import Photo, load
from .vggt.dinov2 import Dinov2
from .vggt.network import half_precision

SIDE, _AT_ONCE = 224, 16


@torch.inference_mode()
def similarities(encoder: Dinov2, photos: Sequence[Photo], report: Callable[[float], None], side: int = SIDE) -> Array:
    """[N, N] cosines. Each photo is squeezed into a small square, which costs a fifth of a network's own frame."""
    parts, encoder = [], encoder.to(DEVICE)
    for start in range(0, len(photos), _AT_ONCE):
        pixels = list(
            in_parallel(lambda photo: np.asarray(load(photo, (side, side)))[..., :3], photos[start : start + _AT_ONCE])
        )
        with half_precision(DEVICE):
            parts.append(
                encoder.describe(torch.from_numpy(np.stack(pixels)).to(DEVICE).permute(0, 3, 1, 2) / 255).cpu()
            )
        report(start / len(photos))
    whole = torch.cat(parts).double()
    return (whole @ whole.T).numpy()
