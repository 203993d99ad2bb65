"""The sizes of a network. The defaults are VGGT-1B's."""

from __future__ import annotations

from dataclasses import dataclass

PATCH = 14  # pixels on a side


@dataclass(frozen=True)
class Architecture:
    side: int = 518  # the longer one of the pictures that it takes
    most_views: int = 50  # in one chunk
    grid: int = 37  # patches on a side of the encoder's table of positions
    width: int = 1024
    heads: int = 16
    encoder_depth: int = 24
    registers: int = 4
    taps: tuple[int, ...] = (4, 11, 17, 23)  # the layers that the heads read. The last is the final one
    trunk_depth: int = 4
    features: int = 256
    channels: tuple[int, ...] = (256, 512, 1024, 1024)  # for each tap
    has_point_head: bool = True
    gaussian_degree: int | None = None  # of the Gaussian head's harmonics, if there is such a head
    takes_mask: bool = False  # whether that head is AdaptiveSplat's
    reference_depth: int = 0  # of the layers that choose the reference view. With any, it is Argus
    side_width: int = 0  # of the first stage of a side branch. With any, it is HiReFF


VGGT = Architecture()
ANYSPLAT = Architecture(side=448, has_point_head=False, gaussian_degree=4)
ADAPTIVESPLAT = Architecture(side=448, has_point_head=False, gaussian_degree=4, takes_mask=True)
HIREFF = Architecture(has_point_head=False, side_width=32)
ARGUS = Architecture(side=560, reference_depth=2)
