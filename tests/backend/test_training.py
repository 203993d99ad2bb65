import subprocess
import sys

import pytest
import torch

from irradia.files import WEIGHTS
from irradia.gi.model import Architecture, Model
from irradia.gi.training.examples import load_measurements, load_pictures, render_example
from irradia.gi.training.fit import fit
from irradia.gi.training.losses import picture_loss, transport_losses


@pytest.mark.slow
def test_one_command_trains_everything_and_redoes_nothing(tmp_path):
    steps = ["--scenes", "1", "--decoder-steps", "2", "--transport-steps", "2"]
    command = [sys.executable, "-m", "irradia.gi.training", tmp_path, *steps]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2))
    assert "step 2 of 2" in first
    assert "step" not in second.replace(str(tmp_path), "")
    assert Model.load(tmp_path / "weights/full.safetensors").architecture == Architecture()


def test_an_interrupted_fit_ends_where_an_unbroken_one_does(tmp_path):
    def train(name, stop_after=None):
        torch.manual_seed(0)
        layer, calls = torch.nn.Linear(3, 1), iter(range(stop_after or 1000))

        def loss(random):
            next(calls)
            return (layer(torch.from_numpy(random.random((8, 3))).float()) - 1).square().mean()

        fit(layer, loss, 150, 0.01, tmp_path / name)
        return layer.weight

    with pytest.raises(StopIteration):
        train("broken", stop_after=120)
    torch.testing.assert_close(train("broken"), train("whole"))


@torch.no_grad()
def test_shipped_weights_beat_the_plain_parts_on_new_scenes(model, tmp_path):
    assert WEIGHTS.stat().st_size < 10**7
    pictures, measurements = [], []
    for seed in range(10_000, 10_003):
        render_example(seed, tmp_path / "example")
        pictures += load_pictures(tmp_path / "example")
        measurements += load_measurements(tmp_path / "example")
    plain = Model(Architecture(0, 0, 0))
    assert picture_loss(model.decoder, pictures) < 0.8 * picture_loss(plain.decoder, pictures)
    ours, theirs = (sum(transport_losses(m, example)["radiance"] for example in measurements) for m in (model, plain))
    assert ours < theirs
