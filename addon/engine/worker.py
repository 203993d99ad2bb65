"""The one worker that all of this Blender's viewports and renders share."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any, NamedTuple

import bpy

from irradia.errors import IrradiaError
from irradia.setup.environment import Environment

from .. import identity, later


class Settings(NamedTuple):
    python: str  # empty until there is one
    device: str
    online: bool


_running: tuple[Settings, later.client.Worker] | None = None
_lock = threading.RLock()  # renders and previews each have a thread
environment = Environment() if identity.IS_EXTENSION else None  # a pip install is its own environment


def preferences() -> Any:
    entry = bpy.context.preferences.addons.get(identity.NAME)
    return entry and entry.preferences


def own_python() -> str:
    """The one that the user has named, if any. Environment variables override the preferences."""
    chosen = preferences()
    return os.getenv("IRRADIA_PYTHON") or (bpy.path.abspath(chosen.python) if chosen else "")


def settings() -> Settings:
    python, chosen = own_python(), preferences()
    if not python:
        python = sys.executable if not environment else str(environment.python) * (environment.state == "ready")
    device = os.getenv("IRRADIA_DEVICE") or (chosen.device.lower() if chosen else "auto")
    # Blender's online-access setting governs extensions; a pip install has already been online.
    online = bpy.app.online_access if identity.IS_EXTENSION else not os.getenv("IRRADIA_OFFLINE")
    return Settings(python, device, online)


def required_settings() -> Settings:
    wanted = settings()
    if not wanted.python:
        raise IrradiaError("Irradia is not set up. Press Set Up in the 3D view's Irradia tab, or in its preferences.")
    return wanted


def running() -> later.client.Worker | None:
    current = _running
    return current[1] if current and current[1].alive else None


def get() -> later.client.Worker:
    """Starts the worker if there is none, or if the preferences have changed."""
    global _running
    wanted = required_settings()
    with _lock:
        if not (_running and running() and _running[0][:2] == wanted[:2]):
            stop()
            _running = wanted, later.client.Worker(*wanted)
        return _running[1]


def stop() -> None:
    global _running
    with _lock:
        if _running:
            _running[1].close()
        _running = None


def stop_if_idle_on_gpu() -> None:
    """Even with nothing in it, a CUDA context holds memory, which only the end of its process frees."""
    process = running()
    if process and process.device.startswith("CUDA") and not process.listeners:
        stop()
