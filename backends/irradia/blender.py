"""Runs a script in a background Blender: an executable, or the bpy module in this Python."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import processes
from .errors import IrradiaError

# Marks a line of a script's output as its own, among all that Blender prints.
MESSAGE_PREFIX = "irradia-message "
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
    failure = last_line = ""

    def read(line: str) -> None:
        nonlocal failure, last_line
        _, prefix, message = line.partition(MESSAGE_PREFIX)
        if not prefix:
            last_line = line if "Error" in line or "Error" not in last_line else last_line
            return
        kind, value = json.loads(message)
        failure = value if kind == "error" else failure
        listen(kind, value)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # a killed Blender leaves its own
        status = processes.run(command, read, check_cancel, environment | {"TMPDIR": scratch})
    if failure or status:
        raise IrradiaError(failure or f"Blender stopped with status {status}: {last_line}")


def say(kind: str, value: Any) -> None:
    """For the script: sends a message to whoever started it."""
    sys.stdout.write(f"{MESSAGE_PREFIX}{json.dumps([kind, value])}\n")
    sys.stdout.flush()
