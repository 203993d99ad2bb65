"""What each quality spends on a frame."""

from __future__ import annotations

from typing import NamedTuple


class Effort(NamedTuple):
    mask_side: int  # SAM sees about this many pixels squared
    voxel_m: float
    reaches_m: tuple[float, ...]  # how far from the surface each round of stereo looks
    steps: int  # of refinement


EFFORTS = {
    "draft": Effort(384, 0.0125, (0.06, 0.02), 0),
    "standard": Effort(384, 0.01, (0.06, 0.03, 0.012), 3),
    "high": Effort(512, 0.0075, (0.06, 0.04, 0.02, 0.01), 8),
}
