"""Irradia's Blender side. It imports NumPy and the backend's light part, and never torch."""

from __future__ import annotations

import atexit

import bpy

from . import identity
from .engine import worker
from .engine.engine import IrradiaEngine
from .ui.panels import PANELS, borrowed_panels
from .ui.settings import Preferences, SceneSettings

_register, _unregister = bpy.utils.register_classes_factory((SceneSettings, Preferences, IrradiaEngine, *PANELS))


def register() -> None:
    if IrradiaEngine.is_registered:
        return
    _register()
    bpy.types.Scene.irradia = bpy.props.PointerProperty(type=SceneSettings)
    for panel in borrowed_panels():
        panel.COMPAT_ENGINES.add(identity.ENGINE)
    if not identity.IS_EXTENSION:
        atexit.register(unregister)  # bpy 4.5 hangs at exit while a render engine is registered


def unregister() -> None:
    if not IrradiaEngine.is_registered:
        return
    atexit.unregister(unregister)
    worker.stop()
    for panel in borrowed_panels():
        panel.COMPAT_ENGINES.discard(identity.ENGINE)
    del bpy.types.Scene.irradia
    _unregister()
