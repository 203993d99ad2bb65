"""Finds or fetches the LLVM that Dr.Jit's CPU backend compiles with."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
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
    return _first(Path(sys.prefix, PACKAGE), FETCHED) or _first(_prefix(), FETCHED) or _first(Path("/"), SYSTEM)


def fetch(prefix: Path | None = None) -> Path:
    """Installs conda-forge's build, by default in the user's cache folder."""
    import rattler

    prefix = prefix or _prefix()

    # Windows has the C interface, which Dr.Jit loads, in a package of its own.
    package = "libllvm-c20" if os.name == "nt" else PACKAGE

    async def install(target: Path) -> None:
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, target, show_progress=False)

    prefix.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
            asyncio.run(install(Path(scratch, PACKAGE)))
            if not prefix.exists():  # another process may have been quicker
                Path(scratch, PACKAGE).rename(prefix)
    except Exception as error:  # rattler's errors share no base class
        raise IrradiaError(
            f"LLVM could not be downloaded ({error}). Install LLVM 19 or 20, or point {VARIABLE} at its library."
        ) from error
    library = _first(prefix, FETCHED)
    if not library:
        raise IrradiaError(f"{prefix} holds no LLVM library. Delete that folder and render again.")
    return library


def ensure(is_online: bool, announce: Callable[[str], None]) -> None:
    if find():
        return
    if not is_online:
        raise IrradiaError(
            "Irradia needs to download LLVM once. Turn on Allow Online Access under Preferences > System, "
            "or install LLVM 19 or 20."
        )
    announce(f"Downloading LLVM ({DOWNLOAD_MB} MB, once)")
    fetch()


def main() -> None:
    """For set-up: puts LLVM in this environment if need be. Offline, it comes from the folder after `--llvm`."""
    prefix, folders = Path(sys.prefix, PACKAGE), sys.argv[sys.argv.index("--llvm") + 1 :]
    try:
        if folders and _first(Path(folders[0], PACKAGE), FETCHED):
            shutil.rmtree(prefix, ignore_errors=True)
            shutil.copytree(Path(folders[0], PACKAGE), prefix, symlinks=True)
        elif folders and not find():
            raise IrradiaError(f"{folders[0]} lacks the folder {PACKAGE}, and this computer has no LLVM 19 or 20.")
        elif not find():
            fetch(prefix)
    except IrradiaError as error:
        sys.exit(f"ERROR: {error}")
