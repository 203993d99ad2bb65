"""A scene as plain arrays: what crosses from Blender to the renderer."""
