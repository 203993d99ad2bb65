"""Tells the user which stage is running and how long it has left, and times each."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .store import Stage

Report = Callable[[float], None]  # takes the share of a stage that is done
# Each stage's label, and its rough share of the time.
_STAGES = {
    "capture": ("Reading the photos", 2),
    "network": ("Running the network", 25),
    "cameras": ("Placing the cameras", 18),
    "views": ("Straightening the photos", 1),
    "depth": ("Measuring depth", 15),
    "candidates": ("Comparing the views", 6),
    "splats": ("Making splats", 6),
    "refinement": ("Refining", 200),
}


def _duration(seconds: float) -> str:
    return f"{max(round(seconds), 1)} s" if seconds < 90 else f"{round(seconds / 60)} min"


class Progress:
    def __init__(self, tell: Callable[[str, Any], None], stages: dict[str, tuple[str, int]] = _STAGES) -> None:
        self.tell, self._stages, self.seconds = tell, stages, dict.fromkeys(stages, 0.0)

    def skip(self, **stages: bool) -> None:
        self.seconds = {name: spent for name, spent in self.seconds.items() if not stages.get(name)}

    def ensure(self, stage: Stage, work: Callable[[Report], Any]) -> None:
        if not stage.is_done:
            with self.stage(stage.name) as report:
                work(report)
            stage.finish()

    @contextmanager
    def stage(self, name: str) -> Iterator[Report]:
        index, efforts = list(self.seconds).index(name), [self._stages[each][1] for each in self.seconds]
        started, told, first = time.monotonic(), -1e9, 0.0

        def report(done: float) -> None:
            nonlocal told, first
            first = first or done  # a resumed stage starts part of the way through
            if (now := time.monotonic()) - told > 0.2:
                text, told = f"{index + 1}/{len(efforts)} {self._stages[name][0]}", now
                if now - started > 2 and done - first > 0.01:
                    text += f", {_duration((now - started) * (1 - done) / (done - first))} left"
                self.tell("progress", ((sum(efforts[:index]) + done * efforts[index]) / sum(efforts), text))

        report(0)
        yield report
        self.seconds[name] = round(time.monotonic() - started, 2)
