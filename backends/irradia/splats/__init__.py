"""Gaussian splats as plain arrays, and what is done to them. NumPy only."""
