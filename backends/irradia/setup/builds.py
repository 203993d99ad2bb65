"""Chooses the build of torch that suits this computer."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass, replace

from ..errors import IrradiaError
from ..processes import NO_WINDOW

TORCH = "2.13.0"
# Dr.Jit refuses cards below this capability, drivers below the oldest, and those that miscompile its kernels.
OLDEST_CARD, _OLDEST_DRIVER, _FAULTY_DRIVERS = 7.5, 535, range(565, 570)
_CUDA_13_DRIVER = 580  # CUDA 12.6 has no kernels for capability 10 and later
_OTHERS_MB = 310  # Mitsuba, SciPy, COLMAP, OpenCV, FFmpeg, LLVM and the rest
_SYSTEMS = {("Linux", "x86_64"), ("Linux", "aarch64"), ("Windows", "AMD64"), ("Darwin", "arm64")}
_TORCH_MB = {"cpu": 190, "cu126": 3400, "cu130": 2700}


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: float
    driver: int


@dataclass(frozen=True)
class Build:
    variant: str  # cpu, cu126 or cu130
    system: str
    advice: str = ""  # if there is a GPU that this build cannot use, what to do about it

    @property
    def label(self) -> str:
        return {"cpu": "the CPU", "cu126": "CUDA 12.6", "cu130": "CUDA 13.0"}[self.variant]

    @property
    def is_on_pypi(self) -> bool:
        return self.variant == ("cu130" if self.system == "Linux" else "cpu")

    @property
    def requirement(self) -> str:
        return f"torch==={TORCH}" if self.is_on_pypi else f"torch=={TORCH}+{self.variant}"

    @property
    def page(self) -> str | None:
        """Where its wheels are listed, if not on PyPI."""
        site = os.getenv("IRRADIA_TORCH_INDEX", "https://download.pytorch.org/whl").rstrip("/")
        return None if self.is_on_pypi else f"{site}/{self.variant}/torch/"

    @property
    def download_mb(self) -> int:
        """Roughly. The exact size is known once set-up has asked the index."""
        return _OTHERS_MB + _TORCH_MB[self.variant]

    @property
    def from_pypi(self) -> Build:
        """The build to fall back on. Every build also runs on the CPU."""
        return replace(self, variant="cu130" if self.system == "Linux" else "cpu")


def _output(*command: str) -> str:
    """Nothing if the program is missing or hangs."""
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=10, creationflags=NO_WINDOW
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def find_gpu() -> Gpu | None:
    """The most capable NVIDIA card, which is the one that CUDA takes."""
    listing = _output("nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader")
    rows = re.findall(r"^(.+), (\d+\.\d+), (\d+)\.", listing, re.MULTILINE)
    return max((Gpu(name, float(c), int(d)) for name, c, d in rows), key=lambda gpu: gpu.capability, default=None)


def choose(gpu: Gpu | None, system: str = platform.system(), machine: str = platform.machine()) -> Build:
    if (system, machine) not in _SYSTEMS:
        raise IrradiaError(
            f"Torch and Mitsuba have no build for {system} on {machine}. "
            "Irradia runs on Linux, on Windows for x86-64, and on Macs with Apple silicon."
        )
    if not gpu:
        return Build("cpu", system)
    if gpu.capability < OLDEST_CARD:
        return Build(
            "cpu", system, f"The {gpu.name} is too old: Irradia needs a GTX 16 or RTX 20 card, or a later one."
        )
    oldest = _FAULTY_DRIVERS.stop if gpu.driver in _FAULTY_DRIVERS else _OLDEST_DRIVER
    needed = _CUDA_13_DRIVER if gpu.capability >= 10 else oldest
    if gpu.driver < needed:
        return Build("cpu", system, f"To use the {gpu.name}, update its driver from {gpu.driver} to {needed} or later.")
    return Build("cu130" if gpu.driver >= _CUDA_13_DRIVER else "cu126", system)


def gsplat_can_run(build: Build) -> bool:
    """It compiles its kernels at first use, with a C++ compiler and the toolkit of torch's own major version."""
    if build.variant == "cpu" or not shutil.which("cl" if build.system == "Windows" else "g++"):
        return False
    return f"release {build.variant[2:4]}." in _output("nvcc", "--version")
