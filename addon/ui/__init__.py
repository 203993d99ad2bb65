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
    sequence,
    settings,
    setup,
    splat_edits,
    splat_files,
    viewport,
)

_PARTS = sequence, settings, setup, panels, viewport, compare, differences, reconstruct, models, scale, splat_files
CLASSES = [*(kind for part in (*_PARTS, splat_edits) for kind in part.CLASSES), *sequence.PANELS]
