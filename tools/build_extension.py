"""Builds the add-on's zip: the manifest, addon/, the backend as a pure-Python wheel, and pip for set-up."""

from __future__ import annotations

import argparse
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from irradia.files import replacing

ROOT = Path(__file__).resolve().parents[1]
EXTENSION = ["__init__.py", "blender_manifest.toml", "LICENSE", "addon"]
PACKAGE = ["pyproject.toml", "README.md", "LICENSE", "addon", "assets", "backends"]
PIP = "pip==26.0.1"


def _copy(names: list[str], target: Path) -> None:
    target.mkdir()
    for name in names:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
        else:
            shutil.copy(ROOT / name, target)


def _mark_version(source: Path) -> None:
    """Blender unpacks a wheel again only if its version differs, so that carries a hash of the contents."""
    state, module = hashlib.sha256(), source / "backends/irradia/__init__.py"
    for path in sorted(source.rglob("*")):
        state.update(path.read_bytes() if path.is_file() else b"")
    text = re.sub(r'(__version__ = ".*)"', rf'\1+h{state.hexdigest()[:7]}"', module.read_text(encoding="utf-8"))
    module.write_text(text, encoding="utf-8")


def build(folder: Path) -> Path:
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text(encoding="utf-8"))
    output = folder / f"{manifest['id']}-{manifest['version']}.zip"
    with tempfile.TemporaryDirectory() as scratch, replacing(output) as partial:
        # From a copy, because setuptools would pack whatever an earlier build left in the checkout.
        source, extension = Path(scratch, "source"), Path(scratch, "extension")
        _copy(PACKAGE, source)
        _copy(EXTENSION, extension)
        _mark_version(source)
        options = ["--quiet", "--wheel", "--no-isolation", "--outdir", str(extension / "wheels")]
        subprocess.run([sys.executable, "-m", "build", *options, str(source)], check=True)
        (wheel,), listing = (extension / "wheels").iterdir(), extension / "blender_manifest.toml"
        text = listing.read_text(encoding="utf-8").replace("wheels = []", f'wheels = ["./wheels/{wheel.name}"]')
        listing.write_text(text, encoding="utf-8")
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", scratch]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, PIP], check=True)
        next(Path(scratch).glob("pip-*.whl")).rename(extension / "pip.whl")
        shutil.make_archive(str(partial.with_suffix("")), "zip", extension)
    return output


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "dist")
    print(build(parser.parse_args().folder))
