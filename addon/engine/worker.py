"""The one worker that all of this Blender's renders share."""

from __future__ import annotations

import os
import sys

import bpy

from irradia.errors import IrradiaError
from irradia.worker.client import Worker

from .. import identity

_running: tuple[tuple[str, str, bool], Worker] | None = None


def _settings() -> tuple[str, str, bool]:
    """The Python, the device, and whether to go online. The environment overrides the preferences."""
    entry = bpy.context.preferences.addons.get(identity.NAME)
    chosen = entry and entry.preferences
    python = os.getenv("IRRADIA_PYTHON") or (bpy.path.abspath(chosen.python) if chosen else "")
    if not python and identity.IS_EXTENSION:
        raise IrradiaError("Name the worker's Python under Preferences > Add-ons > Irradia.")
    device = os.getenv("IRRADIA_DEVICE") or (chosen.device.lower() if chosen else "auto")
    # Blender's online-access setting governs extensions; a pip install has already been online.
    return python or sys.executable, device, bpy.app.online_access or not identity.IS_EXTENSION


def running() -> Worker | None:
    return _running[1] if _running and _running[1].alive else None


def get() -> Worker:
    """Starts the worker if there is none, or if the preferences have changed."""
    global _running
    settings = _settings()
    if not (_running and running() and _running[0] == settings):
        stop()
        _running = settings, Worker(*settings)
    return _running[1]


def stop() -> None:
    global _running
    if _running:
        _running[1].close()
    _running = None
