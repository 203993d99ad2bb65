"""Irradia's Blender side. It imports NumPy and the backend's light part, and never torch."""

from __future__ import annotations

import atexit
from typing import Any

import bpy

from . import identity, later, setup
from .engine import switch, worker
from .engine.engine import IrradiaEngine
from .export import differences
from .ui import CLASSES, models, splat_files
from .ui.panels import borrowed_panels
from .ui.sequence import SequenceSettings
from .ui.settings import SceneSettings, WindowSettings

_register, _unregister = bpy.utils.register_classes_factory((*CLASSES, IrradiaEngine))


@bpy.app.handlers.persistent
def _forget_file(*_: object) -> None:
    if later.is_loaded("job"):
        later.job.cancel()
    if later.is_loaded("run"):
        later.run.cancel()
    if later.is_loaded("overlay"):
        later.overlay.hide()
    differences.forget()
    switch.forget()


@bpy.app.handlers.persistent
def _open_splats(*_: object) -> None:
    if bpy.data.pointclouds:
        later.objects.upgrade()
    _refresh_sequences()


@bpy.app.handlers.persistent
def _refresh_sequences(*_: object) -> None:
    if bpy.data.pointclouds or later.is_loaded("playback"):
        later.playback.refresh()


@bpy.app.handlers.persistent
def _play_sequences(scene: bpy.types.Scene, *_: object) -> None:
    if bpy.data.pointclouds:
        later.playback.show_all(scene)


def _hooks() -> list[tuple[Any, Any]]:
    return [
        (bpy.app.handlers.load_pre, _forget_file),
        (bpy.app.handlers.load_post, _open_splats),
        (bpy.app.handlers.undo_post, _refresh_sequences),
        (bpy.app.handlers.redo_post, _refresh_sequences),
        (bpy.app.handlers.frame_change_pre, _play_sequences),
        (bpy.types.TOPBAR_MT_file_import, splat_files.import_entry),
        (bpy.types.TOPBAR_MT_file_export, splat_files.export_entry),
    ]


def register() -> None:
    if IrradiaEngine.is_registered:
        return
    _register()
    bpy.types.Scene.irradia = bpy.props.PointerProperty(type=SceneSettings)
    bpy.types.WindowManager.irradia = bpy.props.PointerProperty(type=WindowSettings)
    bpy.types.PointCloud.irradia = bpy.props.PointerProperty(type=SequenceSettings)
    for hooks, hook in _hooks():
        hooks.append(hook)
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
    models.cancel()
    if later.is_loaded("viewport"):
        later.viewport.close_all()
    worker.stop()
    for panel in borrowed_panels():
        panel.COMPAT_ENGINES.discard(identity.ENGINE)
    for hooks, hook in _hooks():
        hooks.remove(hook)
    del bpy.types.Scene.irradia, bpy.types.WindowManager.irradia, bpy.types.PointCloud.irradia
    _unregister()
