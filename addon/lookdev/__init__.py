"""Comparison with Cycles."""
