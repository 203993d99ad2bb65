"""Argus: agreement with the published code, its losses, and the route from a trained checkpoint to a room."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import photo_samples as samples
import pytest
import seeded
import torch

from irradia.errors import IrradiaError
from irradia.models import enabling, hub
from irradia.reconstruct import Job, proof
from irradia.reconstruct.pinhole import pixel_centres
from irradia.reconstruct.pipeline import Pipeline
from irradia.reconstruct.rooms import Room
from irradia.reconstruct.sphere import WHOLE, Sphere
from irradia.reconstruct.training.argus import Truth, losses
from irradia.reconstruct.vggt import architecture, checkpoints
from irradia.reconstruct.vggt.argus import Argus, Factors
from irradia.reconstruct.vggt.framing import Band

TINY = Path(__file__).parents[1] / "tiny_argus.safetensors"


def empty(shape):
    with torch.device("meta"):
        return Argus(shape)


def test_names_shapes_and_outputs_are_the_published_ones(tmp_path):
    assert seeded.fingerprint(seeded.shapes_of(empty(architecture.ARGUS))) == seeded.PUBLISHED["Argus"]
    (network := empty(seeded.SMALL_ARGUS)).load_state_dict(seeded.weights(seeded.shapes_of(network)), assign=True)
    photos = [replace(photo, band=WHOLE) for photo in seeded.photos(tmp_path, (900, 450), 3)]
    pictures = torch.stack(list(map(Band(560).picture, photos))) / 255
    found = network.requires_grad_(False)(pictures[None])
    assert seeded.agrees(vars(found) | {"poses": found.poses[-1], "pictures": pictures}, "Argus panoramas")
    reading = network.read(pictures.flip(0))
    assert torch.allclose(network.poses(reading).flip(0), found.poses[-1, 0], atol=1e-4)
    assert torch.allclose(network.depths(reading).flip(0), found.depths[0], atol=1e-4)


def test_a_checkpoint_under_the_key_model_loads_with_or_without_its_point_heads(tmp_path, monkeypatch):
    tiny = checkpoints.load([TINY])
    monkeypatch.setattr(checkpoints, "ARGUS", tiny.shape)
    for state in (tiny.state_dict(), {k: v for k, v in tiny.state_dict().items() if "point_head" not in k}):
        torch.save({"model": state, "epoch": 3}, tmp_path / "argus.pt")
        assert checkpoints.load([tmp_path / "argus.pt"]).state_dict().keys() == state.keys()


def test_the_losses_vanish_at_the_truth_and_notice_a_pose_that_the_maps_contradict():
    room, places = Room(1), pixel_centres((32, 16))
    spheres = room.cameras(3, 32)
    depths, own = np.array([room.trace(each)[1][..., None] for each in spheres]), Sphere.unposed((32, 16)).rays(places)
    relative = [each.moved(np.linalg.inv(spheres[1].world_from_camera)) for each in spheres]
    rotated = np.array([each.rays(places) for each in relative]) * depths
    world = rotated + np.array([each.position for each in relative])[:, None, None]
    maps = [
        torch.tensor(np.concatenate([each, depths * 0 + 1], 3)).movedim(3, 1)[None]
        for each in (depths, own * depths, rotated, world)
    ]
    overlaps = np.array([[[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 1]]])
    truth = Truth(
        torch.tensor(own).movedim(2, 0),
        maps[0][:, :, :1],
        np.array([[each.world_from_camera for each in spheres]]),
        overlaps,
    )
    poses = torch.nn.functional.pad(truth.poses(np.array([1])), (0, 2), value=1)[None]
    found = Factors(torch.tensor([[-20.0, 20, -20]]).double(), poses, *maps)
    assert max(losses(found, truth).values()) < 1e-3
    wrong = losses(replace(found, poses=poses + torch.eye(9)[0]), truth)
    assert (wrong["factors"] < 1e-3, wrong["pose"] > 0.05, wrong["consistency"] > 0.3) == (True, True, True)


def test_on_unseen_rooms_it_halves_the_depth_error_of_the_mean():
    network, found, true = checkpoints.load([TINY]).requires_grad_(False), [], []
    band = Band(network.shape.side)
    for room in map(Room, range(20)):
        spheres = room.cameras(3, network.shape.side, 40)
        pictures = torch.tensor(np.array([np.asarray(room.photo(each))[band.rows] for each in spheres]))
        found += list(network.depths(network.read(pictures.movedim(3, 1) / 255))[:, 0].numpy())
        true += [room.trace(each)[1][band.rows] for each in spheres]
    error, of_mean = (abs(each / np.array(true) - 1).mean() for each in (np.array(found), np.mean(true, axis=0)))
    assert error < of_mean / 2  # the mean at each pixel, which does better than one for all


@pytest.mark.slow
def test_an_enabled_argus_gives_metres_in_several_chunks_and_leaves_photos_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("IRRADIA_MODELS", str(tmp_path / "models"))
    assert enabling.serve(vars(hub.look_up(str(TINY))), lambda kind, value: None)["role"] == "panoramas"
    true = (room := Room(3)).cameras(10, 384, 40)
    samples.write(tmp_path / "photos", None, list(map(room.photo, true)))
    job = Job([tmp_path / "photos"], tmp_path / "a.ply", "draft", 5000, 96, work=tmp_path / "work", geometry="network")
    for adjust, most_degrees in ((False, 12), (True, 0.5)):
        result = Pipeline(replace(job, adjust=adjust)).run()
        found = list(map(Sphere.of_json, result.cameras))
        assert (result.report["scale"], result.report["placed"], result.report["splats"]) == ("the network", 10, 5000)
        assert proof.rotation_errors(found, true).mean() < most_degrees
        assert result.report["camera_height"] == pytest.approx(1.6, rel=0.15)
    with pytest.raises(IrradiaError, match="No network is in use"):
        Pipeline(replace(job, mode="photos")).run()
