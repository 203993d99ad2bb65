"""Jobs on two nodes give what they give here, also when one node dies."""

import importlib.util
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import person_samples
import photo_samples
import pytest
from local_cluster import two_nodes
from PIL import Image

from irradia import cluster, formats
from irradia.errors import IrradiaError
from irradia.reconstruct import Job, chunks, photos
from irradia.reconstruct.person.sequence import Sequencer
from irradia.reconstruct.predicted import Predictions
from irradia.reconstruct.vggt import checkpoints

ROOT = Path(__file__).parents[2]
ANIMATE = """
import sys, bpy
bpy.ops.wm.open_mainfile(filepath=sys.argv[1])
largest = sorted((o for o in bpy.data.objects if o.type == "MESH"), key=lambda o: o.dimensions.length)
for obj in (bpy.context.scene.camera, largest[len(largest) * 3 // 4]):
    for frame in (1, 8):
        obj.keyframe_insert("location", frame=frame)
        obj.location.x += 0.3
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[2])
"""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with two_nodes(tmp_path_factory.mktemp("cache")) as found:
        yield found


def test_a_wrong_address_is_named_at_once():
    pytest.importorskip("ray")
    with pytest.raises(IrradiaError, match=r"cluster at farm cannot be used \(it is not HOST:PORT"):
        cluster.connect("farm")


@pytest.mark.slow
def test_chunks(nodes, tmp_path):
    files = sorted(photo_samples.write(tmp_path / "photos", photo_samples.arc(10)).iterdir())
    tiny = ROOT / "tests/tiny_network.safetensors"
    network = checkpoints.load([tiny]).for_inference(chunks.DEVICE)
    parts, results = chunks.Chunks(network, [photos.examine(f.name, f) for f in files], np.eye(10)), []
    parts.most = 4
    for name, elsewhere in (("here", None), ("there", lambda plan: parts.on_cluster(nodes[0], [tiny], plan))):
        (tmp_path / name).mkdir()
        (found := Predictions(tmp_path / name)).complete(parts, lambda done: None, elsewhere)
        results.append([found.lenses[index].camera_from_world for index in range(10)])
    np.testing.assert_allclose(*results, atol=1e-3)


@pytest.mark.usefixtures("person_models")
@pytest.mark.slow
def test_a_person(nodes, tmp_path):
    take = person_samples.write_calibrated(tmp_path / "take", [0, 0.4, 0.4])
    job = Job([take], tmp_path / "here", "draft", 5000, mode="person", offsets={f"cam{i}": 0 for i in range(4)})
    for each in (job, replace(job, output=tmp_path / "there", cluster=nodes[0])):
        Sequencer(each).run()
    for name in (f"frame_000{number}.ply" for number in (1, 2, 3)):
        here, there = (formats.read(tmp_path / folder / name)[0] for folder in ("here", "there"))
        np.testing.assert_allclose(there.positions, here.positions, atol=1e-4)
        np.testing.assert_allclose(there.colors, here.colors, atol=1 / 255)


@pytest.mark.skipif(not importlib.util.find_spec("bpy"), reason="needs bpy")
@pytest.mark.slow
def test_frames_when_a_node_dies_and_a_rerun(nodes, tmp_path):

    address, kill = nodes
    subprocess.run([sys.executable, "-c", ANIMATE, ROOT / "assets/demo.blend", tmp_path / "a.blend"], check=True)
    command = [sys.executable, "-m", "irradia", "render", tmp_path / "a.blend", "--frames", "1..8", "--size", "160x90"]
    remote = [*command, "-o", tmp_path / "there/#.png", "--cluster", address]
    subprocess.run([*command, "-o", tmp_path / "here/#.png"], check=True)
    with subprocess.Popen(remote, stdout=subprocess.DEVNULL) as running:
        while running.poll() is None and not any(Path(os.environ["IRRADIA_CACHE"]).rglob("[!.]*.tiles")):
            time.sleep(0.02)
        kill()
    assert running.returncode == 0
    for frame in range(1, 9):
        here, there = (np.asarray(Image.open(tmp_path / f"{name}/{frame}.png"), int) for name in ("here", "there"))
        assert abs(here - there).max() <= 1

    (tmp_path / "there/3.png").write_text("damaged")
    said = subprocess.run(remote, check=True, capture_output=True, text=True).stdout.splitlines()
    assert [line for line in said if "already" not in line] == [f"{tmp_path / 'there/3.png'} from the cluster"]
