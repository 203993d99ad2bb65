"""Runs other programs so that they can be followed and cancelled."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from .files import journal

NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_BELOW_NORMAL = getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)


def run(
    command: Sequence[object],
    listen: Callable[[str], None],
    check_cancel: Callable[[], None],
    environment: dict[str, str] | None = None,
    is_patient: bool = False,
) -> int:
    """Hands each printed line to `listen`, and returns the exit status. If either callback raises, the program dies.

    Its standard input is a pipe that closes when this process ends, however it does. A patient program gives way
    to others that want the processor.
    """
    with journal() as variable:
        return _run(
            command,
            listen,
            check_cancel,
            (dict(os.environ) if environment is None else environment) | variable,
            is_patient,
        )


def _run(
    command: Sequence[object],
    listen: Callable[[str], None],
    check_cancel: Callable[[], None],
    environment: dict[str, str],
    is_patient: bool,
) -> int:
    lines: SimpleQueue[str | None] = SimpleQueue()
    process = subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        encoding="utf-8",
        errors="replace",
        creationflags=NO_WINDOW | _BELOW_NORMAL * is_patient,
    )
    if is_patient and hasattr(os, "setpriority"):
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, 10)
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
