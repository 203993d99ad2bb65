"""How a worker starts: its command, its environment and its imports."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# glibc would hand each large tensor back to the system and fault it in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29), "MALLOC_TOP_PAD_": str(2**26)}
# Torch's idle threads would spin on the cores that Dr.Jit needs next.
TUNING = _ALLOCATOR | {"OMP_WAIT_POLICY": "PASSIVE"}


def worker_command(python: str | Path) -> list[str]:
    """-I keeps out PYTHONPATH and the user's site-packages, where another torch may live."""
    return [str(python), "-I", str(Path(__file__).with_name("__main__.py"))]


def worker_environment(device: str) -> dict[str, str]:
    return TUNING | dict(os.environ) | {"IRRADIA_DEVICE": device}


@contextmanager
def for_good() -> Iterator[None]:
    """Hides what the block makes from the garbage collector, whose every pass over torch takes a tenth of a second."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
