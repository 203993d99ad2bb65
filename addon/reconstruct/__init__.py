"""Runs reconstructions, and puts their results in the scene."""
