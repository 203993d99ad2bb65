"""Renders views of a scene, keeping what the next view can reuse."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch

from ..errors import is_out_of_memory
from ..scene.data import Quality, Scene, Tile, View
from ..tasks import Progress
from .arrays import ON_GPU, free_memory, to_host
from .decoder import MARGIN, summed
from .exposure import BATCH, Exposure
from .film import Film, split_off
from .lens import PixelFilter
from .model import Model
from .splat_layer import SplatLayer
from .splat_proxy import SplatProxies
from .stage import Stage
from .transport import Transport

TILE = 2048 if ON_GPU else 1024  # pixels on a side, at most
_SMALL_TILE = 192  # once memory has run out
_HALF_RAW_SAMPLES = 2048  # at which a picture is half decoded and half its plain mean


@dataclass(frozen=True)
class Budget:
    samples: int  # for each pixel; a power of two
    records: int  # along the walks; with 0 there are no tokens, and every path is traced to its end


BUDGETS: dict[Quality, Budget] = {
    "DRAFT": Budget(1, 2**15),
    "STANDARD": Budget(8, 2**17),
    "HIGH": Budget(32, 2**19),
}


@dataclass(frozen=True)
class Window:
    """One tile of a picture, and the margin around it that the decoder needs."""

    padded: tuple[int, int, int, int]  # x, y, width, height
    in_picture: tuple[slice, slice]  # the tile's rows and columns
    in_film: tuple[slice, slice]  # the same, within the padded rectangle


def windows(size: tuple[int, int], side: int = TILE) -> list[Window]:
    def spans(length: int) -> Iterator[tuple[int, int, slice, slice]]:
        for start, end in pairwise(np.linspace(0, length, -(-length // side) + 1).astype(int).tolist()):
            first = max(start - MARGIN, 0)
            yield first, min(end + MARGIN, length) - first, slice(start, end), slice(start - first, end - first)

    return [
        Window((x, y, width, height), (rows, columns), (own_rows, own_columns))
        for (y, height, rows, own_rows), (x, width, columns, own_columns) in product(spans(size[1]), spans(size[0]))
    ]


def _light_passes(
    film: Film, whole: torch.Tensor, part: torch.Tensor, pixel_filter: PixelFilter, view: View
) -> dict[str, torch.Tensor]:
    """From the decoded parts of the two films that `split_off` gives."""
    whole = whole.clamp(min=0)
    part = part.clamp(min=0).minimum(whole)
    part, rest = (pixel_filter.finish(each * view.exposure) for each in (part, whole - part))
    passes = {"emission": rest[..., 8:11], "environment": part[..., 8:11]}
    for name, start, albedo in (("diffuse", 0, film.diffuse_albedo), ("glossy", 4, film.specular_albedo)):
        color = pixel_filter.finish(albedo)
        scale = torch.where(color > 1e-6, 1 / color, 0)
        passes |= {
            f"{name}_{kind}": light[..., start : start + 3] * scale
            for kind, light in (("direct", part), ("indirect", rest))
        }
    return {name: image for name, image in passes.items() if name in view.passes}


class Renderer:
    def __init__(self, model: Model) -> None:
        self.model, self.stage, self._splats = model, Stage(), SplatLayer()
        self._proxies = SplatProxies()
        self.transport: Transport | None = None

    def update(self, scene: Scene, afresh: bool = False) -> None:
        self._splats.update(scene.splats)
        if self.stage.update(self._proxies.added_to(scene), afresh) or afresh:
            self.transport = None

    @torch.inference_mode()
    def render(self, scene: Scene, view: View, budget: Budget | None = None) -> Iterator[Progress | Tile]:
        """The caller may stop at any yield, and render something else afterwards."""
        budget = budget or BUDGETS[view.quality]
        yield Progress(0.0, "Updating the scene")
        self.update(scene, view.afresh)
        yield Progress(0.05, "Solving light transport")
        transport = self.transport
        if transport and transport.budget == budget.records and transport.serves(view.camera):
            transport.cover(view.camera, budget.records, math.prod(view.size) * budget.samples)
        else:
            transport = self.transport = Transport(self.stage, self.model, view.camera, budget.records, view.seed)
        yield Progress(0.15, "Sampling")
        try:
            yield from self._tiles(transport, view, budget.samples, TILE)
            return
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        free_memory()  # only now is the error gone, which held the tensors
        yield from self._tiles(transport, view, budget.samples, _SMALL_TILE)

    def _tiles(self, transport: Transport, view: View, samples: int, side: int) -> Iterator[Progress | Tile]:
        exposure, parts = Exposure(self.stage, transport.grid, transport.beacons, view), windows(view.size, side)
        for index, part in enumerate(parts):
            for result in exposure.batches(*part.padded, samples, BATCH * side // TILE):
                if isinstance(result, float):
                    yield Progress(0.15 + 0.85 * (index + 0.9 * result) / len(parts), "Sampling")
                else:
                    passes = self.develop(result, exposure, view, part)
                    rows, columns = part.in_picture
                    arrays = {name: to_host(image[part.in_film]) for name, image in passes.items()}
                    yield Tile(columns.start, rows.start, arrays)

    def develop(self, channels: torch.Tensor, exposure: Exposure, view: View, part: Window) -> dict[str, torch.Tensor]:
        """From a tile's film to its colour, and the view's other passes."""
        film, extras = Film.split(channels), {}
        if exposure.splits:
            whole, once = self.model.decoder.parts(*split_off(channels[None]))
            color, extras = summed(whole)[0], _light_passes(film, whole[0], once[0], exposure.pixel_filter, view)
        else:
            color = self.model.decoder(channels[None])[0]
        # The decoder has seen no more than High's samples, and would keep its blur however many there were.
        if (surplus := float(film.samples[0, 0]) - BUDGETS["HIGH"].samples) > 0:
            color = color.lerp(film.radiance.clamp(min=0), surplus / (surplus + _HALF_RAW_SAMPLES))
        passes = {"color": torch.cat([color * view.exposure, film.alpha.clamp(0, 1)], dim=2)}
        guides = {"normal": film.normal, "albedo": film.diffuse_albedo, "glossy_color": film.specular_albedo}
        passes |= {name: image for name, image in guides.items() if name in view.passes}
        passes = {name: exposure.pixel_filter.finish(image) for name, image in passes.items()} | extras
        if self._splats.placed or "depth" in view.passes:
            x, y, _, _ = part.padded
            depth_m = exposure.depth_m(x, y, color.shape[1], color.shape[0])
            passes |= {"depth": depth_m} if "depth" in view.passes else {}
            if self._splats.placed:
                self._splats.lay_over(passes["color"], depth_m, view, x, y)
        return passes
