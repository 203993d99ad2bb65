"""Splat files: ours, other programs', and broken ones."""

import gzip
import json
import os
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from splat_samples import SHARED, assert_close, matched, needs_shared, random_splats

from irradia import formats
from irradia.errors import IrradiaError
from irradia.formats.ply_header import header_bytes
from irradia.formats.webp import Pillow
from irradia.splats.transform import transform

# What each may lose: see `differences`.
FILES = {
    "a.ply": ({}, (1e-7, 1e-6, 1e-7, 1e-7, 1e-6, 1e-4)),
    "text.ply": ({"as_text": True}, (1e-7, 1e-6, 1e-7, 1e-7, 1e-6, 1e-4)),
    "a.compressed.ply": ({}, (0.001, 0.002, 0.006, 0.016, 0.002, 0.3)),
    "a.splat": ({}, (1e-7, 1e-7, 0.007, 0, 0.002, 1)),
    "4.spz": ({}, (0.00013, 0.032, 0.014, 0.063, 0.002, 0.3)),
    "3.spz": ({"spz_version": 3}, (0.00013, 0.032, 0.014, 0.063, 0.002, 0.3)),
    "2.spz": ({"spz_version": 2}, (0.00013, 0.032, 0.014, 0.063, 0.002, 14)),
    "Tür 写真.SOG": ({}, (0.0001, 0.02, 0.02, 0.003, 0.002, 1.2)),
    "folder/meta.json": ({}, (0.0001, 0.02, 0.02, 0.003, 0.002, 1.2)),
}
CONVERTER = shutil.which("splat-transform")


def read(path):
    return formats.read(path)[0]


def written(path, splats):
    formats.write(path, splats, **FILES.get(path.name, [{}])[0])
    return path


def table(path, columns, kind="float", order="<", newline="\n"):
    header = header_bytes({"vertex": (len(columns["x"]), dict.fromkeys(columns, kind))}).decode()
    header = header.replace("little", "big") if order == ">" else header
    values = np.stack(list(columns.values()), axis=1).astype(order + {"float": "f4", "double": "f8"}[kind])
    path.write_bytes(header.replace("\n", newline).encode() + values.tobytes())
    return path


def columns_of(path):
    header, data = path.read_bytes().split(b"end_header\n")
    names = [line.split()[2] for line in header.decode().splitlines() if line.startswith("property")]
    return dict(zip(names, np.frombuffer(data, "<f4").reshape(-1, len(names)).T.copy(), strict=True))


@pytest.mark.parametrize(("count", "degree"), [(1, 0), (257, 1), (256, 2), (700, 3)])
@pytest.mark.parametrize("name", FILES)
def test_round_trip(tmp_path, name, count, degree):
    splats = random_splats(count, degree, seed=count)
    back = read(written(tmp_path / name, splats))
    assert back.degree == (0 if name.endswith(".splat") else degree)
    assert_close(splats, matched(splats, back), FILES[name][1])


@pytest.mark.parametrize("name", ["a.ply", "a.compressed.ply", "4.spz", "a.splat", "a.sog"])
def test_many_chunks_keep_each_splats_parts_together(tmp_path, name):
    splats = random_splats(150_001, 1)
    splats.sh[:], splats.opacities[:] = 0.4 * splats.positions, splats.positions[:, 0] / 2 + 0.5
    back = read(written(tmp_path / name, splats))
    assert len(back) == len(splats)
    assert abs(back.sh - 0.4 * back.positions).max() < 0.05
    assert abs(back.opacities - back.positions[:, 0] / 2 - 0.5).max() < 0.005


@pytest.mark.skipif(not CONVERTER, reason="needs splat-transform")
@pytest.mark.parametrize("name", [name for name in FILES if name != "text.ply"])
def test_splat_transform_reads_the_same_values(tmp_path, name):
    ours = written(tmp_path / name, random_splats(3000))
    subprocess.run([CONVERTER, "-q", ours, tmp_path / "theirs.ply"], check=True)
    theirs = read(tmp_path / "theirs.ply")
    if name.endswith(".spz"):  # from version 3 on it leaves SPZ's axes as they are
        transform(theirs, np.diag([1, -1, -1, 1.0]))
    assert_close(read(ours), theirs, (1e-5, 1e-5, 1e-5, 1e-5, 1e-5, 1 if name.endswith(".splat") else 0.1))


@pytest.mark.skipif(not CONVERTER, reason="needs splat-transform")
def test_sog_version_3_opens(tmp_path):
    subprocess.run(
        [CONVERTER, "-q", "-g", "cpu", written(tmp_path / "a.ply", random_splats(300)), tmp_path / "3.sog"], check=True
    )
    subprocess.run([CONVERTER, "-q", tmp_path / "3.sog", tmp_path / "theirs.ply"], check=True)
    assert_close(read(tmp_path / "3.sog"), read(tmp_path / "theirs.ply"))


@needs_shared
@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("playbot/lod6", (1e-5, 1e-5, 1e-5, 1e-5, 1e-5, 0.01)),
        ("playbot_converted/playbot6.compressed.ply", (0.00075, 0.0055, 0.0195, 0.0165, 0.0005, 0.245)),
        ("playbot_converted/playbot6.sog", (0.00015, 0.0155, 0.0255, 0.665, 0.0045, 1.955)),
        ("playbot_converted/playbot6.v2.spz", (0.00025, 0.0325, 4.235, 0.655, 0.0005, 11.25)),
        ("playbot_converted/playbot6.v3.spz", (0.00025, 0.0325, 4.235, 0.655, 0.0005, 0.175)),
        ("playbot_converted/playbot6.v4.spz", (0.00025, 0.0325, 4.235, 0.655, 0.0005, 0.175)),
    ],
)
def test_one_scene_in_other_programs_files(name, limits):
    plain, other = read(SHARED / "playbot_converted/playbot6.ply"), read(SHARED / name)
    assert_close(plain, other if name.endswith(("spz", "lod6")) else matched(plain, other), limits)


@needs_shared
def test_the_other_shared_files():
    train = [read(SHARED / f"train3/test-splat.3-points-from-train.{kind}") for kind in ("ply", "splat", "spz")]
    assert_close(train[0], train[1], (1e-6, 1e-5, 0.015, 0, 0.004, 1.5))
    assert_close(train[0], train[2], (0.0002, 0.032, 0.014, 0.07, 0.002, 0.3))
    assert_close(*(read(SHARED / f"minimal/minimal-v{version}.spz") for version in (3, 4)))
    names = ("minimal/minimal-v2.spz", "minimal/minimal.splat", "playbot/lod3/meta.json")
    assert [len(read(SHARED / name)) for name in names] == [4, 4, 31_000]


@pytest.mark.parametrize("options", [{}, {"kind": "double"}, {"order": ">"}, {"newline": "\r\n"}])
def test_a_shuffled_header_gives_the_same_splats(tmp_path, options):
    splats = random_splats(20)
    columns = columns_of(written(tmp_path / "a.ply", splats))
    assert list(columns)[:10] == ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", "f_rest_0"]
    assert_close(splats, read(table(tmp_path / "b.ply", dict(sorted(columns.items())), **options)))


def test_text_as_an_editor_saves_it(tmp_path):
    splats = random_splats(5, 0)
    path = written(tmp_path / "text.ply", splats)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n").rstrip() + b"\r\n\r\n")
    assert_close(splats, read(path))


def test_a_coloured_point_cloud_stays_one(tmp_path):
    text = "element vertex 2\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    text += "".join(f"property uchar {name}\n" for name in ("red", "green", "blue"))
    text += "element face 0\nproperty list uchar int vertex_indices\nend_header\n0 0 0 255 0 51\n1 2 3 0 0 0"
    (tmp_path / "a.ply").write_text(f"ply\nformat ascii 1.0\n{text}")
    for points in (first := read(tmp_path / "a.ply"), read(written(tmp_path / "b.ply", first))):
        assert points.is_points
        assert (points.colors[0], points.positions[1]) == (
            pytest.approx([1, 0, 0.2], abs=1e-6),
            pytest.approx([1, 2, 3]),
        )


def test_nan_splats_are_dropped_and_counted(tmp_path):
    splats = random_splats(40_000, 1)
    columns = columns_of(written(tmp_path / "a.ply", splats))
    columns["x"][0] = columns["f_rest_8"][-1] = np.nan
    columns["opacity"][5], splats.opacities[5] = np.inf, 1
    back, dropped = formats.read(table(tmp_path / "b.ply", columns))
    assert dropped == 2
    assert_close(splats[1:-1], back)
    result = subprocess.run(
        [sys.executable, "-m", "irradia", "convert", "b.ply", "c.spz"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.stdout, result.stderr[:20]) == ("c.spz: 39,998 splats\n", "warning: 2 of the sp")


@pytest.mark.parametrize("name", [name for name in FILES if "meta" not in name])
def test_truncated_and_damaged_files_get_a_message(tmp_path, name):
    path, rng = written(tmp_path / name, random_splats(300)), np.random.default_rng(0)
    data = path.read_bytes()
    for length in (7, 21, len(data) // 2 + 1, len(data) - 41):
        path.write_bytes(data[:length])
        with pytest.raises(IrradiaError, match="truncated"):
            read(path)
    for _ in range(150):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(-min(600, len(data)), min(1500, len(data)), 2)] = rng.integers(0, 256, 2)
        path.write_bytes(damaged)
        try:
            assert np.isfinite(read(path).positions).all()
        except IrradiaError as error:
            assert path.name in str(error)


def spz_header(count):
    return struct.pack("<4sIIBBBB", b"NGSP", 3, count, 3, 12, 0, 0)


def sog_with(path, **changes):
    written(path.parent / "folder/meta.json", random_splats(10))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as bundle:
        for file in (path.parent / "folder").iterdir():
            data = changes.get(file.stem, file.read_bytes())
            bundle.writestr(
                file.name, json.dumps(json.loads(file.read_bytes()) | data) if isinstance(data, dict) else data
            )


POINTS = (
    "ply\nformat binary_little_endian 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
)
FAULTS = {
    "not a PLY file": (
        "a.ply",
        lambda p: p.write_bytes(written(p.with_suffix(".splat"), random_splats(9)).read_bytes()),
    ),
    "seems to be PLY": ("a.splat", lambda p: p.write_text("ply\n".ljust(64))),
    "header promises 12,000,000": ("a.ply", lambda p: p.write_text(POINTS.format(10**12) + "end_header\n")),
    "is a mesh": (
        "a.ply",
        lambda p: p.write_text(POINTS.format(0) + "element face 1\nproperty list uchar int i\nend_header\n"),
    ),
    "12 f_rest": (
        "a.ply",
        lambda p: table(p, {name: [0] for name in ["x", "y", "z", *(f"f_rest_{i}" for i in range(12))]}),
    ),
    "past the limit of 100,000,000": ("a.spz", lambda p: p.write_bytes(gzip.compress(spz_header(2**32 - 1)))),
    "less than the 9,000,000": ("a.spz", lambda p: p.write_bytes(gzip.compress(spz_header(9 * 10**6)))),
    "16 MB past": ("a.spz", lambda p: p.write_bytes(gzip.compress(spz_header(1) + bytes(2**25), 1))),
    "quats.webp unpacks past": ("a.sog", lambda p: sog_with(p, quats=bytes(2**25))),
    "picture unpacks past": ("a.sog", lambda p: sog_with(p, quats=Pillow.encode(np.zeros((2000, 2000, 4), np.uint8)))),
    "less than the 90,000,000": ("a.sog", lambda p: sog_with(p, meta={"count": 9 * 10**7})),
    "is missing": ("a.sog", lambda p: sog_with(p, meta={"quats": {"files": ["../folder/quats.webp"]}})),
    "does not describe a SOG": ("a.json", lambda p: p.write_text("[]")),
    "is empty": ("a.spz", lambda p: p.touch()),
    "does not end in": ("a.obj", lambda p: p.touch()),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_refusal_names_its_cause(tmp_path, cause):
    name, make = FAULTS[cause]
    make(tmp_path / name)
    with pytest.raises(IrradiaError, match=cause):
        read(tmp_path / name)


def test_a_failed_write_keeps_the_old_file_and_a_far_splat_keeps_its_place(tmp_path):
    splats = random_splats(3)
    splats.positions[0] = 50_000
    old = written(tmp_path / "4.spz", splats).read_bytes()
    assert read(tmp_path / "4.spz").positions == pytest.approx(splats.positions, abs=0.01)
    splats.positions[0] = 1e9
    with pytest.raises(IrradiaError, match="Crop"):
        written(tmp_path / "4.spz", splats)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


@pytest.mark.slow
def test_nine_million_splats_arrive_within_their_files_size_and_a_half(tmp_path):
    last = random_splats(1)
    header, record = written(tmp_path / "a.ply", last).read_bytes().split(b"end_header\n")
    with (tmp_path / "a.ply").open("wb") as file:  # sparse: the others are zeros
        file.write(header.replace(b"vertex 1\n", b"vertex 9000000\n") + b"end_header\n")
        file.seek(248 * 8_999_999, os.SEEK_CUR)
        file.write(record)
    tracemalloc.start()
    splats, dropped = formats.read(tmp_path / "a.ply")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(splats), dropped) == (9_000_000, 0)
    assert_close(last, splats[-1:])
    assert peak < 1.5 * 248 * 9e6


@pytest.mark.parametrize("ending", [".ply", ".spz", ".sog"])
def test_fitting_a_size(tmp_path, ending):
    splats = random_splats(20_000)
    size = written(tmp_path / f"a{ending}", splats[formats.fitting(splats, ending, 200_000)]).stat().st_size
    assert 180_000 < size <= 200_000
