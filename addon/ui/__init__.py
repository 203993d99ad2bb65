"""Settings, preferences, panels and operators.

Blender reads properties from annotations, so a file that declares any must not postpone their evaluation.
"""

from . import (
    compare,
    differences,
    models,
    panels,
    reconstruct,
    scale,
    settings,
    setup,
    splat_edits,
    splat_files,
    viewport,
)

_PARTS = settings, setup, panels, viewport, compare, differences, reconstruct, models, scale, splat_files, splat_edits
CLASSES = [kind for part in _PARTS for kind in part.CLASSES]
