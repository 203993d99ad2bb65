"""Runs a script in another Blender like this one."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import bpy

from irradia.blender import script_command, with_own_profile
from irradia.errors import IrradiaError


def run_script(script: Path, arguments: list[str], purpose: str, check_cancel: Callable[[], None]) -> None:
    # The bpy module has no executable.
    command = script_command(script, arguments, bpy.app.binary_path or None)
    with (
        tempfile.TemporaryDirectory() as profile,
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            env=with_own_profile(Path(profile)),
        ) as process,
    ):
        try:
            while process.returncode is None:
                check_cancel()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.05)
        finally:
            process.kill()
        if process.returncode:
            log.seek(0)
            raise IrradiaError(f"{purpose} failed: {log.read().strip()[-400:]}")
