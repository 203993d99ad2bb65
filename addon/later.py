"""The modules that need NumPy, which would more than double what the add-on adds to Blender's start.

Code that runs as the add-on is enabled reaches them as `later.NAME`, which imports each on first use.
"""

# ruff: noqa: F401

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from irradia import formats
    from irradia.setup import doctor
    from irradia.splats import sequence
    from irradia.worker import client

    from .engine import final, viewport
    from .export import objects as exported
    from .export import scene, view
    from .lookdev import job, overlay
    from .reconstruct import result, run
    from .splats import attributes, editing, objects, playback, webp

_PLACES = {
    "formats": "irradia.formats",
    "doctor": "irradia.setup.doctor",
    "sequence": "irradia.splats.sequence",
    "client": "irradia.worker.client",
    "exported": ".export.objects",
    **{name: f".engine.{name}" for name in ("final", "viewport")},
    **{name: f".export.{name}" for name in ("scene", "view")},
    **{name: f".lookdev.{name}" for name in ("job", "overlay")},
    **{name: f".reconstruct.{name}" for name in ("result", "run")},
    **{name: f".splats.{name}" for name in ("attributes", "editing", "objects", "playback", "webp")},
}


def __getattr__(name: str) -> ModuleType:
    if name not in _PLACES:
        raise AttributeError(name)
    return import_module(_PLACES[name], __package__)


def is_loaded(name: str) -> bool:
    return resolve_name(_PLACES[name], __package__) in sys.modules
