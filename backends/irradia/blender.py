"""Runs a script in a background Blender: an executable, or the bpy module in this Python."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import processes
from .errors import IrradiaError
from .messages import Listener

BACKEND = Path(__file__).parent


def run_script(
    script: Path,
    arguments: list[str],
    executable: str | None,
    profile: Path,
    check_cancel: Callable[[], None],
    listen: Callable[[str, Any], None] = lambda kind, value: None,
    variables: dict[str, str] | None = None,
) -> None:
    """The script finds its arguments after `--`. No script inside a .blend file is run.

    `profile` takes the place of the user's. On factory settings Blender would find no extension turned
    on there, and delete the wheels of them all.
    """
    options = ["--background", "--factory-startup", "--disable-autoexec", "--python-exit-code", "1", "--python"]
    command = [*([executable, *options] if executable else [sys.executable, "-P"]), script, "--", *arguments]
    profile.mkdir(parents=True, exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("BLENDER_USER_")}
    environment |= {"BLENDER_USER_RESOURCES": str(profile)} | (variables or {})
    listener = Listener(listen)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # a killed Blender leaves its own
        status = processes.run(command, listener.read, check_cancel, environment | {"TMPDIR": scratch})
    if listener.failure or status:
        raise IrradiaError(listener.failure or f"Blender stopped with status {status}: {listener.last_line}")
