"""python -m benchmarks.person_scenes FIGURE.glb FOLDER

Films a rigged figure with Cycles, in a patterned room: four cameras around it give the input, and four between those
the truth. The rig needs Mixamo's names for its bones. The light is one sun and an even glow, so that there is no noise.
"""

from __future__ import annotations

import argparse
import json
import math
import tempfile
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix, Vector
from PIL import Image

from irradia.reconstruct.pinhole import Pinhole

from .person_rig import FRAMES, SCORED, SIZE, cameras

_SAMPLES = 6
# By bone, its parent first: the direction at rest, for the figure's left side, and how far it swings along X and Y.
_SWINGS = {
    "Arm": ((0.7, 0, -0.7), (0.5, 0.8)),
    "ForeArm": ((0.5, -0.6, -0.3), (0.4, 0.5)),
    "UpLeg": ((0.18, -0.1, -1), (0.12, 0.45)),
    "Leg": ((0.1, 0.2, -1), (0.05, 0.25)),
}


def _glow(material: bpy.types.Material) -> None:
    for node in material.node_tree.nodes:
        if node.type == "BSDF_PRINCIPLED":
            color = node.inputs["Base Color"]
            node.inputs["Emission Color"].default_value = color.default_value
            node.inputs["Emission Strength"].default_value = 0.55
            for link in color.links:
                material.node_tree.links.new(link.from_socket, node.inputs["Emission Color"])
    material.cycles.emission_sampling = "NONE"


def _weave(material: bpy.types.Material, scale: float) -> None:
    """Mixes a print of small, coloured cells into it."""
    nodes, links = material.node_tree.nodes, material.node_tree.links
    color = next(node for node in nodes if node.type == "BSDF_PRINCIPLED").inputs["Base Color"]
    place, cells, mix = (nodes.new(f"ShaderNode{kind}") for kind in ("TexCoord", "TexVoronoi", "MixRGB"))
    cells.voronoi_dimensions, cells.inputs["Scale"].default_value, mix.inputs[0].default_value = "2D", scale, 0.6
    links.new(place.outputs["UV"], cells.inputs["Vector"])
    links.new(cells.outputs["Color"], mix.inputs[2])
    links.new(color.links[0].from_socket, mix.inputs[1])
    links.new(mix.outputs[0], color)


def _room() -> list[bpy.types.Object]:
    material = bpy.data.materials.new("Room")
    nodes, links = material.node_tree.nodes, material.node_tree.links
    cells, duller = nodes.new("ShaderNodeTexVoronoi"), nodes.new("ShaderNodeHueSaturation")
    cells.distance, cells.inputs["Scale"].default_value = "CHEBYCHEV", 16
    duller.inputs["Saturation"].default_value, duller.inputs["Value"].default_value = 0.5, 0.45
    links.new(cells.outputs["Color"], duller.inputs["Color"])
    links.new(duller.outputs[0], nodes["Principled BSDF"].inputs["Base Color"])
    bpy.ops.mesh.primitive_cube_add(size=9, location=(0, 0, 4.5))
    (room := bpy.context.object).data.materials.append(material)
    room.visible_shadow = False
    return [room]


def _pose(rig: bpy.types.Object, holder: bpy.types.Object, frame: int, facing: Matrix) -> None:
    phase = math.tau * frame / FRAMES
    holder.matrix_world = facing
    for number, (name, (rest, swing)) in enumerate(_SWINGS.items()):
        for side, sign in (("Left", 1), ("Right", -1)):
            bpy.context.view_layer.update()
            bone = next(each for each in rig.pose.bones if each.name.endswith(side + name))
            x, y = math.sin(2 * phase + number + sign), sign * math.cos(phase + number // 2 * math.pi)
            wanted = Vector((sign * (rest[0] + swing[0] * x), rest[1] + swing[1] * y, rest[2]))
            own = bone.children[0].head - bone.head
            turn = own.rotation_difference(rig.matrix_world.to_3x3().inverted() @ wanted).to_matrix().to_4x4()
            bone.matrix = Matrix.Translation(bone.head) @ turn @ Matrix.Translation(-bone.head) @ bone.matrix
    place = Matrix.Translation((0.2 * math.cos(phase), 0.2 * math.sin(phase), 0))
    holder.matrix_world = place @ Matrix.Rotation(1.3 * math.sin(phase), 4, "Z") @ facing
    bpy.context.view_layer.update()


def _shoot(pinhole: Pinhole, points: np.ndarray | None = None) -> Image.Image:
    """RGBA. With `points`, only the box around those is rendered."""
    scene, camera = bpy.context.scene, bpy.context.scene.camera
    camera.matrix_world = Matrix((pinhole.world_from_camera * (1, -1, -1, 1)).tolist())
    camera.data.lens, scene.render.use_border = 36 * pinhole.focal[0] / max(SIZE), points is not None
    if points is not None:
        pixels = pinhole.project(points)[0]
        low, high = (pixels.min(0) - 180) / SIZE, (pixels.max(0) + 180) / SIZE
        scene.render.border_min_x, scene.render.border_max_x = low[0], high[0]
        scene.render.border_min_y, scene.render.border_max_y = 1 - high[1], 1 - low[1]
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = str(Path(folder, "shot.png"))
        bpy.ops.render.render(write_still=True)
        return Image.open(scene.render.filepath).copy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figure", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--print", metavar="NAME", help="put a fine print on the materials with this in their names")
    arguments = parser.parse_args()
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(arguments.figure), disable_bone_shape=True)
    scene, figure, folder = bpy.context.scene, list(bpy.context.scene.objects), arguments.folder
    rig, holder = next(obj for obj in figure if obj.type == "ARMATURE"), bpy.data.objects.new("Holder", None)
    scene.collection.objects.link(holder)
    for obj in figure:
        obj.animation_data_clear()
        obj.parent = obj.parent or holder
    left = next(rig.matrix_world @ bone.head for bone in rig.pose.bones if bone.name.endswith("LeftArm"))
    facing, room = Matrix.Rotation(math.pi * (left.x < 0), 4, "Z"), _room()
    for material in bpy.data.materials:
        if arguments.print and arguments.print in material.name:
            _weave(material, 130)
        _glow(material)
    bpy.ops.object.light_add(type="SUN", rotation=(0.35, 0.2, 0))
    bpy.context.object.data.energy, bpy.context.object.data.angle = 2.5, 0.02
    bpy.ops.object.camera_add()
    scene.camera, scene.render.engine, scene.view_settings.view_transform = bpy.context.object, "CYCLES", "Standard"
    scene.cycles.samples, scene.cycles.max_bounces, scene.cycles.use_denoising = _SAMPLES, 0, False
    scene.render.resolution_x, scene.render.resolution_y = SIZE
    scene.render.film_transparent = scene.render.use_persistent_data = True
    scene.render.image_settings.compression = 0

    for obj in figure:
        obj.hide_render = True
    pinholes = cameras()
    empty = [_shoot(pinhole) for pinhole in pinholes[::2]]
    for obj in figure:
        obj.hide_render = False
    for name in ("truth", *(f"input/cam{index}" for index in range(4))):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for frame in range(1, FRAMES + 1):
        _pose(rig, holder, frame, facing)
        joints = np.array([rig.matrix_world @ bone.head for bone in rig.pose.bones])
        # The other frames only calibrate and uncover the background, so they go without a shadow or smooth edges.
        scene.cycles.samples = _SAMPLES if frame in SCORED else 1
        for obj in room:
            obj.hide_render = frame not in SCORED
        for index, pinhole in enumerate(pinholes[::2]):
            picture = Image.alpha_composite(empty[index], _shoot(pinhole, joints)).convert("RGB")
            picture.save(folder / f"input/cam{index}/{frame:04}.jpg", quality=97, subsampling=0)
        for obj in room:
            obj.hide_render = True
        for index, pinhole in enumerate(pinholes * (frame in SCORED)):
            _shoot(pinhole, joints).save(folder / f"truth/{frame:04}-{index}.png")
    rows = [
        {"file_path": f"input/cam{index}", "fl_x": each.focal[0], "w": SIZE[0], "h": SIZE[1]}
        | {"transform_matrix": (each.world_from_camera * (1, -1, -1, 1)).tolist()}
        for index, each in enumerate(pinholes[::2])
    ]
    (folder / "transforms.json").write_text(json.dumps({"frames": rows}), encoding="utf-8")


if __name__ == "__main__":
    main()
