"""A live view: a coarse frame at once, then better ones for as long as nothing changes."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, repeat

import torch
from torch import Tensor

from ..scene.data import Frame, Scene, View
from .arrays import to_host
from .exposure import Exposure
from .film import Film
from .history import steadied
from .interrupt import patiently
from .renderer import BUDGETS, Renderer, windows
from .transport import Transport

COARSE_PIXELS = 320 * 180  # at least; a device that has time for more gets more
_COARSE_S = 0.03  # what the pixels of a coarse frame may cost
# For each full-size pass, its samples and the transport's records.
_FIRST_PASSES = [(1, 3 * 2**16), (8, 3 * 2**16), (8, 2**19), (16, 2**19)]
_LATER_PASSES = (32, 2**19)
# Tokens stand for light only roughly. With each so many samples, paths go one bounce further before they read them.
_SAMPLES_PER_BOUNCE = 48


def _joined(size: tuple[int, int], tiles: list[Tensor]) -> Tensor:
    whole = tiles[0].new_empty(*size[::-1], tiles[0].shape[2])
    for part, tile in zip(windows(size), tiles, strict=True):
        whole[part.in_picture] = tile[part.in_film]
    return whole


class Viewport:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._sampling_s = self._decoding_s = math.inf  # for one pixel
        self._last: tuple[Tensor, View] | None = None  # of this scene
        self.samples = -1  # of the latest frame; 0 for one below full size, and -1 before the first

    def frames(self, scene: Scene, view: View) -> Iterator[Frame | None]:
        """Without end. None marks a point at which other work may run."""
        self.samples = -1
        return self._frames(scene, view)

    @torch.inference_mode()
    def _frames(self, scene: Scene, view: View) -> Iterator[Frame | None]:
        renderer, camera = self._renderer, view.camera
        renderer.update(scene)
        transport = renderer.transport
        if not transport or (self._last and replace(self._last[1], camera=camera).key != view.key):
            self._last = None
        if not (transport and transport.serves(camera)):
            transport = renderer.transport = Transport(renderer.stage, renderer.model, camera, BUDGETS["DRAFT"].records)
        affordable = max(COARSE_PIXELS, _COARSE_S / (self._sampling_s + self._decoding_s))
        step = max(int(math.sqrt(math.prod(view.size) / affordable)), 1)

        color, surface = self._reduced(transport, view, step)
        if self._last and camera.directions is None and self._last[1].camera.directions is None:
            grid, (position, seen), (last, last_view) = transport.grid, surface.split(3, dim=2), self._last
            points = position * grid.radius_m + position.new_tensor(grid.centre)
            color = steadied(color, points, seen, camera, last, last_view.camera)
        yield self._shown(color, view, 0)
        if step > 3:
            color, _ = yield from patiently(partial(self._reduced, transport, view, step // 2))
            yield self._shown(color, view, 0)
        if transport.camera.key != camera.key:  # cells laid out for another view would stay in the picture's error
            fresh = partial(Transport, renderer.stage, renderer.model, camera, _FIRST_PASSES[0][1])
            transport = renderer.transport = yield from patiently(fresh)
        yield from self._refine(transport, view)

    def _reduced(self, transport: Transport, view: View, step: int) -> tuple[Tensor, Tensor]:
        """With one sample for each `step` x `step` pixels: the colour, and the film's position and coverage."""
        small = replace(view, size=(-(-view.size[0] // step), -(-view.size[1] // step)))
        exposure = Exposure(self._renderer.stage, transport.grid, transport.beacons, small)
        films = [exposure.film(*part.padded, 1) for part in windows(small.size)]
        surfaces = [torch.cat([film.position, film.coverage], dim=2) for film in map(Film.split, films)]
        return self._develop(films, exposure, small), _joined(small.size, surfaces)

    def _refine(self, transport: Transport, view: View) -> Generator[Frame | None, None, None]:
        films: list[Tensor] = []
        done = 0
        for seed, (samples, records) in zip(count(1), chain(_FIRST_PASSES, repeat(_LATER_PASSES))):
            yield from patiently(partial(transport.cover, view.camera, records, math.prod(view.size) * samples))
            extra = done // _SAMPLES_PER_BOUNCE
            grid, seeded = transport.after(extra), replace(view, seed=seed)
            exposure, started = (
                Exposure(self._renderer.stage, grid, transport.beacons, seeded, extra),
                time.perf_counter(),
            )
            for index, part in enumerate(windows(view.size)):
                film = yield from patiently(partial(exposure.film, *part.padded, samples))
                if done:
                    films[index].lerp_(film, samples / (done + samples))
                else:
                    films.append(film)
                Film.split(films[index]).samples.fill_(done + samples)
                del film
                yield None
            done += samples
            if done == 1:
                self._sampling_s = (time.perf_counter() - started) / math.prod(view.size)
                # Where sampling is this cheap, showing the first pass would mostly delay the second.
                if self._sampling_s < 0.75 * self._decoding_s and math.prod(view.size) > 4 * COARSE_PIXELS:
                    continue
            yield self._shown((yield from patiently(partial(self._develop, films, exposure, view))), view, done)

    def _develop(self, films: list[Tensor], exposure: Exposure, view: View) -> Tensor:
        started = time.perf_counter()
        tiles = zip(films, windows(view.size), strict=True)
        color = _joined(view.size, [self._renderer.develop(f, exposure, view, part)["color"] for f, part in tiles])
        self._decoding_s = min(self._decoding_s, (time.perf_counter() - started) / math.prod(view.size))
        return color

    def _shown(self, color: Tensor, view: View, samples: int) -> Frame:
        self._last, self.samples = (color, view), samples
        return Frame(to_host(color), samples)
