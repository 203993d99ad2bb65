"""Work on threads: spread over the cores, or in the background where an interface can follow and cancel it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from .errors import Cancelled, IrradiaError, explain

THREADS = min(os.cpu_count() or 1, 8)
T = TypeVar("T")


@dataclass
class Progress:
    fraction: float
    stage: str


def in_parallel(work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """On all cores, with the results in order."""
    with ThreadPoolExecutor(THREADS) as pool:
        yield from pool.map(work, items)


class Task:
    """`work` receives the task, reports to it, and calls its `check_cancel` often."""

    def __init__(self, work: Callable[[Task], Any]) -> None:
        self.progress = Progress(0.0, "Starting")
        self.result: Any = None
        self.error = ""
        self.is_cancelled = False
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[Task], Any]) -> None:
        try:
            self.result = work(self)
        except Cancelled:
            pass
        except Exception as error:
            self.error = explain(error)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def report(self, fraction: float, stage: str) -> None:
        self.progress = Progress(fraction, stage)

    def listen(self, kind: str, value: Any) -> None:
        """For a helper process's messages."""
        if kind == "progress":
            self.report(*value)

    def check_cancel(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    def cancel(self) -> None:
        """Returns once the work has stopped, or after two seconds."""
        self.is_cancelled = True
        self._thread.join(2)

    def wait(self) -> Any:
        self._thread.join()
        if self.error:
            raise IrradiaError(self.error)
        return self.result
