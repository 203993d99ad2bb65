"""python -m benchmarks.network {partition,chunks,scaling,upstream} [--model FILE]

partition  the time to split 1,000 descriptors
chunks     pose error over a 500-view path round a still life, with diverse, sequential and random chunks
scaling    time and peak memory for 100 and 1,000 views, each in a new process
upstream   on CUDA, at full size with unloaded weights: views a second beside the installed `vggt` package
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from irradia.gi.arrays import DEVICE
from irradia.reconstruct import descriptors, partition
from irradia.reconstruct.chunks import Chunks
from irradia.reconstruct.photos import Photo, examine
from irradia.reconstruct.pinhole import Pinhole
from irradia.reconstruct.predicted import Predictions
from irradia.reconstruct.proof import rotation_errors
from irradia.reconstruct.sphere import Lens
from irradia.reconstruct.still_life import StillLife, camera
from irradia.reconstruct.vggt import architecture, checkpoints
from irradia.reconstruct.vggt.network import Network, half_precision


class Sequential(Chunks):
    def plan(self, wanted: list[int], placed: dict[int, Lens]) -> list[list[int]]:
        return [part.tolist() for part in np.array_split(wanted, -(-len(wanted) // (self.most - 1)))]


class Shuffled(Sequential):
    def plan(self, wanted: list[int], placed: dict[int, Lens]) -> list[list[int]]:
        return super().plan(np.random.default_rng(0).permutation(wanted).tolist(), placed)


def path(folder: str, count: int, side: int) -> tuple[list[Photo], list[Pinhole]]:
    """To and fro, rising."""
    size, photos = (side, side * 3 // 4), []
    true = [
        camera(50 * np.sin(3 * np.pi * t), size, 1.25 + 0.6 * t, 2.25 + 0.3 * np.cos(11 * t))
        for t in np.linspace(0, 1, count)
    ]
    for index, pinhole in enumerate(true):
        StillLife().photo(pinhole).save(file := Path(folder, f"{index:04}.png"), compress_level=0)
        photos.append(examine(file.name, file))
    return photos, true


def predict(network: Network, photos: list[Photo], kind: type[Chunks] = Chunks) -> list[Lens]:
    encoder, side = network.aggregator.patch_embed, min(descriptors.SIDE, network.shape.side)
    with tempfile.TemporaryDirectory() as folder:
        chunks = kind(network, photos, descriptors.similarities(encoder, photos, lambda done: None, side))
        (found := Predictions(Path(folder))).complete(chunks, lambda done: None)
    return [found.lenses[index] for index in range(len(photos))]


def timed_partition() -> None:
    walk = np.random.default_rng(0).normal(size=(1000, 1024)).cumsum(axis=0)
    walk, started = walk / np.linalg.norm(walk, axis=1, keepdims=True), time.perf_counter()
    sizes = set(map(len, partition.split(partition.by_looks(walk @ walk.T), 49)))
    print(f"{time.perf_counter() - started:.3f} s, chunks of {sizes}")


def compare_chunks(network: Network, folder: str) -> None:
    photos, true = path(folder, 500, 2 * network.shape.side)
    right = np.array([each.position for each in true])
    right -= right.mean(axis=0)
    for name, kind in (("Diverse", Chunks), ("Sequential", Sequential), ("Random", Shuffled)):
        found = predict(network, photos, kind)
        own = np.array([each.position for each in found])
        left, stretches, back = np.linalg.svd((own := own - own.mean(axis=0)).T @ right)
        metres = np.linalg.norm(own @ left @ back * stretches.sum() / (own**2).sum() - right, axis=1).mean()
        turns = np.mean([rotation_errors(found[i:] + found[:i], true[i:] + true[:i]) for i in range(0, 500, 25)])
        print(f"| {name} | {turns:.2f}° | {100 * metres:.1f} cm |")


def scaled(network: Network, folder: str, count: int) -> None:
    photos = (path(folder, 100, 2 * network.shape.side)[0] * 10)[:count]
    predict(network, photos[:3])
    started = time.perf_counter()
    predict(network, photos)
    peak = (
        torch.cuda.max_memory_allocated()
        if DEVICE.type == "cuda"
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    )
    print(f"{count} views: {time.perf_counter() - started:.2f} s, peak {peak / 1e6:,.0f} MB")


@torch.inference_mode()
def beside_upstream() -> None:
    """Ours is timed with its descriptors and partition; theirs without the point and track heads."""
    ours = Network(architecture.VGGT).for_inference(DEVICE)
    theirs = import_module("vggt.models.vggt").VGGT().to(DEVICE).eval()
    theirs.point_head = theirs.track_head = None

    def run_theirs(pictures: torch.Tensor) -> None:
        with half_precision(DEVICE):
            theirs(pictures)

    def run_ours(pictures: torch.Tensor) -> None:
        with half_precision(DEVICE):
            small = torch.nn.functional.interpolate(pictures, (descriptors.SIDE,) * 2)
            vectors = torch.cat(list(map(ours.aggregator.patch_embed.describe, small.split(16))))[1:].float()
        for chunk in partition.split(
            partition.by_looks((vectors @ vectors.T).cpu().numpy()), ours.shape.most_views - 1
        ):
            ours.poses(reading := ours.read(pictures[[0, *(chunk + 1).tolist()]]))
            ours.depths(reading)

    for count in (4, 50, 200):  # the first warms both up
        pictures = torch.rand(count, 3, 392, 518, device=DEVICE)
        for name, run in (("upstream", run_theirs), ("Irradia", run_ours)):
            torch.cuda.synchronize()
            started = time.perf_counter()
            run(pictures)
            torch.cuda.synchronize()
            print(f"{count} views, {name}: {count / (time.perf_counter() - started):.1f} a second", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["partition", "chunks", "scaling", "upstream"])
    parser.add_argument("--model", type=Path, default=Path(__file__).parents[1] / "tests/tiny_network.safetensors")
    parser.add_argument("--views", type=int, help="for scaling: just this many")
    options = parser.parse_args()
    if options.part in ("partition", "upstream"):
        return timed_partition() if options.part == "partition" else beside_upstream()
    if options.part == "scaling" and not options.views:
        for count in ("100", "1000"):
            subprocess.run([sys.executable, "-m", "benchmarks.network", *sys.argv[1:], "--views", count], check=True)
        return None
    network = checkpoints.load([options.model])
    assert isinstance(network, Network)
    network.for_inference(DEVICE)
    with tempfile.TemporaryDirectory() as folder:
        return scaled(network, folder, options.views) if options.views else compare_chunks(network, folder)


if __name__ == "__main__":
    main()
