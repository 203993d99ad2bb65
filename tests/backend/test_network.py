"""The VGGT family: agreement with the published code, checkpoints, chunks, and the route to splats."""

import json
import subprocess
import sys
from dataclasses import asdict, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import photo_samples as samples
import pytest
import seeded
import torch
from safetensors.torch import load_file, save_file
from scipy.spatial.transform import Rotation

from irradia import formats
from irradia.errors import IrradiaError
from irradia.gi.arrays import DEVICE
from irradia.reconstruct import Job, chunks, partition, photos, proof
from irradia.reconstruct.pinhole import Pinhole
from irradia.reconstruct.pipeline import Pipeline
from irradia.reconstruct.predicted import Predictions
from irradia.reconstruct.vggt import anysplat, architecture, checkpoints
from irradia.reconstruct.vggt.dinov2 import Dinov2
from irradia.reconstruct.vggt.framing import Framing
from irradia.reconstruct.vggt.network import Network
from irradia.splats.transform import matrices

TINY = Path(__file__).parents[1] / "tiny_network.safetensors"


def empty(shape):
    with torch.device("meta"):
        return Network(shape)


def filled(shape):
    (network := empty(shape)).load_state_dict(seeded.weights(seeded.shapes_of(network)), assign=True)
    return network.requires_grad_(False)


def read(network, folder, size):
    framing = Framing(shots := seeded.photos(folder, size), network.shape.side)
    return framing, network.read(torch.stack(list(map(framing.picture, shots))) / 255)


def vggt_outputs(network, folder, size):
    framing, reading = read(network, folder, size)
    cameras = [framing.camera(pose) for pose in network.poses(reading).double().numpy()]
    outputs = {name: getattr(network, name)(reading) for name in ("poses", "depths", "points")}
    outputs |= {"pictures": reading.pictures, "extrinsics": np.array([each.camera_from_world for each in cameras])}
    return outputs | {"intrinsics": np.array([each.matrix for each in cameras])}


def test_names_and_shapes_are_the_published_ones():
    assert seeded.fingerprint(seeded.shapes_of(empty(architecture.VGGT))) == seeded.PUBLISHED["VGGT"]
    assert seeded.fingerprint(plain := seeded.shapes_of(empty(architecture.ANYSPLAT))) == seeded.PUBLISHED["AnySplat"]
    more = {"gaussian_param_head.mask_merge.weight": (128, 129, 3, 3), "gaussian_param_head.mask_merge.bias": (128,)}
    assert seeded.shapes_of(empty(architecture.ADAPTIVESPLAT)) == plain | more


@pytest.mark.parametrize("shape", seeded.SIZES)
def test_vggt_gives_the_published_outputs(tmp_path, shape):
    assert seeded.agrees(vggt_outputs(filled(seeded.SMALL), tmp_path, seeded.SIZES[shape]), f"VGGT {shape}")


def test_a_broken_block_does_not(tmp_path):
    (network := filled(seeded.SMALL)).aggregator.global_blocks[1].attn.k_norm = torch.nn.Identity()
    assert not seeded.agrees(vggt_outputs(network, tmp_path, seeded.SIZES["landscape"]), "VGGT landscape")


@pytest.mark.parametrize("shape", seeded.SIZES)
def test_anysplat_gives_the_published_outputs(tmp_path, shape):
    reading = read(network := filled(seeded.SMALL_ANYSPLAT), tmp_path, seeded.SIZES[shape])[1]
    rows = (raw := network.gaussian_param_head(reading.tapped, reading.pictures)).movedim(1, 3).flatten(0, 2)
    splats = anysplat.gaussians(rows[:, :3], rows)
    axes = matrices(splats.rotations.numpy()) * splats.scales.numpy()[:, None] * 1000
    outputs = {
        "raw": raw,
        "opacities": splats.opacities,
        "sh": splats.sh,
        "covariances": axes @ axes.transpose(0, 2, 1),
    }
    assert seeded.agrees(outputs, f"AnySplat {shape}")


def test_a_voxel_merges_by_the_softmax_of_its_weights():
    positions, rows = (
        torch.tensor([[0.0, 0, 0], [0.0008, 0, 0], [1, 0, 0]]),
        torch.tensor([[4.0, 0], [8, np.log(3)], [5, 9]]),
    )
    positions, rows = anysplat.merged(positions, rows.float())
    assert (positions[:, 0].tolist(), rows[:, 0].tolist()) == (
        pytest.approx([0.0006, 1], 1e-4),
        pytest.approx([7, 5], 1e-4),
    )


def resaved(path, state):
    save_file(state, path, {"architecture": json.dumps(asdict(checkpoints.load([TINY]).shape))})
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth_head.norm.bias": None}, r"lacks depth_head\.norm\.bias"),
        ({"extra.weight": torch.ones(1)}, r"unknown extra\.weight"),
        ({"depth_head.norm.bias": torch.ones(1)}, "another shape"),
    ],
)
def test_a_checkpoint_must_fit_exactly(tmp_path, change, message):
    state = {name: value for name, value in (load_file(TINY) | change).items() if value is not None}
    with pytest.raises(IrradiaError, match=message):
        checkpoints.load([resaved(tmp_path / "a.safetensors", state)])


def test_a_trainers_checkpoint_is_laid_over_its_base(tmp_path):
    state = {f"encoder.{name}": value for name, value in load_file(TINY).items()}
    base = resaved(tmp_path / "base.safetensors", state | {"encoder.distill_depth_head.x": torch.ones(1)})
    over = {"model.encoder.depth_head.norm.bias": torch.full((96,), 7.0), "losses.0.lpips.weight": torch.ones(1)}
    torch.save({"state_dict": over, "epoch": 3}, tmp_path / "last.ckpt")
    assert (checkpoints.load([base, tmp_path / "last.ckpt"]).depth_head.norm.bias == 7).all()


def test_weights_saved_from_a_gpu_load_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
    torch.save({"depth_head.norm.bias": torch.full((96,), 7.0)}, tmp_path / "a.pt")
    with pytest.raises(RuntimeError, match="CUDA device"):
        torch.load(tmp_path / "a.pt")
    assert checkpoints.load([TINY, tmp_path / "a.pt"]).depth_head.norm.bias.tolist() == [7] * 96


def test_pickled_objects_and_damage_are_refused(tmp_path):
    torch.save({"state_dict": {}, "settings": Fraction(1, 2)}, tmp_path / "a.ckpt")
    with pytest.raises(IrradiaError, match="no pickled code"):
        checkpoints.load([tmp_path / "a.ckpt"])
    (tmp_path / "a.safetensors").write_bytes(TINY.read_bytes()[:50_000])
    with pytest.raises(IrradiaError, match="damaged"):
        checkpoints.load([tmp_path / "a.safetensors"])


def test_untrained_weights_fail_the_trial(tmp_path):
    torch.manual_seed(0)
    with pytest.raises(IrradiaError, match="fails on renders with known cameras"):
        proof.prove([resaved(tmp_path / "a.safetensors", Network(checkpoints.load([TINY]).shape).state_dict())])
    assert not proof._try_describer(Dinov2(64, 3, 1, 0, 16), tmp_path)[0]


@pytest.mark.parametrize(("count", "most"), [(1000, 49), (101, 50), (7, 2), (5, 9), (1, 3)])
def test_chunks_are_balanced_and_hold_every_view_once(count, most):
    vectors = np.random.default_rng(count).normal(size=(count, 8))
    parts = partition.split(partition.by_looks(vectors @ vectors.T / 8), most)
    assert sorted(np.concatenate(parts)) == list(range(count))
    assert (len(parts), np.ptp(list(map(len, parts))) <= 1, max(map(len, parts)) <= most) == (
        -(-count // most),
        True,
        True,
    )


def test_look_alikes_and_neighbours_are_parted():
    group = np.random.default_rng(0).permutation(60) % 12
    alike = 0.5 + 0.4 * (group[:, None] == group)
    assert all(len(set(group[part])) == 12 for part in partition.split(partition.by_looks(alike), 12))
    worth = partition.by_looks_and_places(np.full((60, 60), 0.5), np.eye(12)[group], np.eye(12))
    assert all(len(set(group[part])) == 12 for part in partition.split(worth, 12))
    assert len(set(group[partition.keyframes(alike, 12)])) == 12


class Known(chunks.Chunks):
    """Answers with the true cameras and depth, under a new similarity transform for each chunk."""

    def __init__(self, true, room):
        super().__init__(checkpoints.load([TINY]), [photos.Photo("", "", (8, 6))] * len(true), np.eye(len(true)))
        self.true, self.room, self.sizes, self._random = true, room, [], np.random.default_rng(0)

    def read(self, indices):
        if len(indices) > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        self.sizes.append(len(indices))
        scale, turn, shift = (
            self._random.uniform(0.2, 5),
            Rotation.random(rng=self._random),
            self._random.normal(size=3),
        )
        shots = []
        for pinhole in (self.true[index] for index in indices):
            rotation, eye = pinhole.rotation @ turn.as_matrix().T, scale * turn.apply(pinhole.position) + shift
            depth = torch.tensor(np.stack([scale * samples.trace(pinhole)[1], np.ones((6, 8))])).float().to(DEVICE)
            shots.append(
                chunks.Shot(replace(pinhole, camera_from_world=np.column_stack([rotation, -rotation @ eye])), depth)
            )
        return None, shots


@pytest.mark.parametrize("room", [12, 5])
def test_chunks_merge_exactly_also_when_memory_runs_out_and_after_a_stop(tmp_path, room):
    true = [samples.camera(degrees, (8, 6)) for degrees in range(0, 360, 6)]

    def stop(done):
        if done > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Predictions(tmp_path).complete(known := Known(true, room), stop)
    (merged := Predictions(tmp_path)).complete(known, lambda done: None)
    assert sum(size - 1 for size in known.sizes) == 59
    assert max(known.sizes) > room / 2
    found = [merged.lenses[index] for index in range(60)]
    scale = float(merged.shot(0).depth[0, 0, 0]) / samples.trace(true[0])[1][0, 0]
    for index, (own, right) in enumerate(zip(found, true, strict=True)):
        relative = own.camera_from_world @ found[0].world_from_camera / (1, 1, 1, scale)
        assert relative == pytest.approx(right.camera_from_world @ true[0].world_from_camera, abs=1e-4)
        assert merged.shot(index).depth[0].cpu().numpy() / scale == pytest.approx(samples.trace(right)[1], rel=1e-4)


@pytest.fixture(scope="module")
def enabled(tmp_path_factory):
    """A folder of 14 photos, with the tiny network enabled from the command line."""
    folder = tmp_path_factory.mktemp("network")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IRRADIA_MODELS", str(folder / "models"))
        said = subprocess.run(
            [sys.executable, "-m", "irradia", "model", "enable", TINY], capture_output=True, text=True
        )
        assert "Enabled for geometry: cameras off by" in said.stdout, said.stderr
        yield samples.write(folder / "photos", samples.arc(14))


def run(folder, **options):
    notes, job = (
        [],
        Job(
            [folder],
            folder.parent / "out.ply",
            "draft",
            max_size=112,
            holdout=7,
            work=folder.parent / "work",
            **options,
        ),
    )
    result = Pipeline(job, lambda kind, value: notes.append(value) if kind == "note" else None).run()
    errors = proof.rotation_errors(list(map(Pinhole.of_json, result.cameras)), samples.arc(14))
    return result.report, errors, notes, formats.read(job.output)[0]


def test_an_enabled_network_makes_the_splats_and_is_named(enabled):
    report, errors, notes, splats = run(enabled, budget=5000)
    assert (report["geometry"], report["cameras"], report["model"], report["placed"]) == (
        "network",
        "predicted",
        TINY.name,
        14,
    )
    assert report["licence"] in notes[0]
    assert (errors.mean() < 4, len(splats), report["psnr"] > 17) == (True, 5000, True)


def test_bundle_adjustment_makes_its_cameras_exact(enabled):
    rough, (report, errors, _, _) = run(enabled)[0], run(enabled, adjust=True)
    assert (report["cameras"], report["seconds"]["network"]) == ("adjusted", 0)
    assert errors.max() < 0.5
    assert report["psnr"] > rough["psnr"]


def test_the_checkpoints_own_head_keeps_the_budget(enabled):
    report = run(enabled, head="checkpoint", budget=3000)[0]
    assert (report["splats"], report["psnr"] > 15) == (3000, True)


def test_with_none_enabled_the_network_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("IRRADIA_MODELS", str(tmp_path))
    with pytest.raises(IrradiaError, match="irradia model enable"):
        run(samples.write(tmp_path / "photos", samples.arc(2, (40, 40))), geometry="network")
