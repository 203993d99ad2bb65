"""Cameras in text, as Windows and editors save it, and damaged files of every kind."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import person_samples
import pytest

from irradia.errors import IrradiaError
from irradia.reconstruct import calibration
from irradia.reconstruct.person import given
from irradia.reconstruct.photos import Photo

SAVERS = {
    "Notepad's UTF-8": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell's >": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "ANSI": lambda text: text.encode("cp1252"),
    "trimmed, with tabs": lambda text: text.rstrip().replace(" ", "\t").encode(),
    "returns alone": lambda text: text.replace("\n", "\r").encode(),
}


def colmap(folder, name, save):
    images = f"# Küche\n1 1 0 0 0 0 0 3 1 a.png\n\n2 0 1 0 0 1 0 3 1 {name}\n\n"
    for part, text in (("cameras", "# Küche\n1 PINHOLE 64 48 50 50 32 24\n"), ("images", images), ("points3D", "#\n")):
        (folder / f"{part}.txt").write_bytes(save(text))
    lens, pose = calibration.read(folder, [Photo(name, str(folder / name), (64, 48))])[0][name]
    assert lens.params.tolist() == [50, 50, 32, 24]
    return pose.matrix()


def transforms(folder, name, save):
    frames = [{"file_path": name, "transform_matrix": np.eye(4).tolist()}]
    text = json.dumps({"place": "Küche", "fl_x": 50, "frames": frames}, indent=1, ensure_ascii=False)
    (folder / "transforms.json").write_bytes(save(text))
    photo = Photo(name, str(folder / name), (64, 48))
    return calibration.read(folder / "transforms.json", [photo])[0][name][1].matrix()


def toml(folder, name, save):
    text = person_samples.toml(person_samples.RIG[:1], ["NAME"]).replace('"NAME"', f'"{name}"')
    (folder / "Calib.toml").write_bytes(save(f"# Küche\n{text}"))
    clip = SimpleNamespace(name=name, size=person_samples.SIZE)
    return given.read(folder / "Calib.toml", [clip])[0].pinhole.camera_from_world


@pytest.mark.parametrize("read", [colmap, transforms, toml])
@pytest.mark.parametrize("saver", SAVERS)
def test_however_it_was_saved(tmp_path, read, saver):
    name = "b.png" if saver == "ANSI" else "Tür.png"
    assert (read(tmp_path, name, SAVERS[saver]) == read(tmp_path, name, str.encode)).all()


@pytest.mark.parametrize("read", [colmap, transforms, toml])
def test_a_name_in_an_unknown_encoding_is_explained(tmp_path, read):
    with pytest.raises(IrradiaError, match="not in UTF-8"):
        read(tmp_path, "Tür.png", SAVERS["ANSI"])


@pytest.mark.skipif(sys.platform != "linux", reason="caps its memory as Linux does")
def test_damaged_files_get_a_result_or_a_message():
    done = subprocess.run([sys.executable, Path(__file__).parents[2] / "tools/fuzz.py", "100"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
