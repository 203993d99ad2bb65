"""Runs one job in a process of its own, which blocks nothing, dies at Cancel and gives all of its memory back."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import processes
from ..errors import IrradiaError
from ..messages import Listener
from .launch import worker_command, worker_environment


def call(
    module: str,
    request: dict[str, Any],
    listen: Callable[[str, Any], None] = lambda kind, value: None,
    check_cancel: Callable[[], None] = lambda: None,
    python: str | None = None,
    device: str = "auto",
    online: bool = True,
) -> Any:
    """What the module's `serve(request, tell)` returns there. If either callback raises, the work stops."""
    results: list[Any] = []
    listener = Listener(lambda kind, value: results.append(value) if kind == "result" else listen(kind, value))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (file := Path(folder, "call.json")).write_text(json.dumps([module, request], default=str), encoding="utf-8")
        command = [*worker_command(python or os.getenv("IRRADIA_PYTHON") or sys.executable), "--call", file]
        command += [] if online else ["--offline"]
        status = processes.run(command, listener.read, check_cancel, worker_environment(device), is_patient=True)
        log = Path(folder, "log").read_text("utf-8", "replace").strip() if Path(folder, "log").exists() else ""
    if results:
        return results[0]
    if listener.failure:
        raise IrradiaError(listener.failure)
    why = "It may have run out of memory." if status == -9 else log.rpartition("\n")[2] or listener.last_line
    raise IrradiaError(f"The worker stopped with status {status}. {why}".strip())
