"""Each stage on CUDA, against the CPU. IRRADIA_OTHER_DEVICE=cpu tries the comparison itself without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

OTHER = os.getenv("IRRADIA_OTHER_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(OTHER == "cuda" and not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    found = []
    for device in ("cpu", OTHER):
        command = [
            sys.executable,
            Path(__file__).with_name("stage_outputs.py"),
            folder := tmp_path_factory.mktemp(device),
        ]
        said = subprocess.check_output(command, env=os.environ | {"IRRADIA_DEVICE": device}, text=True)
        assert said.splitlines()[-1].lower().startswith(device)
        found.append(np.load(folder / "outputs.npz"))
    return found


@pytest.mark.parametrize("stage", ["render", "stereo", "head", "refinement", "network"])
def test_it_gives_the_cpus_result(outputs, stage):
    cpu, other = (each[stage] for each in outputs)
    assert abs(other - cpu).mean() < 0.03 * abs(cpu).mean()
