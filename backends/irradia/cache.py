"""Where work that can be done again is kept. Blender's Python cannot import this."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def folder() -> Path:
    return Path(os.getenv("IRRADIA_CACHE") or user_cache_path("irradia"))
