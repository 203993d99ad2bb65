"""What does each learned part earn?

    python benchmarks/ablation.py WEIGHTS SCENES

WEIGHTS is the `weights` folder that training wrote. SCENES holds .blend files and, in `reference/`,
a converged PNG of each. Every row renders the same scenes after an edit, so it pays for its transport.
Needs the `blender` and `benchmark` extras.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyoidn
import torch

from irradia.gi.film import Film
from irradia.gi.model import Model
from irradia.gi.renderer import BUDGETS, Budget, Renderer
from irradia.gi.training.examples import load_measurements, render_example
from irradia.gi.training.losses import transport_losses
from irradia.scene.data import Tile
from irradia.worker.protocol import Receiver

STANDARD = BUDGETS["STANDARD"]
# Each row's weights and budget. The plain parts are quicker, so they also get more rays, to bracket our time.
ROWS: dict[str, tuple[str, Budget]] = {
    "Shipped model": ("full", STANDARD),
    "Tokens by area": ("no-tokeniser", STANDARD),
    "Raw form factors": ("no-attention", STANDARD),
    "No consistency loss": ("no-consistency", STANDARD),
    "Tuned à-trous filter": ("no-decoder", STANDARD),
    "Open Image Denoise": ("full", STANDARD),
    "All plain": ("plain", STANDARD),
    "All plain, twice the rays": ("plain", Budget(2 * STANDARD.samples, 2 * STANDARD.records)),
}


class OpenImageDenoise(torch.nn.Module):
    """In the decoder's place, at its default (high) quality, with albedo and normal."""

    def __init__(self) -> None:
        super().__init__()
        self.device = pyoidn.Device(pyoidn.OIDN_DEVICE_TYPE_CPU)
        self.device.commit()

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        film = Film.split(channels[0].cpu())
        albedo = (film.diffuse_albedo + film.specular_albedo).clamp(0, 1)
        images = {"color": film.radiance.clamp(min=0), "albedo": albedo, "normal": film.normal.contiguous()}
        images["output"] = torch.empty_like(albedo)
        denoiser = pyoidn.Filter(self.device, pyoidn.OIDN_FILTER_TYPE_RT)
        for name, image in images.items():
            denoiser.set_image(name, image.numpy(), pyoidn.OIDN_FORMAT_FLOAT3)
        denoiser.set_bool("hdr", True)
        denoiser.commit()
        denoiser.execute()
        denoiser.release()
        return images["output"][None].to(channels.device)


def in_blender(*arguments: Any) -> str:
    command = [sys.executable, str(Path(__file__).with_name("ablation_blender.py")), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1]


def measure(path: Path, models: dict[str, Model], seeds: int) -> dict[str, tuple[float, float]]:
    """Each row's mean FLIP and median seconds."""
    with tempfile.TemporaryDirectory() as folder:
        in_blender("export", path, folder)
        with Path(folder, "job").open("rb") as file:
            job = Receiver(file).receive()
        renderer, seconds = Renderer(models["Shipped model"]), np.zeros((len(ROWS), seeds))
        list(renderer.render(job.scene, job.view))
        for seed in range(seeds):
            for row, (name, (_, budget)) in enumerate(ROWS.items()):
                renderer.model, renderer.transport = models[name], None
                started = time.perf_counter()
                *_, tile = renderer.render(job.scene, replace(job.view, seed=seed), budget)
                seconds[row, seed] = time.perf_counter() - started
                assert isinstance(tile, Tile)
                np.save(Path(folder, f"{row:02}-{seed:02}"), tile.passes["color"])
        errors = np.reshape(json.loads(in_blender("score", path, folder)), seconds.shape)
    return dict(zip(ROWS, zip(errors.mean(axis=1), np.median(seconds, axis=1), strict=True), strict=True))


@torch.no_grad()
def print_token_errors(models: dict[str, Model]) -> None:
    """The tokens' own error, before the pixels' noise covers it, on generated scenes that training never drew."""
    examples = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(20_000, 20_016):
            render_example(seed, Path(folder, str(seed)))
            examples += load_measurements(Path(folder, str(seed)))
    print("\n| | Variance of patch radiance | Error of gathered light |\n| --- | --- | --- |")
    for name in (*list(ROWS)[:4], "All plain"):
        terms = [transport_losses(models[name], example) for example in examples]
        variance, error = (np.exp(np.mean([term[key].item() for term in terms])) for key in ("radiance", "gathered"))
        print(f"| {name} | {variance:.3f} | {error:.2%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights", type=Path)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    models = {name: Model.load(options.weights / f"{file}.safetensors") for name, (file, _) in ROWS.items()}
    models["Open Image Denoise"].decoder = OpenImageDenoise()  # type: ignore[assignment]
    scenes = []
    for path in sorted(options.scenes.glob("*.blend")):
        scenes.append(measure(path, models, options.seeds))
        print(f"{path.stem:20}", *(f"{error:.4f}" for error, _ in scenes[-1].values()), flush=True)

    rows = {name: np.array([scene[name] for scene in scenes]) for name in ROWS}
    ours, low, high = (np.log(rows[name]) for name in ("Shipped model", "All plain", "All plain, twice the rays"))
    share = ((ours - low)[:, 1] / (high - low)[:, 1])[:, None]
    rows["All plain, in our time"] = np.exp(low + share * (high - low))
    print("| | Mean FLIP | Against the shipped model | Seconds |\n| --- | --- | --- | --- |")
    for name, values in rows.items():
        ratio = np.exp(np.mean(np.log(values[:, 0]) - ours[:, 0]))
        print(f"| {name} | {values[:, 0].mean():.4f} | {ratio - 1:+.1%} | {values[:, 1].mean():.2f} |")
    print_token_errors(models)


if __name__ == "__main__":
    main()
