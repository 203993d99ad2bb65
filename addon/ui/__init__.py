"""Settings, preferences, panels and operators.

Blender reads properties from annotations, so a file that declares any must not postpone their evaluation.
"""

from . import compare, differences, panels, settings, setup, viewport

CLASSES = [kind for part in (settings, setup, panels, viewport, compare, differences) for kind in part.CLASSES]
