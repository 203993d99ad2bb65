"""Builds the add-on's zip: the manifest, addon/, and the backend as a pure-Python wheel."""

from __future__ import annotations

import argparse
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


def _copy(names: list[str], target: Path) -> None:
    target.mkdir()
    for name in names:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
        else:
            shutil.copy(ROOT / name, target)


def build(folder: Path) -> Path:
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text(encoding="utf-8"))
    output = folder / f"{manifest['id']}-{manifest['version']}.zip"
    with tempfile.TemporaryDirectory() as scratch, replacing(output) as partial:
        # From a copy, because setuptools would pack whatever an earlier build left in the checkout.
        source, extension = Path(scratch, "source"), Path(scratch, "extension")
        _copy(PACKAGE, source)
        _copy(EXTENSION, extension)
        options = ["--quiet", "--wheel", "--no-isolation", "--outdir", str(extension / "wheels")]
        subprocess.run([sys.executable, "-m", "build", *options, str(source)], check=True)
        shutil.make_archive(str(partial.with_suffix("")), "zip", extension)
    return output


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "dist")
    print(build(parser.parse_args().folder))
