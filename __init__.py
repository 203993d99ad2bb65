"""The extension's root, which Blender imports."""

import sys

# An upgrade replaces the backend's files, but Blender would keep the modules that it has loaded.
for _name in [name for name in sys.modules if name.partition(".")[0] == "irradia"]:
    del sys.modules[_name]

from .addon import register, unregister  # noqa: E402

__all__ = ["register", "unregister"]
