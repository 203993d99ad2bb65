"""Trains the shipped weights on generated scenes. It needs no Blender."""
