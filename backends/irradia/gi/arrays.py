"""Chooses this process's device, and gives the kernels their array types and table look-ups.

IRRADIA_DEVICE (auto, cuda or cpu) is read once, when this module is first imported.
"""

from __future__ import annotations

import ctypes
import gc
import os
import platform
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import IrradiaError
from ..scene.data import Array
from ..scene.expression import LUMINANCE
from ..worker import llvm

# Dr.Jit reads this as it loads.
os.environ[llvm.VARIABLE] = str(llvm.find() or llvm.fetch())

import drjit as dr
import mitsuba as mi


def _why_not_cuda() -> str:
    if not torch.cuda.is_available():
        return "torch finds no CUDA GPU" if torch.version.cuda else "this torch is a CPU build"
    try:
        torch.ones(1, device="cuda").add(1).item()
        mi.set_variant("cuda_ad_rgb")
        mi.load_dict({"type": "scene", "shape": {"type": "cube"}})
    except (RuntimeError, ImportError) as error:
        return f"CUDA does not work: {str(error).splitlines()[0]}"
    return ""


def _choose(wanted: str) -> tuple[torch.device, str]:
    obstacle = "as chosen" if wanted == "cpu" else _why_not_cuda()
    if not obstacle:
        return torch.device("cuda"), f"CUDA ({torch.cuda.get_device_name()})"
    if wanted == "cuda":
        raise IrradiaError(f"CUDA was asked for, but {obstacle}.")
    if not dr.has_backend(dr.JitBackend.LLVM):
        raise IrradiaError(f"LLVM does not load from {os.environ[llvm.VARIABLE]}.")
    mi.set_variant("llvm_ad_rgb")
    return torch.device("cpu"), f"CPU ({obstacle})"


DEVICE, DEVICE_NAME = _choose(os.environ.get("IRRADIA_DEVICE", "auto"))
ON_GPU = mi.variant().startswith("cuda")
VERSIONS = {"Python": platform.python_version(), "torch": torch.__version__, "Mitsuba": mi.__version__}
VERSIONS |= {"Dr.Jit": dr.__version__, "LLVM": Path(os.environ[llvm.VARIABLE]).name}
VERSIONS["gsplat"] = next((found.version for found in metadata.distributions(name="gsplat")), "not installed")
mi.set_log_level(mi.LogLevel.Error)

dr.set_backend("cuda" if ON_GPU else "llvm")
# Dr.Jit traces a loop twice, on every frame, to simplify it; and even without this if part of its state never changes.
dr.set_flag(dr.JitFlag.OptimizeLoops, False)

from drjit.auto.ad import Array2f as Vec2  # noqa: E402
from drjit.auto.ad import Array3f as Vec3  # noqa: E402
from drjit.auto.ad import Array4f as Vec4  # noqa: E402
from drjit.auto.ad import ArrayXf, Bool, Float, Int32, UInt32  # noqa: E402

__all__ = ["DEVICE", "DEVICE_NAME", "ON_GPU", "Bool", "Float", "Int32", "UInt32", "Vec2", "Vec3", "Vec4", "dr", "mi"]


def inverted(matrix: Array) -> Array:
    """NumPy's inverse would wake its own threads, which then spin on the kernels' cores."""
    return torch.tensor(matrix, dtype=torch.float64).inverse().numpy()


def to_host(tensor: torch.Tensor) -> Array:
    """From a GPU it comes by way of pinned memory, which is several times as fast."""
    copy = tensor.contiguous().to("cpu", non_blocking=True)
    if tensor.is_cuda:
        torch.cuda.synchronize()
    return copy.numpy()


def free_memory() -> None:
    """Gives back what the allocators have kept for reuse."""
    gc.collect()
    dr.sync_thread()
    dr.flush_malloc_cache()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def read_row(data: Float, width: int, index: UInt32, active: Bool = True) -> list[Float]:
    """One row for each lane, from a flat array of rows whose width is a multiple of 4."""
    return list(dr.gather(ArrayXf, data, index, active, shape=(width, dr.width(index))))


class Table:
    """Rows of floats on the device. Integers below 2²⁴ are stored as floats too.

    Kernels take all of a scene from tables and uniforms, so they compile once for all scenes.
    """

    def __init__(self, rows: Any) -> None:
        """`rows` is [N, C], as a NumPy array or a tensor."""
        rows = torch.as_tensor(rows, dtype=torch.float32, device=DEVICE)
        # Whole packets load as vectors, and a spare row makes row 0 of an empty table readable.
        self.width = rows.shape[1] + -rows.shape[1] % 4
        self.data = Float(torch.nn.functional.pad(rows, (0, self.width - rows.shape[1], 0, 1)).reshape(-1))

    def row(self, index: UInt32, active: Bool = True) -> list[Float]:
        return read_row(self.data, self.width, index, active)


def aligned_words(count: int) -> Array:
    """Zeros, as uint32. Dr.Jit shares NumPy's memory, and traces anew for each alignment that it meets."""
    return torch.zeros(count, dtype=torch.int32).numpy().view(np.uint32)


def integers(values: Array) -> UInt32:
    """A table of unsigned integers. It is padded, as Dr.Jit compiles an array of one differently."""
    (table := aligned_words(values.size + 4))[:-4] = values.reshape(-1)
    return UInt32(table)


def uniform(value: Any, kind: Any = Float) -> Any:
    """A value that a kernel receives as a parameter, so that changing it compiles nothing."""
    array = kind(value)
    dr.make_opaque(array)
    return array


def when(condition: Bool, compute: Callable[[], Any], otherwise: Any) -> Any:
    """`compute()` where the condition holds; skipped by a packet in which it holds nowhere."""
    return dr.if_stmt((), condition, compute, lambda: otherwise, mode="symbolic")


def grey(color: Vec3) -> Float:
    """`dr.mean` would write the number of lanes into the kernel, and so compile it anew for each size."""
    return dr.sum(color) * (1 / 3)


def luminance(color: Vec3) -> Float:
    return dr.dot(color, Vec3(LUMINANCE))


def unit(vector: Vec3) -> Vec3:
    return vector * dr.rsqrt(dr.maximum(dr.squared_norm(vector), 1e-36))


def frame(axis: Vec3) -> tuple[Vec3, Vec3, Vec3]:
    """An orthonormal basis whose third vector is the given unit one."""
    first, second = mi.coordinate_system(axis)
    return Vec3(first), Vec3(second), axis


def from_frame(basis: tuple[Vec3, Vec3, Vec3], vector: Vec3) -> Vec3:
    return basis[0] * vector.x + basis[1] * vector.y + basis[2] * vector.z


def to_frame(basis: tuple[Vec3, Vec3, Vec3], vector: Vec3) -> Vec3:
    return Vec3(*(dr.dot(axis, vector) for axis in basis))


def around(axis: Vec3, drop: Float, turn: Float) -> Vec3:
    """The direction whose cosine with the axis is 1 - drop, a share `turn` of the way round it."""
    sine, cosine = dr.sincos(dr.two_pi * turn)
    radius = dr.safe_sqrt(drop * (2 - drop))
    return from_frame(frame(axis), Vec3(radius * cosine, radius * sine, 1 - drop))


def transform(rows: list[Float], vector: Vec3) -> Vec3:
    """The product with a 3 x 3 matrix, given row by row."""
    return Vec3(*(dr.dot(Vec3(rows[i : i + 3]), vector) for i in (0, 3, 6)))
