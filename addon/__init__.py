"""Irradia's Blender side. It imports NumPy and the backend's light part, and never torch."""

from __future__ import annotations

import atexit

import bpy

from . import identity, setup
from .engine import viewport, worker
from .engine.engine import IrradiaEngine
from .export import differences
from .lookdev import job, overlay
from .ui import CLASSES
from .ui.panels import borrowed_panels
from .ui.settings import SceneSettings, WindowSettings

_register, _unregister = bpy.utils.register_classes_factory((*CLASSES, IrradiaEngine))


@bpy.app.handlers.persistent
def _forget_file(*_: object) -> None:
    job.cancel()
    overlay.hide()
    differences.forget()


def register() -> None:
    if IrradiaEngine.is_registered:
        return
    _register()
    bpy.types.Scene.irradia = bpy.props.PointerProperty(type=SceneSettings)
    bpy.types.WindowManager.irradia = bpy.props.PointerProperty(type=WindowSettings)
    bpy.app.handlers.load_pre.append(_forget_file)
    for panel in borrowed_panels():
        panel.COMPAT_ENGINES.add(identity.ENGINE)
    if not identity.IS_EXTENSION:
        atexit.register(unregister)  # bpy 4.5 hangs at exit while a render engine is registered


def unregister() -> None:
    if not IrradiaEngine.is_registered:
        return
    atexit.unregister(unregister)
    _forget_file()
    setup.cancel()
    viewport.close_all()
    worker.stop()
    for panel in borrowed_panels():
        panel.COMPAT_ENGINES.discard(identity.ENGINE)
    bpy.app.handlers.load_pre.remove(_forget_file)
    del bpy.types.Scene.irradia, bpy.types.WindowManager.irradia
    _unregister()
