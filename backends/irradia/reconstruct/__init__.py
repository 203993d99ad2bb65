"""Photos and video to splats. `reconstruct` starts a process for the work, so importing this needs no torch."""

from .job import Job, Result, reconstruct

__all__ = ["Job", "Result", "reconstruct"]
