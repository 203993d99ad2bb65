#!/usr/bin/env python3
"""Sets up an environment in .venv, with nothing but Python to start from, and runs a task in it.

demo    render the demo scene to demo.png
test    run the tests; further options go to pytest
lint    run ruff and mypy
zip     build the add-on's zip in dist/
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TORCH = "torch==2.13.0"
# What the bpy wheel links to on Linux, even without a screen.
SYSTEM_LIBRARIES = ["libgl", "libegl", "libxkbcommon"]
SYSTEM_LIBRARIES += [f"xorg-lib{name}" for name in ("x11", "xext", "xfixes", "xi", "xrender", "xt", "xxf86vm", "sm")]
CONDA_INSTALL = """
import asyncio, sys, rattler
async def install(target, *packages):
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target, show_progress=False)
asyncio.run(install(*sys.argv[1:]))
"""


def call(*command: object) -> None:
    if status := subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit(status)


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def from_conda_forge(name: str, packages: list[str]) -> Path:
    target, helper = ROOT / f".venv-{name}", ROOT / ".venv-rattler"
    if not (target / "done").exists():
        venv.create(helper, with_pip=True)
        call(python_in(helper), "-m", "pip", "install", "--quiet", "py-rattler")
        call(python_in(helper), "-c", CONDA_INSTALL, target, *packages)
        (target / "done").touch()
    return target


def environment(name: str, versions: list[str], *requirements: list[str]) -> Path:
    """The Python of a virtual environment with one of these versions, after each `pip install`."""
    folder, wanted = ROOT / name, repr(requirements) + (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    stamp, python = folder / "installed", python_in(folder)
    if not stamp.exists() or stamp.read_text(encoding="utf-8") != wanted:
        print(f"Setting up {name}. This takes a few minutes, once.", flush=True)
        base = Path(sys.executable)
        if "{}.{}".format(*sys.version_info) not in versions:
            prefix = from_conda_forge(f"python{versions[0]}", [f"python {versions[0]}.*"])
            base = prefix / ("python.exe" if os.name == "nt" else "bin/python")
        call(base, "-m", "venv", folder)
        for arguments in requirements:
            call(python, "-m", "pip", "install", "--quiet", *arguments)
        stamp.write_text(wanted, encoding="utf-8")
    if sys.platform == "linux" and subprocess.run([python, "-c", "import bpy"], capture_output=True).returncode:
        libraries = from_conda_forge("libraries", SYSTEM_LIBRARIES) / "lib"
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [os.getenv("LD_LIBRARY_PATH"), str(libraries)]))
    return python


def test(python: Path, bpy: str | None, blender: str | None, arguments: list[str]) -> None:
    """The tests under tests/blender and tests/window run on the chosen Blender, with `python` as the worker's."""
    profile = ROOT / ".venv-profile"  # the tests' Blenders must not touch the user's own
    profile.mkdir(exist_ok=True)
    os.environ.update(IRRADIA_PYTHON=str(python), BLENDER_USER_RESOURCES=str(profile))

    def in_window(program: Path | str) -> None:
        os.environ["IRRADIA_TEST_BLENDER"] = str(program)
        call(python, "-m", "pytest", "-p", "no:pytest-blender", "tests/window", *arguments)

    if bpy:
        version = "3.11" if bpy.startswith(("4.", "5.0")) else "3.13"
        other = environment(f".venv-bpy{bpy}", [version], [f"bpy=={bpy}.*", "pytest"], ["--no-deps", "--editable", "."])
        call(other, "-m", "pytest", "tests/blender", *arguments)
        in_window(other)
        return
    # Torch stays out of the process that holds bpy, as it does in the product.
    for part in ("tests/backend", "tests/blender", "tests/install"):
        call(python, "-m", "pytest", "-p", "no:pytest-blender", part, *arguments)
    if blender:
        # Pytest is pure Python, so Blender can borrow it from a folder without being changed.
        borrowed = ROOT / ".venv-pytest"
        if not borrowed.exists():
            call(python, "-m", "pip", "install", "--quiet", "--target", borrowed, "pytest")
        options = ["--factory-startup", "--python-expr", f"import sys; sys.path.append({str(borrowed)!r})"]
        call(python, "-m", "pytest", "--blender-executable", blender, "tests/blender", *arguments, "--", *options)
        in_window(blender)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["demo", "test", "lint", "zip"])
    parser.add_argument("--bpy", metavar="VERSION", help="test the add-on alone, on this bpy wheel, such as 4.5")
    parser.add_argument("--blender", metavar="EXE", default=shutil.which("blender"), help="test in this Blender too")
    options, rest = parser.parse_known_args()
    # A bpy wheel needs exactly one of these two.
    python = environment(".venv", ["3.11", "3.13"], [TORCH, "--editable", ".[blender,test]"])
    if options.task == "demo":
        call(python, "-m", "irradia", "render", "assets/demo.blend", "-o", "demo.png", *rest)
    elif options.task == "test":
        test(python, options.bpy, options.blender, rest)
    elif options.task == "lint":
        call(python, "-m", "ruff", "check")
        call(python, "-m", "ruff", "format", "--check")
        call(python, "-m", "mypy")
    else:
        call(python, "tools/build_extension.py", *rest)


if __name__ == "__main__":
    main()
