"""The extension's root, which Blender imports."""

from .addon import register, unregister

__all__ = ["register", "unregister"]
