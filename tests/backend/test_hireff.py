"""HiReFF: agreement with the published code, its training step, and the route from a checkpoint to frames."""

import runpy
from pathlib import Path

import numpy as np
import person_samples as samples
import pytest
import seeded
import torch

from irradia import formats
from irradia.errors import IrradiaError
from irradia.models import registry
from irradia.reconstruct import Job, proof
from irradia.reconstruct.mannequin import Mannequin
from irradia.reconstruct.person.sequence import Sequencer
from irradia.reconstruct.pinhole import Pinhole
from irradia.reconstruct.training.hireff import losses
from irradia.reconstruct.vggt import architecture, checkpoints
from irradia.reconstruct.vggt.hireff import Hireff, synchronised

TINY = Path(__file__).parents[1] / "tiny_hireff.safetensors"


def empty(shape):
    with torch.device("meta"):
        return Hireff(shape)


def test_names_shapes_and_outputs_are_the_published_ones(tmp_path):
    assert seeded.fingerprint(seeded.shapes_of(empty(architecture.HIREFF))) == seeded.PUBLISHED["HiReFF"]
    (network := empty(seeded.SMALL_HIREFF)).load_state_dict(seeded.weights(seeded.shapes_of(network)), assign=True)
    assert seeded.agrees(vars(network.eval().requires_grad_(False)(*seeded.two_sizes(tmp_path))), "HiReFF person")


def test_a_checkpoint_as_its_trainer_saves_it_loads_and_an_untrained_one_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "HIREFF", shape := checkpoints.load([TINY]).shape)
    torch.manual_seed(0)
    state = {f"module.{name}": value for name, value in Hireff(shape).state_dict().items()}
    torch.save({"epoch": 3, "model_state": state, "optimizer_state": {}}, tmp_path / "checkpoint.pt")
    with pytest.raises(IrradiaError, match="loads, but fails"):
        proof.prove([tmp_path / "checkpoint.pt"])


def test_synchronisation_recovers_a_known_scale():
    own = [
        each.moved(np.diag([0.37, 0.37, 0.37, 1]) @ np.linalg.inv(samples.RIG[0].world_from_camera))
        for each in samples.RIG
    ]
    matrix = synchronised(np.array([each.camera_from_world[:, 3] for each in own]), samples.RIG)
    assert np.linalg.norm(matrix[:3, :3], axis=0) == pytest.approx([0.37] * 3)
    assert samples.RIG[2].moved(matrix).camera_from_world == pytest.approx(own[2].camera_from_world)


def test_the_training_step_is_blind_to_the_datas_unit_and_reaches_the_side_branch():
    example = runpy.run_path(str(Path(__file__).parents[2] / "tools/train_tiny_hireff.py"))["example"]
    sample = example(0)
    network, sample.depths = checkpoints.load([TINY]).to(sample.small.device), None
    in_metres = losses(network, sample)
    sample.cameras = [each.moved(np.diag([100, 100, 100, 1.0])) for each in sample.cameras]
    assert [each.item() for each in losses(network, sample).values()] == pytest.approx(
        [each.item() for each in in_metres.values()], rel=1e-3
    )
    in_metres["pictures"].backward()
    assert network.get_parameter("gs_para_head.hr_feat.downsample_layers.0.0.weight").grad.abs().max() > 0
    assert network.get_parameter("activate_depth_head.norm.weight").grad.abs().max() > 0


def test_a_trained_checkpoint_gives_one_rig_and_the_figure_alone(tmp_path, person_models, request):
    role, text = proof.prove([TINY])
    registry.Model("tiny", "none", [str(TINY)], registry.stamps([str(TINY)]), role, text).enable()
    request.addfinalizer(lambda: registry.disable(role))
    take = samples.write_calibrated(tmp_path / "take", [0, 0.5])
    (take / "Calib.toml").unlink()
    result = Sequencer(Job([take], tmp_path / "out", mode="person", work=tmp_path / "work")).run()
    cameras = list(map(Pinhole.of_json, result.cameras))
    assert (role, result.report["cameras"]) == ("person", "predicted")
    assert proof.rotation_errors(cameras, samples.RIG).max() < 15
    pixels, depths = cameras[0].project(formats.read(tmp_path / "out/frame_0002.ply")[0].positions)
    figure = np.argwhere(Mannequin(0.5).trace(samples.RIG[0])[2])[:, ::-1]
    assert depths.all() and np.median(pixels, axis=0) == pytest.approx(np.median(figure, axis=0), abs=25)
    assert np.ptp(np.percentile(pixels[:, 0], [5, 95])) < samples.SIZE[0] / 2  # the room would fill the picture
