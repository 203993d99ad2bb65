"""Measures and presents the difference between two pictures."""
