"""Reads an evaluated Blender scene into the plain arrays of `irradia.scene`."""
