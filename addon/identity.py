"""The add-on's name and folders. It loads as part of an extension, or as `irradia_addon`."""

from __future__ import annotations

from pathlib import Path

import bpy

ENGINE = "IRRADIA"
IS_EXTENSION = __name__.startswith("bl_ext.")
# The name under which Blender keeps the preferences: that of the extension's root.
NAME = __name__.rsplit(".", 2 if IS_EXTENSION else 1)[0]


def cache_folder() -> Path:
    if IS_EXTENSION:
        return Path(bpy.utils.extension_path_user(NAME, path="cache", create=True))
    return Path(bpy.utils.user_resource("DATAFILES", path="irradia", create=True))
