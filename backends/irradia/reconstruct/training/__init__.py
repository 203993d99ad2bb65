"""Trains the Gaussian head on generated scenes."""
