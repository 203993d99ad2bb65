"""Splats as point-cloud objects."""
