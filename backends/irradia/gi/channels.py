"""Shares the device among the worker's channels: viewports, final renders and previews."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from ..scene.data import Frame, Scene, Tile
from ..tasks import Progress
from ..worker.protocol import Cancel, Close, Limit, Render, Reply, Watch
from .arrays import free_memory
from .model import Model
from .renderer import Renderer
from .viewport import Viewport


@dataclass
class _Channel:
    name: str
    renderer: Renderer
    viewport: Viewport | None = None
    scene: Scene | None = None
    events: Iterator[Progress | Tile | Frame | None] | None = None
    job: int = 0
    limit: int = 0
    turn: int = -1  # when it last had the device

    @property
    def has_work(self) -> bool:
        return bool(self.events) and not (self.viewport and self.viewport.samples >= self.limit)

    @property
    def rank(self) -> tuple[int, int]:
        """First frames come before renders, and those before refinement. Equals take turns."""
        return (1 if not self.viewport else 0 if self.viewport.samples < 0 else 2), self.turn


class Channels:
    def __init__(self, model: Model) -> None:
        self._model, self._turns = model, count()
        self._channels: dict[str, _Channel] = {}

    @property
    def has_work(self) -> bool:
        return any(channel.has_work for channel in self._channels.values())

    def apply(self, message: Render | Watch | Limit | Cancel | Close) -> None:
        if isinstance(message, Close):
            self._close(message.channel)
            return
        if message.channel not in self._channels:
            self._channels[message.channel] = _Channel(message.channel, Renderer(self._model))
        channel = self._channels[message.channel]
        if isinstance(message, Limit):
            channel.limit = message.samples
        elif isinstance(message, Cancel):
            channel.events = None
        elif isinstance(message, Render):
            channel.job, channel.events = message.job, channel.renderer.render(message.scene, message.view)
        else:
            channel.scene = message.scene or channel.scene
            channel.viewport = channel.viewport or Viewport(channel.renderer)
            assert channel.scene
            channel.job, channel.events = message.job, channel.viewport.frames(channel.scene, message.view)

    def _close(self, name: str) -> None:
        was_live = name in self._channels and bool(self._channels.pop(name).viewport)
        if was_live:  # another renderer may want the device next, so what the last F12 kept goes too
            self._channels = {name: each for name, each in self._channels.items() if each.events or each.limit}
            free_memory()

    def work(self) -> Reply | None:
        """Takes the most urgent job one step further."""
        channel = min((each for each in self._channels.values() if each.has_work), key=lambda each: each.rank)
        assert channel.events
        channel.turn = next(self._turns)
        try:
            event = next(channel.events)
        except StopIteration:
            channel.events = None
            return Reply(channel.name, channel.job, None)
        return Reply(channel.name, channel.job, event) if event else None
