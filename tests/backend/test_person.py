"""From footage of the mannequin to frames, with the real models that find a person."""

import json
from pathlib import Path

import numpy as np
import person_samples as samples
import pycolmap
import pytest
import torch
from scipy.ndimage import gaussian_filter

from irradia import formats
from irradia.errors import Cancelled, IrradiaError
from irradia.raster.projection import Gaussians
from irradia.reconstruct import Job
from irradia.reconstruct.mannequin import Mannequin, rig
from irradia.reconstruct.person import clips, survey
from irradia.reconstruct.person.keypoints import Finder
from irradia.reconstruct.person.rig import pixels_of
from irradia.reconstruct.person.sequence import Sequencer
from irradia.reconstruct.pinhole import Pinhole
from irradia.reconstruct.proof import rotation_errors
from irradia.reconstruct.scores import shot
from irradia.reconstruct.still_life import camera

pytestmark = pytest.mark.usefixtures("person_models")


def seen(file, pinhole):
    with torch.no_grad():
        color, alpha = shot(Gaussians.of(formats.read(file)[0]), pinhole, 3)
    return color.permute(1, 2, 0).cpu().numpy(), alpha.cpu().numpy() > 0.5


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.slow
def test_unlike_clips_that_started_apart_give_their_cameras_and_the_figure(tmp_path):
    lenses = [*samples.RIG[:3], rig((352, 448))[3]]
    plans = [("a.mp4", 10, 0.0, 0), ("b.mov", 15, -0.4, 1), ("c", 10, 0.3, 0), ("d.mp4", 10, 0.0, 0)]
    for (name, rate, start, turns), lens in zip(plans, lenses, strict=True):
        pictures = [samples.picture(lens, start + index / rate) for index in range(round(2.2 * rate))]
        if name == "c":
            samples.write_pictures(tmp_path / "take" / name, pictures)
        else:
            samples.write_video(tmp_path / "take" / name, pictures, rate, turns=turns)
    options = {"frames": (1, 5), "budget": 20_000, "colmap": tmp_path / "model", "work": tmp_path / "work"}
    result = Sequencer(Job([tmp_path / "take"], tmp_path / "out", "draft", mode="person", **options)).run()
    assert list(result.report["offsets"].values()) == pytest.approx([plan[2] for plan in plans], abs=0.03)
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == [
        "frame_0004.ply",
        "frame_0005.ply",
        "sequence.json",
    ]

    found, model = list(map(Pinhole.of_json, result.cameras)), pycolmap.Reconstruction(tmp_path / "model")
    assert rotation_errors(found, lenses).max() < 6
    assert model.find_image_with_name("b.mov").projection_center() == pytest.approx(found[1].position)
    heights = [each.moved(np.array(result.world_from_model)).position[2] for each in found]
    assert heights == pytest.approx([each.position[2] for each in lenses], rel=0.15)
    for own, true in zip(found, lenses, strict=True):
        assert overlap(seen(tmp_path / "out/frame_0005.ply", own)[1], Mannequin(0.4).trace(true)[2]) > 0.85


def test_a_calibrated_take_resumes_holds_still_and_keeps_to_its_folder(tmp_path):
    take, out = samples.write_calibrated(tmp_path / "take", [0, 0.7, 0.7, 0.7], noise=3), tmp_path / "out"
    job = Job([take], out, mode="person", budget=20_000, format="spz", work=tmp_path / "work", offsets={"cam1": 0})

    def stop_at_the_second(kind, value):
        if kind == "preview" and value[0].endswith("2.spz"):
            raise Cancelled

    with pytest.raises(Cancelled):
        Sequencer(job, stop_at_the_second).run()
    written, result = (out / "frame_0001.spz").stat().st_mtime_ns, Sequencer(job).run()
    report = result.report
    assert rotation_errors(list(map(Pinhole.of_json, result.cameras)), samples.RIG).max() < 1e-3  # left as given
    assert (out / "frame_0001.spz").stat().st_mtime_ns == written
    assert (report["frames"], report["cameras"], report["seconds"]["cameras"]) == ([1, 4], "given", 0)
    assert len({(out / f"frame_000{number}.spz").read_bytes() for number in (2, 3, 4)}) == 1
    assert json.loads((out / "sequence.json").read_bytes())["fps"] == pytest.approx(24)
    for between in rig(samples.SIZE, 8)[1::2]:  # in the calibration's own world
        (color, mask), (truth, _, right) = seen(out / "frame_0004.spz", between), Mannequin(0.7).trace(between)
        assert overlap(mask, right) > 0.85
        assert abs(color - truth / 255)[mask & right].mean() < 0.06

    with pytest.raises(IrradiaError, match="another take"):
        Sequencer(Job([samples.write_calibrated(tmp_path / "other", [2])], out, mode="person"))
    (take / "Calib.toml").write_text(
        samples.toml(samples.RIG[::-1], ["cam0", "cam2", "cam1", "cam3"]), encoding="utf-8"
    )
    with pytest.raises(IrradiaError, match="do not fit the person"):
        Sequencer(job).run()


@pytest.mark.slow
def test_a_calibration_that_is_a_little_off_is_corrected_in_its_own_world(tmp_path):
    take, knock = samples.write_calibrated(tmp_path / "take", [0, 0.4, 0.8, 1.2]), np.eye(4)
    knock[2, 3] = 0.035
    given = [samples.RIG[0].moved(knock), samples.RIG[1], samples.RIG[2], samples.RIG[3].moved(np.linalg.inv(knock))]
    (take / "Calib.toml").write_text(samples.toml(given, [f"cam{i}" for i in range(4)]), encoding="utf-8")
    offsets = {f"cam{i}": 0 for i in range(4)}
    job = Job([take], tmp_path / "out", "draft", mode="person", frames=(1, 1), offsets=offsets, work=tmp_path / "work")
    found = map(Pinhole.of_json, Sequencer(job).run().cameras)
    chest = np.array([0, 0, 1.2])
    misses = [pixels_of(own, chest) - pixels_of(true, chest) for own, true in zip(found, samples.RIG, strict=True)]
    assert abs(np.array(misses)).max() < 0.35 * abs(pixels_of(given[0], chest) - pixels_of(samples.RIG[0], chest)).max()


def surveyed(models, folder, pictures):
    clip = clips.Pictures("cam", samples.write_pictures(folder / "cam", pictures), 10)
    return clip, survey.survey(Finder(models[0]), clip, clip.times[[0, -1]], clip.times[[0, -1]], lambda done: None)


def test_an_empty_room_is_named(person_models, tmp_path):
    with pytest.raises(IrradiaError, match="Nobody is in view in cam"):
        surveyed(person_models, tmp_path, [samples.picture(samples.RIG[0], None)])


def test_a_moving_camera_is_named(person_models, tmp_path):
    lift = np.eye(4)
    lift[2, 3] = 0.65
    pictures = [samples.picture(camera(20 + index, samples.SIZE, 0.3, 3).moved(lift), 0) for index in range(5)]
    clip, (track,) = surveyed(person_models, tmp_path, pictures)
    with pytest.raises(IrradiaError, match="camera of cam moves"):
        survey.check_stillness(clip, track, clip.times[[0, -1]])


def test_noise_on_a_blank_wall_is_no_motion():
    first, second = np.random.default_rng(0).normal(128, 8, (2, 384, 288, 3)).astype(np.uint8)
    assert survey._Background(first, []).is_still(second)


@pytest.mark.parametrize(("exposure", "shift"), [(1, 0), (0.8, 0), (1, 5)])
def test_somebody_dark_before_a_soft_pattern_is_no_motion(exposure, shift):
    wall = gaussian_filter(np.random.default_rng(0).normal(size=(640, 480, 1)), (9, 9, 0)).repeat(3, 2)
    wall = 150 + 14 * wall / wall.std()
    later = np.roll(wall, shift, axis=1) * exposure
    later[150:500, 170:310] = 10
    background = survey._Background(wall.astype(np.uint8), [])
    assert background.is_still(later.astype(np.uint8)) == (not shift)


@pytest.mark.slow
def test_a_person_on_their_side_is_found(person_models, tmp_path):
    _, (track,) = surveyed(person_models, tmp_path, [np.rot90(samples.picture(samples.RIG[0], 1)).copy()])
    up = track.windows[0, 1]
    assert up / np.linalg.norm(up) == pytest.approx([-1, 0], abs=0.25)


@pytest.mark.skipif(not (Path(__file__).parents[3] / "shared").is_dir(), reason="needs the shared captures")
def test_the_bystander_is_not_followed(person_models):
    clip = clips.Video("cam01.mp4", Path(__file__).parents[3] / "shared/captures/person4/cam01.mp4")
    (track,) = survey.survey(Finder(person_models[0]), clip, np.zeros(2), np.zeros(2), lambda done: None)
    assert 0.3 < track.windows[0, 0, 0] / clip.size[0] < 0.6
