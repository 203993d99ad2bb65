"""Long work on a thread, so that an interface can show its progress and cancel it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from .errors import Cancelled, IrradiaError, explain
from .scene.data import Progress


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
