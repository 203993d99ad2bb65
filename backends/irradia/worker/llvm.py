"""Finds or fetches the LLVM that Dr.Jit's CPU backend compiles with."""

from __future__ import annotations

import asyncio
import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from ..errors import IrradiaError

VARIABLE = "DRJIT_LIBLLVM_PATH"
PACKAGE = "libllvm20"
DOWNLOAD_MB = 70
# Dr.Jit aborts on the 14 and 15 that Debian 12 installs by default, so only these are trusted.
SYSTEM = ["usr/lib/*/libLLVM.so.20.*", "usr/lib/*/libLLVM.so.19.*", "usr/lib64/libLLVM.so.20.*"]
FETCHED = ["lib/libLLVM.so.20*", "lib/libLLVM.20*.dylib", "lib/libLLVM-20.dylib", "Library/bin/LLVM-C.dll"]


def _first(root: Path, patterns: list[str]) -> Path | None:
    return next((path for pattern in patterns for path in sorted(root.glob(pattern))), None)


def _prefix() -> Path:
    return user_cache_path("irradia") / PACKAGE


def find() -> Path | None:
    if chosen := os.environ.get(VARIABLE):
        return Path(chosen)
    return _first(_prefix(), FETCHED) or _first(Path("/"), SYSTEM)


def fetch() -> Path:
    """Installs conda-forge's build in the user's cache folder."""
    import rattler

    # Windows has the C interface, which Dr.Jit loads, in a package of its own.
    package = "libllvm-c20" if os.name == "nt" else PACKAGE

    async def install(target: Path) -> None:
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, target, show_progress=False)

    _prefix().parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=_prefix().parent) as scratch:
            asyncio.run(install(Path(scratch, PACKAGE)))
            if not _prefix().exists():  # another process may have been quicker
                Path(scratch, PACKAGE).rename(_prefix())
    except Exception as error:  # rattler's errors share no base class
        raise IrradiaError(
            f"LLVM could not be downloaded ({error}). Install LLVM 19 or 20, or point {VARIABLE} at its library."
        ) from error
    library = _first(_prefix(), FETCHED)
    if not library:
        raise IrradiaError(f"{_prefix()} holds no LLVM library. Delete that folder and render again.")
    return library
