"""Cycles' side of a comparison. It changes the open file freely, so it runs only in a second Blender."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import bpy
import numpy as np

from irradia.files import replacing, write_atomically
from irradia.scene.data import Array, digest

from .. import identity
from . import pictures

_KEPT = 8  # references
_REFERENCE_SEED = 977  # so that its noise is not that of the pictures measured against it


def use_cycles(device_type: str) -> str:
    """Takes GPUs of that type if there are any. Returns the device's name."""
    scene, preferences = bpy.context.scene, bpy.context.preferences.addons["cycles"].preferences
    scene.render.engine, cycles, names = "CYCLES", scene.cycles, []
    if device_type in [row[0] for row in preferences.get_device_types(bpy.context)] and device_type != "NONE":
        preferences.compute_device_type = device_type
        for device in preferences.get_devices_for_type(device_type):
            device.use = device.type == device_type
            names += [device.name] * device.use
    cycles.device, cycles.time_limit = "GPU" if names else "CPU", 0
    cycles.use_adaptive_sampling = cycles.use_animated_seed = cycles.use_sample_subset = False
    cycles.use_layer_samples, cycles.denoising_use_gpu = "IGNORE", bool(names)
    if _can_denoise():
        cycles.denoiser, cycles.denoising_quality, cycles.denoising_prefilter = "OPENIMAGEDENOISE", "HIGH", "ACCURATE"
        cycles.denoising_input_passes = "RGB_ALBEDO_NORMAL"
    return (f"{device_type} ({', '.join(names)})" if names else "CPU") + (
        "" if _can_denoise() else ", with no denoiser"
    )


def _can_denoise() -> bool:
    import _cycles

    return bool(_cycles.with_openimagedenoise)


def _render(path: Path, samples: int, seed: int = 0, denoise: bool = True) -> float:
    cycles = bpy.context.scene.cycles
    cycles.samples, cycles.seed = samples, seed
    cycles.use_denoising = bpy.context.view_layer.cycles.use_denoising = denoise and _can_denoise()
    return pictures.render_to(path)


class References:
    """Cycles' pictures of the scene as it is, kept from one comparison to the next.

    A scene is known by a single sample of it. That changes with all that Cycles can see, such as a
    texture on disk or a node that Irradia ignores, and with nothing else.
    """

    def __init__(self, device: str, scratch: Path) -> None:
        _render(scratch / "fingerprint.exr", 1, denoise=False)
        key = digest([pictures.read(scratch / "fingerprint.exr")], bpy.app.version_string + device)
        self._folder = identity.cache_folder() / "references" / key
        self._folder.mkdir(parents=True, exist_ok=True)
        os.utime(self._folder)
        for old in sorted(self._folder.parent.iterdir(), key=lambda path: -path.stat().st_mtime)[_KEPT:]:
            shutil.rmtree(old, ignore_errors=True)

    def picture(self, samples: int, is_reference: bool, announce: Callable[[], None]) -> tuple[Path, float, bool]:
        """The EXR file, the seconds that it took, and whether it was there already."""
        seed = _REFERENCE_SEED * is_reference
        path, record = (self._folder / f"{samples}-{seed}{suffix}" for suffix in (".exr", ".json"))
        if not (was_there := record.exists() and path.exists()):
            announce()
            with replacing(path) as partial:
                seconds = _render(partial, samples, seed)
            write_atomically(record, json.dumps(seconds).encode())
        return path, json.loads(record.read_bytes()), was_there


def material_map(scratch: Path) -> tuple[Array, list[str]]:
    """[H, W]: what each pixel's centre shows, as an index into the names. It spoils the materials: call it last."""
    scene, materials = bpy.context.scene, list(bpy.data.materials)
    for index, material in enumerate(materials):
        if bpy.app.version < (5, 0):
            material.use_nodes = True
        nodes, links = material.node_tree.nodes, material.node_tree.links
        material.node_tree.animation_data_clear()
        nodes.clear()
        glow, output = nodes.new("ShaderNodeEmission"), nodes.new("ShaderNodeOutputMaterial")
        glow.inputs["Color"].default_value = (index + 2, 0, 0, 1)
        links.new(nodes.new("ShaderNodeLightPath").outputs["Is Camera Ray"], glow.inputs["Strength"])
        links.new(glow.outputs[0], output.inputs["Surface"])
    for light in bpy.data.lights:
        light.animation_data_clear()
        light.energy = 0
    scene.world, scene.render.film_transparent, cycles = None, True, scene.cycles
    cycles.pixel_filter_type, cycles.filter_width, cycles.film_exposure = "BLACKMAN_HARRIS", 0.01, 1
    cycles.sample_clamp_direct = 0
    _render(scratch / "materials.exr", 1, denoise=False)
    pixels = pictures.read(scratch / "materials.exr")
    indices = np.where(pixels[..., 3] > 0.5, np.rint(pixels[..., 0]).clip(1, len(materials) + 1), 0).astype(int)
    return indices, ["(world)", "(no material)", *(material.name_full for material in materials)]
