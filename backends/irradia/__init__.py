"""Irradia's backend. It never imports bpy, and only `irradia.gi` imports torch."""

__version__ = "0.2.0"
