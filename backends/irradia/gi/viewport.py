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
from .film import Exposure, Film
from .interrupt import patiently
from .renderer import BUDGETS, Renderer, Window, windows
from .transport import Transport

COARSE_PIXELS = 320 * 180  # at least; a device that has time for more gets more
_COARSE_S = 0.04  # what the pixels of a coarse frame may cost
# For each full-size pass, its samples and the transport's records.
_FIRST_PASSES = [(1, 2**16), (8, 2**17), (16, 2**19)]
_LATER_PASSES = (32, 2**19)
# Tokens stand for light only roughly. With each so many samples, paths go one bounce further before they read them.
_SAMPLES_PER_BOUNCE = 64


class Viewport:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._pixel_s = math.inf  # to sample a pixel once and decode it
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
        if not (transport and transport.serves(camera)):
            transport = renderer.transport = Transport(renderer.stage, renderer.model, camera, BUDGETS["DRAFT"].records)
        width, height = view.size
        step = max(int(math.sqrt(width * height / max(COARSE_PIXELS, _COARSE_S / self._pixel_s))), 1)

        def reduced(step: int) -> Frame:
            small = replace(view, size=(-(-width // step), -(-height // step)))
            exposure, parts = self._exposure(transport, small), windows(small.size)
            return self._frame(small, exposure, parts, [self._sample(exposure, part, 1) for part in parts], 0)

        frame, self.samples = reduced(step), 0
        yield frame
        yield from patiently(partial(transport.cover, camera, _FIRST_PASSES[0][1]))
        if step > 3:
            yield (yield from patiently(partial(reduced, step // 2)))
        yield from self._refine(transport, view)

    def _refine(self, transport: Transport, view: View) -> Generator[Frame | None, None, None]:
        parts, done = windows(view.size), 0
        films: list[Tensor] = []
        for seed, (samples, records) in zip(count(1), chain(_FIRST_PASSES, repeat(_LATER_PASSES))):
            yield from patiently(partial(transport.cover, view.camera, records))
            exposure = self._exposure(transport, replace(view, seed=seed), done // _SAMPLES_PER_BOUNCE)
            started = time.perf_counter()
            for index, part in enumerate(parts):
                film = yield from patiently(partial(self._sample, exposure, part, samples))
                if done:
                    films[index].lerp_(film, samples / (done + samples))
                else:
                    films.append(film)
                Film.split(films[index]).samples.fill_(done + samples)
                del film
                yield None
            done += samples
            frame = yield from patiently(partial(self._frame, view, exposure, parts, films, done))
            if done == 1:
                self._pixel_s = (time.perf_counter() - started) / math.prod(view.size)
            self.samples = done
            yield frame

    def _exposure(self, transport: Transport, view: View, extra_bounces: int = 0) -> Exposure:
        return Exposure(self._renderer.stage, transport.grid, transport.beacons, view, extra_bounces)

    @staticmethod
    def _sample(exposure: Exposure, part: Window, samples: int) -> Tensor:
        *_, film = exposure.batches(*part.padded, samples)
        assert isinstance(film, Tensor)
        return film

    def _frame(self, view: View, exposure: Exposure, parts: list[Window], films: list[Tensor], samples: int) -> Frame:
        color = torch.empty(*view.size[::-1], 4)
        for part, film in zip(parts, films, strict=True):
            color[part.in_picture] = self._renderer.develop(film, exposure, view)["color"][part.in_film]
        return Frame(color.numpy(), samples)
