"""Runs a script in another Blender like this one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import bpy

from irradia.blender import run_script

from . import identity


def launcher() -> Callable[..., None]:
    """`irradia.blender.run_script`, with the executable and the profile filled in. Any thread may call it."""
    # The bpy module has no executable.
    return partial(run_script, executable=bpy.app.binary_path or None, profile=identity.cache_folder() / "blender")
