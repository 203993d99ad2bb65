"""What can be checked of CUDA with no GPU: Dr.Jit and Mitsuba drive a stand-in, which runs no kernel.

So this finds what they refuse or crash on, and says nothing of the pictures. As a script, it is that driving.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc") or torch.cuda.is_available(), reason="needs gcc, and no GPU"
)


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("idle_driver.c").read_text()
    library = Path(find_spec("drjit").origin).with_name("libdrjit-core.so").read_bytes()
    names = {name.decode() for name in re.findall(rb"\0(cu[A-Z]\w+)(?=\0)", library)}
    source += "".join(f"AS(succeed) int {name}();" for name in names if f" {name}(" not in source)
    subprocess.check_output(
        ["gcc", "-xc", "-", "-shared", "-fPIC", "-w", "-o", "idle.so"], input=source.encode(), cwd=folder
    )
    variables = dict.fromkeys(("DRJIT_LIBCUDA_PATH", "DRJIT_LIBOPTIX_PATH"), str(folder / "idle.so"))
    run = subprocess.run([sys.executable, __file__], cwd=folder, env=os.environ | variables, capture_output=True)
    # Dr.Jit only warns where it leaves a ray out of a kernel.
    assert run.returncode == 0 and b"jit_eval" not in run.stdout + run.stderr, run.stderr.decode()
    return list(folder.glob("*.ptx"))


def test_scenes_edits_and_views_reach_optix_also_with_little_memory(kernels):
    assert sum("_optix_hitobject_traverse" in path.read_text() for path in kernels) >= 6


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA toolkit")
def test_nvidias_assembler_takes_the_other_kernels(kernels, tmp_path):
    plain = [path for path in kernels if "__raygen__" not in path.read_text()]
    assert len(plain) > 20
    for path in plain:
        subprocess.run(["ptxas", "-arch=sm_75", "-O0", "-o", tmp_path / "cubin", path], check=True)


def drive():
    cpu, one = torch.device("cpu"), torch.ones(1)
    torch.cuda.is_bf16_supported = lambda **_: False
    with (  # torch stays on the CPU
        patch.multiple(torch, device=lambda kind: cpu, ones=lambda *_, **__: one),
        patch.multiple(torch.cuda, is_available=lambda: True, get_device_name=str),
    ):
        arrays = import_module("irradia.gi.arrays")
    assert arrays.ON_GPU, arrays.DEVICE_NAME
    arrays.dr.ArrayBase.torch = lambda array: torch.from_numpy(np.array(array.numpy()))

    from test_replay import frames

    from irradia.files import WEIGHTS
    from irradia.gi.backlog import Backlog
    from irradia.gi.model import Model
    from irradia.gi.renderer import Renderer
    from irradia.gi.viewport import Viewport
    from irradia.scene.data import LIGHT_PASSES, Tile

    empty = Backlog.of  # no kernel would fill it, and so none would empty it
    Backlog.of = lambda capacity: replace(empty(capacity), length=arrays.uniform(100, arrays.UInt32))
    renderer = Renderer(Model.load(WEIGHTS))
    for scene, view in frames():
        list(renderer.render(scene, view))
    list(renderer.render(scene, replace(view, passes=["depth", *LIGHT_PASSES])))
    next(frame for frame in Viewport(renderer).frames(scene, view) if frame and frame.samples > 8)
    # Memory runs out while kernels are recorded, and then while they are replayed.
    for is_cramped in (True, False, True):
        arrays.free_memory()
        with patch.dict(os.environ, {"IDLE_CRAMPED": "1"} if is_cramped else {}):
            tiles = [each for each in renderer.render(scene, replace(view, size=(400, 384))) if isinstance(each, Tile)]
        assert (len(tiles) > 1) == is_cramped


if __name__ == "__main__":
    drive()
