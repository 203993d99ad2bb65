"""python stage_outputs.py FOLDER: saves what each stage gives for fixed input, on the device that is in use."""

import sys
from pathlib import Path

import numpy as np
import torch

sys.path.append(str(Path(__file__).parents[1]))
import photo_samples
import seeded
from sets import picture

from irradia import formats
from irradia.files import WEIGHTS
from irradia.gi.arrays import DEVICE, DEVICE_NAME
from irradia.gi.model import Model
from irradia.gi.renderer import Renderer
from irradia.gi.training.scenes import generate
from irradia.raster.projection import Gaussians
from irradia.reconstruct import Job, scores
from irradia.reconstruct.pipeline import Pipeline
from irradia.reconstruct.vggt import checkpoints
from irradia.reconstruct.vggt.framing import Framing
from irradia.scene.data import View

folder, (scene, camera) = Path(sys.argv[1]), generate(10_000)
found = {"render": picture(Renderer(Model.load(WEIGHTS)), scene, View(camera, (128, 128), "HIGH"))}

pinholes = photo_samples.arc(6)
photo_samples.write(folder / "images", pinholes)
given = photo_samples.write_transforms(folder / "transforms.json", pinholes, [f"images/{i:02}.png" for i in range(6)])
for name, steps in (("head", 0), ("refinement", 100)):
    (run := Pipeline(Job([given], folder / "a.ply", steps=steps, max_size=144, work=folder / "work"))).run()
    gaussians = Gaussians.of(formats.read(folder / "a.ply")[0])
    found[name] = scores.shot(gaussians, pinholes[2].resized((72, 54)), 2.5)[0]
found["stereo"] = run.geometry.maps.get("depth", 2)[0]

network = checkpoints.load([Path(__file__).parents[1] / "tiny_network.safetensors"]).for_inference(DEVICE)
framing = Framing(shots := seeded.photos(folder, (64, 48)), network.shape.side)
with torch.inference_mode():
    found["network"] = network.depths(network.read(torch.stack(list(map(framing.picture, shots))).to(DEVICE) / 255))
np.savez(folder / "outputs", **{name: torch.as_tensor(each).detach().float().cpu() for name, each in found.items()})
print(DEVICE_NAME)
