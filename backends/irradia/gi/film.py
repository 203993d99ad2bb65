"""What the samples of a pixel add up to, channel by channel."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from torch import Tensor

from .arrays import Float, Vec3

ALIGN = 8  # the decoder halves the film three times


@dataclass
class Film:
    """Means over each pixel's samples: arrays inside a kernel, or [..., C] tensors."""

    direct: Any  # 3: diffusely reflected light of lamps and glowing triangles
    ambient: Any  # 3: all other diffusely reflected light
    specular: Any  # 3: light reflected by or seen through the other lobes
    beyond: Any  # 3: the albedo that a mirror or glass shows
    emission: Any  # 3: what the camera sees glowing, the world included
    diffuse_albedo: Any  # 3
    specular_albedo: Any  # 3
    normal: Any  # 3, in world space
    position: Any  # 3, from the grid's centre, in its radii
    coverage: Any  # 1: the share of samples that hit a surface
    roughness: Any  # 1
    nearness: Any  # 1: 1 where gather rays are short, and 0 where they are long
    token_light: Any  # 1: the tokens' own luminance here
    token_share: Any  # 1: the share of samples for which that is known
    alpha: Any  # 1
    samples: Any  # 1

    @staticmethod
    def of(row: list[Float]) -> Film:
        return Film(*(Vec3(row[start:end]) if end - start == 3 else row[start] for start, end in _SPANS))

    @staticmethod
    def split(channels: Tensor) -> Film:
        return Film(*(channels[..., start:end] for start, end in _SPANS))

    @property
    def radiance(self) -> Any:
        """The noisy picture."""
        return self.direct + self.ambient + self.specular + self.emission


_SPANS = list(pairwise(accumulate([3] * 9 + [1] * 7, initial=0)))
AVERAGED = _SPANS[-1][0]  # the channels before `samples`
CHANNELS = 36  # all, padded
# For light passes, more channels follow: what has scattered only once in `ambient` and in `specular`, and the
# world's part of `emission`.
SPLIT_CHANNELS = 12


def split_off(channels: Tensor) -> tuple[Tensor, Tensor]:
    """From the film of a view with light passes: the usual film, and one with only those parts."""
    whole = channels[..., :CHANNELS].contiguous()
    film = Film.split(part := whole.clone())
    for target, source in zip(
        (film.ambient, film.specular, film.emission), channels[..., CHANNELS:].split(3, -1), strict=False
    ):
        target.copy_(source)
    return whole, part
