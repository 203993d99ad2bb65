"""The scene's data types.

Axes and units are Blender's: right-handed, Z up, metres, radians, scene-linear RGB. Cameras and
lamps look along their own -Z. Row 0 of every picture is its bottom.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntFlag
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ..splats.data import Splats

Array = NDArray[Any]
Rgb = tuple[float, float, float]
Quality = Literal["DRAFT", "STANDARD", "HIGH"]

MAX_PIXELS = 2**28  # 16384 x 16384
PROFILE_SHAPE = (181, 73)
# The picture is the last two, plus each colour times its direct and indirect light. "albedo" is the diffuse colour.
LIGHT_PASSES = (
    "diffuse_direct",
    "diffuse_indirect",
    "glossy_direct",
    "glossy_indirect",
    "emission",
    "environment",
)


class Ray(IntFlag):
    """Kinds of ray. As a set, the kinds that can see an object."""

    CAMERA = 1
    DIFFUSE = 2
    GLOSSY = 4
    TRANSMISSION = 8
    SHADOW = 16
    ALL = 31


def digest(arrays: Iterable[Array], label: str = "") -> str:
    """A name for the contents of some arrays."""
    state = hashlib.sha256(label.encode())
    for array in arrays:
        state.update(f"{array.dtype}{array.shape}".encode())
        state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()[:32]


@dataclass(eq=False)
class Mesh:
    """Triangles in object space. Equal meshes have equal keys, and reach the worker once."""

    positions: Array  # [V, 3] float32, finite
    triangles: Array  # [T, 3] uint32
    slots: Array  # [T] int32, ascending: each triangle's material slot
    normals: Array | None = None  # [T, 3, 3] float32 at the corners; None for flat shading
    attributes: dict[str, Array] = field(default_factory=dict)  # each [T, 3, 1..4] float32
    key: str = ""

    def __post_init__(self) -> None:
        arrays = [self.positions, self.triangles, self.slots, *self.attributes.values()]
        arrays += [] if self.normals is None else [self.normals]
        self.key = self.key or digest(arrays, repr(list(self.attributes)))

    @property
    def slot_count(self) -> int:
        return int(self.slots[-1]) + 1


@dataclass(eq=False)
class Image:
    pixels: Array  # [H, W, 4], uint8 or float32
    srgb: bool = False  # whether the colours still need decoding
    key: str = ""

    def __post_init__(self) -> None:
        self.key = self.key or digest([self.pixels], str(self.srgb))


@dataclass(eq=False)
class Material:
    """A compiled surface: see `irradia.scene.program`."""

    values: Array  # [len(Surface fields), 4] float32: a constant, then the register that replaces it or -1
    code: Array  # [N, 16] float32
    images: list[Image]
    attributes: list[str]
    without_normals: int  # so many of the instructions give all the other fields
    is_sampled: bool = True  # whether shadow rays seek its emission, or only bounced rays find it

    @property
    def key(self) -> str:
        return digest(
            [self.values, self.code], repr(([image.key for image in self.images], self.attributes, self.is_sampled))
        )


@dataclass(eq=False)
class Model:
    """A mesh with its materials, and every place where it stands."""

    name: str  # unique, and the same from frame to frame
    mesh: Mesh
    materials: list[int]  # for each slot, an index into Scene.materials
    world_from_object: Array  # [N, 4, 4] float32, invertible
    visibility: int = Ray.ALL
    info: Array | None = None  # [N, 6] float32, if a material asks: colour, alpha, pass index, a random number
    is_catcher: bool = False  # of shadows; the renderer draws it as a plain surface
    is_animated: bool = False  # a hint

    @property
    def key(self) -> str:
        label = self.name, self.mesh.key, list(map(int, self.materials)), int(self.visibility), self.is_animated
        return digest([self.world_from_object, *([] if self.info is None else [self.info])], repr(label))


@dataclass(eq=False)
class Cloud:
    """Splats in object space."""

    splats: Splats
    key: str = ""

    def __post_init__(self) -> None:
        self.key = self.key or digest(value for value in vars(self.splats).values() if isinstance(value, np.ndarray))


@dataclass(eq=False)
class SplatModel:
    cloud: Cloud
    world_from_object: Array  # [4, 4], invertible
    visibility: int = Ray.ALL


@dataclass(eq=False)
class Lamp:
    kind: Literal["POINT", "SPOT", "SUN", "RECTANGLE", "ELLIPSE"]
    world_from_lamp: Array  # [4, 4]
    power: Rgb  # Blender's watts; W/m² for a sun
    size: tuple[float, float] = (0.0, 0.0)  # an area lamp's sides, before the matrix's scale
    radius: float = 0.0  # metres; for a sun, half its angle
    cone: float = np.pi  # a spot's size, or an area lamp's spread
    blend: float = 0.0
    soft_falloff: bool = True
    visibility: int = Ray.ALL & ~Ray.CAMERA  # SHADOW: whether it casts shadows
    # Of a point or a spot, PROFILE_SHAPE float32: a factor by the angle from -Z, and the turn from -Y through -X.
    profile: Array | None = None


@dataclass
class Limits:
    """Cycles' Light Paths settings, with its defaults."""

    bounces: int = 12
    diffuse: int = 4
    glossy: int = 4
    transmission: int = 12
    transparent: int = 8
    clamp_direct: float = 0.0  # 0 is off
    clamp_indirect: float = 10.0
    blur_glossy: float = 1.0
    reflective_caustics: bool = True
    refractive_caustics: bool = True
    light_tree: bool = True  # how Cycles picks lights, which decides what its clamps remove


@dataclass(eq=False)
class Scene:
    """All that light transport depends on."""

    models: list[Model]
    materials: list[Material]
    lamps: list[Lamp]
    world: Material  # its emission, with the direction as the position
    limits: Limits = field(default_factory=Limits)
    splats: list[SplatModel] = field(default_factory=list)

    @property
    def key(self) -> str:
        parts = [model.key for model in self.models] + [material.key for material in (*self.materials, self.world)]
        parts += [
            digest([model.world_from_object], f"{model.cloud.key} {int(model.visibility)}") for model in self.splats
        ]
        lamps = [vars(lamp) | {"world_from_lamp": None, "profile": lamp.profile is None} for lamp in self.lamps]
        arrays = [array for lamp in self.lamps for array in (lamp.world_from_lamp, lamp.profile) if array is not None]
        return digest(arrays, repr((parts, lamps, self.limits)))


@dataclass
class Aperture:
    radius_m: float = 0.0  # 0 for no depth of field
    focus_m: float = 1.0
    blades: int = 0  # below 3, it is round
    rotation: float = 0.0
    ratio: float = 1.0  # its height over its width


@dataclass(eq=False)
class Camera:
    world_from_camera: Array  # [4, 4], without scale
    # Left, right, bottom, top: on the plane at distance 1, or in metres if orthographic.
    window: tuple[float, float, float, float]
    orthographic: bool = False
    clip_m: tuple[float, float] = (0.1, 1000.0)
    aperture: Aperture = field(default_factory=Aperture)
    # Of a panorama, in place of the window: [N, N, 4] float32 from corner to corner of the picture. Each is a direction
    # in the camera's space, then a number that is negative where the lens sees nothing.
    directions: Array | None = None

    @property
    def key(self) -> str:
        numbers = np.array([*self.window, self.orthographic, *self.clip_m, *vars(self.aperture).values()])
        return digest([self.world_from_camera, numbers, *([] if self.directions is None else [self.directions])])


@dataclass(eq=False)
class View:
    """One picture of a scene."""

    camera: Camera
    size: tuple[int, int]  # width and height in pixels, which fill the camera's window
    quality: Quality = "STANDARD"
    pixel_filter: Literal["BOX", "GAUSSIAN", "BLACKMAN_HARRIS"] = "BLACKMAN_HARRIS"
    filter_width: float = 1.5
    exposure: float = 1.0  # a factor
    transparent: bool = False
    passes: list[str] = field(default_factory=list)  # also "depth", "normal", "albedo", "glossy_color", LIGHT_PASSES
    seed: int = 0
    afresh: bool = False  # whether it must come out the same whatever was rendered before it

    @property
    def key(self) -> str:
        return repr(vars(self) | {"camera": self.camera.key})


@dataclass(eq=False)
class Tile:
    """A finished part of a picture."""

    x: int
    y: int
    passes: dict[str, Array]  # each [H, W, C] float32; "color" is premultiplied RGBA


@dataclass(eq=False)
class Frame:
    """One whole picture of a live view."""

    color: Array  # [H, W, 4] float32, premultiplied; it fills the view's window, with fewer pixels while coarse
    samples: int  # for each of the view's pixels; 0 while coarse
