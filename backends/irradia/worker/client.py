"""Starts the worker and talks to it, without ever waiting on it for long."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from ..errors import IrradiaError
from ..scene.data import Progress, Scene, Tile, View
from .protocol import Cancel, Done, Failed, Ready, Receiver, Render, Sender

_PATIENCE_S = 0.05
# glibc would hand each large tensor back to the system and fault it in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29), "MALLOC_TOP_PAD_": str(2**26)}
# Torch's idle threads would spin on the cores that Dr.Jit needs next.
_TUNING = _ALLOCATOR | {"OMP_WAIT_POLICY": "PASSIVE"}


class Worker:
    """One worker process. After an error it is no longer `alive`; start another."""

    def __init__(self, python: str = sys.executable, device: str = "auto", online: bool = True) -> None:
        self.device = ""  # the device in use and why, once the worker has said
        self._unanswered = 0
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._outbox: SimpleQueue[Any] = SimpleQueue()
        self._log: deque[str] = deque(maxlen=20)
        # -I keeps out PYTHONPATH and the user's site-packages, where another torch may live.
        command = [python, "-I", str(Path(__file__).with_name("__main__.py")), *([] if online else ["--offline"])]
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=_TUNING | dict(os.environ) | {"IRRADIA_DEVICE": device},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise IrradiaError(f"The worker's Python, {python}, does not start: {error.strerror}.") from error
        self._logger, *others = (
            threading.Thread(target=f, daemon=True) for f in (self._keep_log, self._read, self._write)
        )
        for thread in (self._logger, *others):
            thread.start()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._outbox.put(None)

    def render(self, scene: Scene, view: View) -> Generator[Progress | Tile, None, None]:
        """Yields at least every 50 ms. Closing the iterator cancels the render, and returns at once."""
        self._outbox.put(Render(scene, view))
        self._unanswered += 1
        progress = Progress(0.0, "Waiting for the worker" if self.device else "Starting the worker")
        try:
            while self._unanswered:
                try:
                    message = self._inbox.get(timeout=_PATIENCE_S)
                except Empty:
                    message = progress
                if isinstance(message, Failed):
                    self.close()
                    raise IrradiaError(message.message)
                if isinstance(message, Ready):
                    self.device = message.device
                elif isinstance(message, Done):
                    self._unanswered -= 1
                elif self._unanswered > 1:  # left over from a cancelled render
                    yield progress
                else:
                    progress = message if isinstance(message, Progress) else progress
                    yield message
        finally:
            if self._unanswered:
                self._outbox.put(Cancel())

    def _write(self) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as stream:  # `_read` reports a worker that has gone
            sender = Sender(stream)
            while (message := self._outbox.get()) is not None:
                sender.send(message)

    def _read(self) -> None:
        assert self.process.stdout
        with suppress(EOFError, ValueError, MemoryError), self.process.stdout as stream:
            receiver = Receiver(stream)
            while True:
                self._inbox.put(receiver.receive())
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        self._logger.join(2)
        self._inbox.put(Failed(self._obituary()))

    def _keep_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as stream:
            for line in stream:
                self._log.append(line.decode(errors="replace").strip())
                print(f"Irradia worker: {self._log[-1]}", file=sys.stderr)

    def _obituary(self) -> str:
        status = self.process.returncode or 0
        cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
        if status == -9:
            cause = "killed, perhaps for lack of memory"
        last = next((line for line in reversed(self._log) if line), "")
        return f"The worker stopped ({cause}). {last}".strip()
