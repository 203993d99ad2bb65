"""Builds assets/demo.blend. Run it on bpy 4.5, so that every supported Blender opens the file."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from math import cos, pi, radians, sin
from pathlib import Path
from typing import Any

import bpy
import numpy as np

import bmesh  # isort: skip
from mathutils import Vector  # isort: skip

Triple = Sequence[float]
random = np.random.default_rng(7)


def material(name: str, color: Triple, roughness: float = 0.6, **inputs: Any) -> Any:
    result = bpy.data.materials.new(name)
    result.use_nodes = True
    for key, value in {"base_color": (*color, 1), "roughness": roughness, **inputs}.items():
        result.node_tree.nodes["Principled BSDF"].inputs[key.replace("_", " ").title()].default_value = value
    return result


def textured(name: str, pixels: np.ndarray, roughness: float, scale: Triple, source: str = "Object") -> Any:
    image = bpy.data.images.new(name, *pixels.shape[1::-1])
    image.pixels.foreach_set(np.dstack([pixels, np.ones(pixels.shape[:2])]).astype(np.float32).clip(0, 1).ravel())
    with tempfile.TemporaryDirectory() as folder:
        image.file_format = "JPEG"
        image.save(filepath=f"{folder}/{name}.jpg", quality=90)
        jpeg = Path(folder, f"{name}.jpg").read_bytes()
    bpy.data.images.remove(image)
    image = bpy.data.images.new(name, 1, 1)
    image.filepath_raw = f"//{name}.jpg"
    image.pack(data=jpeg, data_len=len(jpeg))
    image.source = "FILE"
    result = material(name, (1, 1, 1), roughness)
    tree = result.node_tree
    place, mapping, texture = (tree.nodes.new(f"ShaderNode{kind}") for kind in ("TexCoord", "Mapping", "TexImage"))
    place.location.x, mapping.location.x, texture.location.x = -800, -600, -350
    texture.image, mapping.inputs["Scale"].default_value = image, scale
    tree.links.new(place.outputs[source], mapping.inputs[0])
    tree.links.new(mapping.outputs[0], texture.inputs[0])
    tree.links.new(texture.outputs[0], tree.nodes["Principled BSDF"].inputs[0])
    return result


def planks(color: Triple, rows: int) -> np.ndarray:
    y, x = np.mgrid[:512, :512] / 512
    row = (y * rows).astype(int)
    x = (x + random.random(rows)[row]) % 1
    waves = (np.sin(y * k + 2 * np.sin(2 * pi * x + k + row) + row) * 0.025 for k in (130, 310, 570, 910))
    shade = random.uniform(0.86, 1.08, rows)[row] + sum(waves)
    joints = (rows > 1) & ((y * rows % 1 < 0.03) | (x < 0.003))
    return np.where(joints, 0.55, shade)[..., None] ** np.array([1, 1.15, 1.35]) * color


def add(name: str, mesh: Any, look: Any, location: Triple, turn: Triple = (0, 0, 0), smooth: bool = True) -> Any:
    data = bpy.data.meshes.new(name)
    bmesh.ops.recalc_face_normals(mesh, faces=mesh.faces)
    mesh.to_mesh(data)
    data.materials.append(look)
    if smooth:
        data.shade_smooth()
        data.set_sharp_from_angle(angle=radians(40))
    obj = bpy.data.objects.new(name, data)
    obj.location, obj.rotation_euler = location, turn
    bpy.context.collection.objects.link(obj)
    return obj


def box(name: str, look: Any, location: Triple, size: Triple, bevel: float = 0, turn: Triple = (0, 0, 0)) -> Any:
    mesh = bmesh.new()
    bmesh.ops.scale(mesh, vec=size, verts=bmesh.ops.create_cube(mesh, size=1)["verts"])
    obj = add(name, mesh, look, location, turn, smooth=bevel > 0.02)
    if bevel:
        if bevel > 0.02:
            obj.data.shade_smooth()
        modifier = obj.modifiers.new("Bevel", "BEVEL")
        modifier.width, modifier.segments, modifier.harden_normals = bevel, 6 if bevel > 0.02 else 1, True
    return obj


def lathe(name: str, look: Any, location: Triple, profile: Sequence[tuple[float, float]], rounded: bool = False) -> Any:
    mesh = bmesh.new()
    points = [mesh.verts.new((radius, 0, height)) for radius, height in profile]
    edges = [mesh.edges.new(pair) for pair in zip(points, points[1:], strict=False)]  # noqa: RUF007
    bmesh.ops.spin(mesh, geom=points + edges, axis=(0, 0, 1), angle=2 * pi, steps=32)
    bmesh.ops.remove_doubles(mesh, verts=mesh.verts, dist=1e-5)
    obj = add(name, mesh, look, location)
    if rounded:
        obj.data.shade_smooth()
        obj.modifiers.new("Subdivision", "SUBSURF")
    return obj


def rod(name: str, look: Any, location: Triple, radius: float, height: float) -> Any:
    return lathe(name, look, location, [(0, 0), (radius, 0), (radius, height), (0, height)])


def plant(location: Triple, pot: Any, green: Any) -> None:
    lathe("Pot", pot, location, [(0, 0), (0.15, 0), (0.21, 0.42), (0.19, 0.42), (0.18, 0.36), (0, 0.36)])
    mesh = bmesh.new()
    for _ in range(46):
        angle, reach, tall = random.uniform(0, 2 * pi), random.uniform(0.1, 0.62), random.uniform(0.6, 1.55)
        out, side = Vector((cos(angle), sin(angle), 0)), Vector((-sin(angle), cos(angle), 0))
        rungs = []
        for t in np.linspace(0, 1, 16):
            middle = out * reach * t**2.2 + Vector((0, 0, 0.36 + tall * sin(t * 1.9)))
            width = 0.004 + 0.065 * sin(pi * max(t - 0.5, 0) * 2)
            rungs.append(
                [mesh.verts.new(middle + side * width * k + Vector((0, 0, 0.3 * width * abs(k)))) for k in (-1, 0, 1)]
            )
        for a, b in zip(rungs, rungs[1:], strict=False):  # noqa: RUF007
            for k in (0, 1):
                mesh.faces.new((a[k], a[k + 1], b[k + 1], b[k]))
    add("Plant", mesh, green, location)


def room(white: Any, oak: Any) -> None:
    box(
        "Floor",
        textured("floor", planks((0.74, 0.58, 0.42), 12), 0.32, (0.45, 0.55, 1)),
        (0, 0, -0.05),
        (6.4, 7.4, 0.1),
    )
    box("Ceiling", white, (0, 0, 3.05), (6.4, 7.4, 0.1))
    box("Back wall", material("teal", (0.1, 0.25, 0.27), 0.8), (0, 2.6, 1.5), (6, 0.2, 3))
    box("Front wall", white, (0, -3.6, 1.5), (6, 0.2, 3))
    box("Right wall", white, (3.1, 0, 1.5), (0.2, 7.4, 3))
    for y, z, long, tall in ((0, 0.2, 7.4, 0.4), (0, 2.85, 7.4, 0.3), (2.75, 1.55, 1.7, 2.3), (-3, 1.55, 1.4, 2.3)):
        box("Window wall", white, (-3.1, y, z), (0.2, long, tall))
    for y in np.linspace(-2.3, 1.9, 7):
        box("Mullion", white, (-3.1, y, 1.55), (0.08, 0.06, 2.3), 0.005)
    for z in (0.43, 1.2, 1.95, 2.67):
        box("Transom", white, (-3.1, -0.2, z), (0.06, 4.2, 0.04), 0.005)
    box("Skirting", white, (0, 2.49, 0.06), (6, 0.03, 0.12), 0.005)
    for x in np.arange(1.5, 3, 0.09):
        box("Slat", oak, (x, 2.47, 1.56), (0.05, 0.05, 2.88), 0.004)


def furniture(white: Any, oak: Any) -> None:
    linen, rust = material("linen", (0.72, 0.66, 0.57), 0.9), material("rust", (0.55, 0.13, 0.04), 0.85)
    ochre, dark = material("ochre", (0.75, 0.42, 0.06), 0.85), material("charcoal", (0.03, 0.03, 0.035), 0.4)
    brass, green = material("brass", (0.9, 0.62, 0.28), 0.22, metallic=1), material("leaf", (0.06, 0.22, 0.04), 0.4)
    box("Sofa", linen, (-0.3, 1.9, 0.25), (2.4, 0.95, 0.2), 0.04)
    for side in (-1, 1):
        box("Arm", linen, (-0.3 + 1.25 * side, 1.9, 0.41), (0.22, 0.98, 0.52), 0.08)
        box("Seat", linen, (-0.3 + 0.57 * side, 1.82, 0.43), (1.12, 0.84, 0.19), 0.07)
        box("Back", linen, (-0.3 + 0.57 * side, 2.25, 0.7), (1.12, 0.24, 0.52), 0.1, (-0.16, 0, 0))
        box(
            "Cushion",
            rust if side < 0 else ochre,
            (-0.3 + 0.85 * side, 2, 0.72),
            (0.46, 0.15, 0.44),
            0.075,
            (-0.4, 0, -0.3 * side),
        )
        for y in (1.5, 2.3):
            rod("Foot", oak, (-0.3 + 1.22 * side, y, 0), 0.025, 0.16)
    rod("Rug", material("wool", (0.6, 0.55, 0.48), 1), (-0.3, 0.45, 0), 1.35, 0.012)
    lathe("Table", oak, (-0.4, 0.5, 0), [(0, 0.37), (0.56, 0.37), (0.6, 0.4), (0.6, 0.415), (0, 0.415)])
    for angle in (0.4, 2.5, 4.6):
        rod("Leg", dark, (-0.4 + 0.42 * cos(angle), 0.5 + 0.42 * sin(angle), 0.012), 0.016, 0.36)
    vase = [
        (0, 0),
        (0.06, 0),
        (0.07, 0.01),
        (0.12, 0.12),
        (0.035, 0.24),
        (0.035, 0.32),
        (0.045, 0.34),
        (0.025, 0.33),
        (0, 0.25),
    ]
    lathe("Vase", brass, (-0.62, 0.62, 0.416), vase, rounded=True)
    ball = [(0.085 * sin(t), 0.085 - 0.085 * cos(t)) for t in np.linspace(0, pi, 24)]
    lathe("Glass ball", material("glass", (1, 1, 1), 0, transmission_weight=1), (-0.38, 0.25, 0.416), ball)
    box("Book", rust, (-0.1, 0.6, 0.432), (0.3, 0.22, 0.03), 0.003, (0, 0, 0.4))
    box("Book", white, (-0.1, 0.6, 0.46), (0.25, 0.18, 0.025), 0.003, (0, 0, 0.1))
    lathe(
        "Pouf", rust, (1.1, 0.6, 0), [(0, 0), (0.3, 0), (0.36, 0.06), (0.36, 0.34), (0.3, 0.4), (0, 0.41)], rounded=True
    )
    plant((-2.3, 1.85, 0), white, green)

    y, x = np.mgrid[:256, :384] / 256
    art = np.full((256, 384, 3), (0.93, 0.89, 0.8))
    art[np.hypot(x - 0.5, y - 0.6) < 0.22] = (0.85, 0.42, 0.2)
    art[y < 0.38 + 0.09 * np.sin(x * 4.5)] = (0.87, 0.68, 0.33)
    art[y < 0.2 + 0.08 * np.cos(x * 3.5 + 2)] = (0.2, 0.3, 0.33)
    box("Frame", oak, (-0.3, 2.47, 1.85), (1.44, 0.04, 0.98), 0.004)
    box(
        "Picture",
        textured("picture", art, 0.8, (1, 1, 1), "Generated"),
        (-0.3, 2.447, 1.85),
        (1.36, 0.9, 0.01),
        turn=(pi / 2, 0, 0),
    )

    rod("Lamp foot", brass, (1.6, 2, 0), 0.16, 0.02)
    rod("Lamp stem", brass, (1.6, 2, 0), 0.011, 1.45)
    lathe("Shade", white, (1.6, 2, 1.42), [(0.26, 0), (0.17, 0.32)])


def light(kind: str, location: Triple, color: Triple, energy: float, **settings: float) -> Any:
    obj = bpy.data.objects.new(kind.title(), bpy.data.lights.new(kind.title(), kind))
    obj.location, obj.data.color, obj.data.energy = location, color, energy
    for name, value in settings.items():
        setattr(obj.data, name, value)
    bpy.context.collection.objects.link(obj)
    return obj


def main() -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    white, oak = material("white", (0.8, 0.78, 0.74)), textured("oak", planks((0.68, 0.5, 0.33), 1), 0.4, (1, 1, 1))
    room(white, oak)
    furniture(white, oak)
    sun = light("SUN", (-6, -3.6, 3.1), (1, 0.86, 0.68), 9, angle=radians(0.9))
    sun.rotation_euler = sun.location.to_track_quat("Z", "Y").to_euler()
    light("POINT", (1.6, 2, 1.58), (1, 0.62, 0.3), 28, shadow_soft_size=0.04)

    scene = bpy.context.scene
    scene.world = bpy.data.worlds.new("Sky")
    scene.world.use_nodes = True
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = (2.6, 3.1, 4, 1)
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(scene.camera)
    scene.camera.location, scene.camera.rotation_euler = (1.3, -3.2, 1.25), (pi / 2, 0, radians(20))
    scene.camera.data.lens, scene.camera.data.shift_y = 28, -0.055
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "CYCLES", 1280, 720
    scene.render.filepath = "//demo"
    scene.view_settings.look = "AgX - Medium High Contrast"
    for area in (area for screen in bpy.data.screens for area in screen.areas):
        if area.type == "FILE_BROWSER":
            area.spaces[0].params.directory = b"//"
        elif area.type == "VIEW_3D":
            area.spaces[0].region_3d.view_perspective = "CAMERA"
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(__file__).resolve().parents[1] / "assets/demo.blend"), compress=True)


if __name__ == "__main__":
    main()
