"""Runs other programs so that they can be followed and cancelled."""

from __future__ import annotations

import subprocess
import threading
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue

NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def run(
    command: Sequence[object],
    listen: Callable[[str], None],
    check_cancel: Callable[[], None],
    environment: dict[str, str] | None = None,
) -> int:
    """Hands each printed line to `listen`, and returns the exit status. If either callback raises, the program dies.

    Its standard input is a pipe that closes when this process ends, however it does.
    """
    lines: SimpleQueue[str | None] = SimpleQueue()
    process = subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        encoding="utf-8",
        errors="replace",
        creationflags=NO_WINDOW,
    )
    assert process.stdin

    def read() -> None:
        assert process.stdout
        with process.stdout as stream:
            for line in stream:
                lines.put(line.strip())
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    try:
        while True:
            check_cancel()
            try:
                line = lines.get(timeout=0.05)
            except Empty:
                continue
            if line is None:
                return process.wait()
            if line:
                listen(line)
    finally:
        process.kill()
        process.wait()
        process.stdin.close()
