"""Irradia's backend. It never imports bpy, and only what runs in a worker imports torch."""

__version__ = "0.5.0"
