"""Starts the worker and talks to it, without ever waiting on it for long."""

from __future__ import annotations

import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from ..errors import IrradiaError
from ..processes import NO_WINDOW
from ..scene.data import Frame, Scene, Tile, View
from ..tasks import Progress
from .launch import worker_command, worker_environment
from .protocol import Cancel, Close, Failed, Limit, Ready, Receiver, Render, Reply, Sender, Watch

_PATIENCE_S = 0.05
_jobs = count()


class Worker:
    """One worker process. After an error it is no longer `alive`; start another."""

    def __init__(self, python: str = sys.executable, device: str = "auto", online: bool = True) -> None:
        self.device = ""  # the device in use and why, once the worker has said
        self.versions: dict[str, str] = {}
        self.activity = "Starting the worker"  # what a job that has had no reply is waiting for
        self.failure = ""
        self.listeners: dict[str, Callable[[Reply], None]] = {}  # by channel; called from another thread
        self._outbox: SimpleQueue[Any] = SimpleQueue()
        self._log: deque[str] = deque(maxlen=20)
        command = worker_command(python) + ([] if online else ["--offline"])
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pipesize=2**20,
                env=worker_environment(device),
                creationflags=NO_WINDOW,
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
        return not self.failure and self.process.poll() is None

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def send(self, message: object) -> None:
        self._outbox.put(message)

    def render(self, scene: Scene, view: View, channel: str = "render") -> Generator[Progress | Tile, None, None]:
        """Yields at least every 50 ms. Closing the iterator cancels the render, and returns at once.

        A channel takes one render at a time, and keeps what the next can reuse.
        """
        inbox: SimpleQueue[Reply] = SimpleQueue()
        job, progress = next(_jobs), None
        self.listeners[channel] = inbox.put
        self.send(Render(scene, view, channel, job))
        try:
            while True:
                try:
                    reply = inbox.get(timeout=_PATIENCE_S)
                except Empty:
                    if self.failure:
                        raise IrradiaError(self.failure) from None
                    yield progress or Progress(0.0, self.activity)
                    continue
                if reply.job == job:  # and not left over from a cancelled render
                    if not isinstance(reply.event, Progress | Tile):
                        return
                    progress = reply.event if isinstance(reply.event, Progress) else progress
                    yield reply.event
        finally:
            self.listeners.pop(channel, None)
            self.send(Cancel(channel))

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
                self._deliver(receiver.receive())
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        self._logger.join(2)
        self.failure = self.failure or self._obituary()
        self._outbox.put(None)

    def _deliver(self, message: Reply | Ready | Progress | Failed) -> None:
        if isinstance(message, Ready):
            self.device, self.versions, self.activity = message.device, message.versions, "Updating the scene"
        elif isinstance(message, Progress):
            self.activity = message.stage
        elif isinstance(message, Failed):
            self.failure = message.message
        elif listener := self.listeners.get(message.channel):
            listener(message)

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


class Live:
    """One live view. Nothing here waits: `frame` is replaced, by another thread, as frames arrive."""

    def __init__(self, worker: Worker) -> None:
        self.worker, self._channel = worker, f"view {next(_jobs)}"
        self._scene_key = self._view_key = ""
        self._scene: Scene | None = None
        self._job, self._samples = -1, -1
        self._latest: Reply | None = None
        worker.listeners[self._channel] = self._receive

    def _receive(self, reply: Reply) -> None:
        self._latest = reply

    @property
    def frame(self) -> Frame | None:
        return self._latest.event if self._latest and isinstance(self._latest.event, Frame) else None

    @property
    def is_current(self) -> bool:
        """Whether the frame shows what was last asked for."""
        return bool(self._latest and self._latest.job == self._job)

    def show(self, scene: Scene, view: View, samples: int) -> None:
        """Starts afresh only if the scene or the view differs. An edited scene must be another Scene object."""
        if samples != self._samples:
            self.worker.send(Limit(self._channel, samples))
        scene_key = self._scene_key if scene is self._scene else scene.key
        if (scene_key, view.key) != (self._scene_key, self._view_key):
            self._job = next(_jobs)
            self.worker.send(Watch(scene if scene_key != self._scene_key else None, view, self._channel, self._job))
        self._scene, self._scene_key, self._view_key, self._samples = scene, scene_key, view.key, samples

    def close(self) -> None:
        self.worker.listeners.pop(self._channel, None)
        self.worker.send(Close(self._channel))
