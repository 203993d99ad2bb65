"""A person's shape and head, on generated figures that the head was not trained on. No model finds these."""

import sys

import numpy as np
import pytest
import torch

from irradia.files import HEAD_WEIGHTS, PERSON_WEIGHTS
from irradia.reconstruct.head import Head, gaussians_of
from irradia.reconstruct.person import splatting
from irradia.reconstruct.person.body import Body
from irradia.reconstruct.scores import shot
from irradia.reconstruct.training import person as training
from irradia.reconstruct.training.figures import Figure


@torch.no_grad()
def test_between_the_cameras_the_head_beats_plain_splats():
    figure = Figure(np.random.default_rng(10_000))
    cameras = [figure.camera(index * np.pi / 4, 700) for index in range(8)]
    pictures = list(map(figure.picture, cameras))
    cuts = list(map(figure.cut, cameras[::2], pictures[::2]))
    shape, errors = Body(cuts, figure.joints + 0.015, 0.0125).fit((0.06, 0.02)), []
    for head in (Head.load(PERSON_WEIGHTS), gaussians_of):
        made = splatting.gaussians(cuts, shape, head, 30_000)
        shots = [torch.cat([color, alpha[None]]) for color, alpha in (shot(made, each, 3) for each in cameras[1::2])]
        misses = [own.permute(1, 2, 0).cpu().numpy() - true for own, true in zip(shots, pictures[1::2], strict=True)]
        errors.append(sum((each**2).sum() for each in misses))
    assert errors[0] < 0.85 * errors[1]


@pytest.mark.slow
def test_training_runs_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(training, "_FOCAL", 300)
    for steps in ("1", "2"):
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "--figures", "1", "--steps", steps])
        training.main()
    assert capsys.readouterr().out.count("figure 1 of") == 1
    before, after = (Head.load(each).layers[-1].weight for each in (HEAD_WEIGHTS, tmp_path / "person.safetensors"))
    assert 0 < (after - before).abs().max() < 0.01
