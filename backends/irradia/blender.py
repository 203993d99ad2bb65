"""How to start Blender: as an executable, or as the bpy module in this Python."""

from __future__ import annotations

import sys
from pathlib import Path

# Marks a line of a script's output as its own, among all that Blender prints.
MESSAGE_PREFIX = "irradia-message "


def script_command(script: Path, arguments: list[str], executable: str | None = None) -> list[str]:
    """The script finds its arguments after `--`. No script inside a .blend file is run."""
    if not executable:
        return [sys.executable, "-P", str(script), "--", *arguments]
    options = ["--background", "--factory-startup", "--disable-autoexec", "--python-exit-code", "1"]
    return [executable, *options, "--python", str(script), "--", *arguments]
