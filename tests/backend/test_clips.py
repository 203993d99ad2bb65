"""A person's footage: sorting it, reading it, aligning it by sound, and its calibration."""

import json

import numpy as np
import person_samples as samples
import photo_samples
import pycolmap
import pytest

from irradia.errors import IrradiaError
from irradia.reconstruct import Job
from irradia.reconstruct.person import clips, given, sound, sources
from irradia.reconstruct.person.rig import Camera, pixels_of, triangulated
from irradia.reconstruct.pinhole import pixel_centres
from irradia.reconstruct.predicted import colmap_camera


def numbered(count, size=(48, 32)):
    """Each frame's brightness tells its number. The top left corner is white."""
    pictures = np.broadcast_to(
        2 * np.arange(count, dtype=np.uint8)[:, None, None, None], (count, *size[::-1], 3)
    ).copy()
    pictures[:, :8, :8] = 255
    return pictures


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mts", "libx264"), ("a.webm", "libvpx-vp9")])
def test_frames_are_read_by_number_in_any_order(tmp_path, name, codec):
    clip = clips.Video(name, samples.write_video(tmp_path / name, numbered(100), 12, codec=codec))
    wanted = [0, 0, 1, 70, 71, 99, 13, 12, 50]
    assert (len(clip.times), clip.rate) == (100, pytest.approx(12, abs=0.002))
    assert [each[16:].mean() / 2 for each in clip.pictures(wanted)] == pytest.approx(wanted, abs=0.9)


def test_a_video_on_its_side_and_a_folder_read_alike(tmp_path):
    paths = [
        samples.write_video(tmp_path / "a.mp4", numbered(5), 10, turns=1),
        samples.write_pictures(tmp_path / "b", numbered(5)),
    ]
    (paths[1] / "._9.png").write_bytes(b"left by a Mac")
    for clip in clips.opened(["a.mp4", "b"], paths, None):
        assert (clip.size, clip.times[-1]) == ((48, 32), pytest.approx(0.4))
        assert abs(np.array(list(clip.pictures(range(5))), int) - numbered(5)).mean() < 2


@pytest.mark.parametrize("late", [1.234, -2.5])
def test_sound_tells_how_late_a_clip_started_unless_it_is_another(tmp_path, late):
    def heard(name, seed, start):
        random, own = np.random.default_rng(seed), np.random.default_rng(len(name))
        room = random.normal(0, 0.2, 112_000) * np.repeat(random.random(140) ** 6, 800)
        part = room[round(start * 8000) :][:64_000] * own.uniform(0.3, 1) + own.normal(0, 0.01, 64_000)
        return sound.onsets(clips.Video(name, samples.write_video(tmp_path / name, numbered(8), 1, part)))

    first = heard("a.mp4", 0, 3)
    assert sound.delay(first, heard("bb.mov", 0, 3 + late)) == pytest.approx(late, abs=0.008)
    assert sound.delay(first, heard("ccc.mp4", 1, 3)) is None


def test_a_project_of_pose2sim_is_sorted_and_too_few_videos_are_refused(tmp_path):
    names = ["videos/cam10.mp4", "videos/cam2.MOV", "videos/cam1.mp4", "calibration/Calib_scene.toml", "Config.toml"]
    for name in (*names, "videos/._cam1.mp4", "calibration/extrinsics/cam1/0.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert sources.sort([tmp_path]) == sources.Sources([tmp_path / each for each in names[2::-1]], tmp_path / names[3])
    with pytest.raises(IrradiaError, match="only one video"):
        sources.sort([tmp_path / names[0]])
    with pytest.raises(IrradiaError, match="is a folder"):
        Job([tmp_path], tmp_path / "out.ply", mode="person")
    with pytest.raises(IrradiaError, match=r"cam1\.mp4 cannot be read"):
        clips.Video("cam1.mp4", tmp_path / names[2])


def named(names, size=samples.SIZE):
    made = [clips.Clip() for _ in names]
    for clip, name in zip(made, names, strict=True):
        clip.name, clip.size = name, size
    return made


def test_every_kind_of_calibration_gives_the_same_cameras(tmp_path):
    model, stems = pycolmap.Reconstruction(), ["cam01", "cam02", "cam03", "cam10"]
    for number, (stem, pinhole) in enumerate(zip(stems, samples.RIG, strict=True), 1):
        model.add_camera_with_trivial_rig(colmap_camera(number, pinhole))
        image = pycolmap.Image(f"{stem}/0001.png", np.zeros((0, 2)), number, number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pinhole.camera_from_world))
    model.write_text(tmp_path)
    halved = [each.resized((144, 192)) for each in samples.RIG]
    files = [tmp_path, photo_samples.write_transforms(tmp_path / "t.json", halved, [f"images\\{s}.jpg" for s in stems])]
    for encoding, names in (("utf-8-sig", ["cam_1", "cam_2", "cam_3", "cam_10"]), ("utf-16", "abcd")):
        files.append(tmp_path / f"{encoding}.toml")
        files[-1].write_text(samples.toml(samples.RIG, names), encoding, newline="\r\n")
    for file in files:
        cameras = given.read(file, named([f"{stem}.mp4" for stem in stems[::-1]]))[::-1]
        for found, true in zip(cameras, samples.RIG, strict=True):
            assert found.lens is None
            assert found.pinhole.matrix @ found.pinhole.camera_from_world == pytest.approx(
                true.matrix @ true.camera_from_world
            )
    padded = given.read(files[2], named([f"{stem}.mp4" for stem in stems], (286, 384)))
    assert padded[0].pinhole.matrix == pytest.approx(samples.RIG[0].matrix)
    for clip, message in (
        (named(["cam01.mp4", "side.mp4"]), "none for side"),
        (named(["cam01"], (384, 288)), "turning"),
    ):
        with pytest.raises(IrradiaError, match=message):
            given.read(files[2], clip)


def test_a_distorted_picture_is_straightened_as_its_points_are():
    pinhole, box = samples.RIG[0], np.array([[37, 50], [250, 301]])
    lens = pycolmap.Camera(
        model="OPENCV", width=288, height=384, params=[*pinhole.focal, *pinhole.centre, -0.3, 0.1, 0.01, 0]
    )
    camera, places = (
        Camera.of_json(json.loads(json.dumps(Camera(pinhole, lens).as_json()))),
        pixel_centres(pinhole.size),
    )
    found = camera.straightened(camera.straight(places).astype(np.float32), box)
    assert abs(found - places[50:301, 37:250]).max() < 0.2


def test_points_are_triangulated_whatever_a_view_without_weight_says():
    points = np.random.default_rng(0).uniform(-1, 1, (20, 3))
    pixels = np.array([pixels_of(each, points) for each in samples.RIG])
    pixels[3] += 50
    assert triangulated(samples.RIG, pixels, np.outer([1, 1, 0.3, 0], np.ones(20)))[0] == pytest.approx(
        points, abs=1e-4
    )
