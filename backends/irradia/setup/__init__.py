"""Builds and examines the worker's environment. It runs in Blender's Python, and changes nothing there."""
