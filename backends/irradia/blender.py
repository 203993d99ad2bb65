"""How to start Blender: as an executable, or as the bpy module in this Python."""

from __future__ import annotations

import os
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


def with_own_profile(folder: Path) -> dict[str, str]:
    """An environment that keeps Blender away from the user's profile.

    On factory settings it would find no extension turned on there, and delete the wheels of them all.
    """
    folder.mkdir(parents=True, exist_ok=True)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("BLENDER_USER_")}
    return inherited | {"BLENDER_USER_RESOURCES": str(folder)}
