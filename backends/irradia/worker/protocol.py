"""Messages between Blender and the worker: JSON, followed by the raw bytes of its arrays.

Only the dataclasses listed here can be built from a message. A channel is one user of the worker,
such as a viewport. Models, meshes, materials and images that a channel's last scene held are named
by their keys and not sent again.
"""

from __future__ import annotations

import json
import struct
from collections import ChainMap
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ..scene import data
from ..scene.data import Array, Cloud, Frame, Image, Material, Mesh, Model, Scene, Tile, View
from ..splats.data import Splats
from ..tasks import Progress


@dataclass
class Render:
    """Like Watch, it replaces the job that its channel had."""

    scene: Scene
    view: View
    channel: str = "render"
    job: int = 0


@dataclass
class Watch:
    """Asks for the frames of a live view. With no scene, the channel's last one stays."""

    scene: Scene | None
    view: View
    channel: str
    job: int


@dataclass
class Limit:
    """A live view rests once it has this many samples, and goes on if the limit is raised."""

    channel: str
    samples: int


@dataclass
class Cancel:
    """Ends the channel's job, if it has one."""

    channel: str


@dataclass
class Close:
    """Also frees all that the channel holds."""

    channel: str


@dataclass
class Ready:
    device: str
    versions: dict[str, str]


@dataclass
class Reply:
    channel: str
    job: int
    event: Progress | Tile | Frame | None  # None follows a render's last tile


@dataclass
class Failed:
    message: str


_MESSAGES = Render, Watch, Limit, Cancel, Close, Ready, Reply, Failed
_DATA = (
    "SplatModel",
    "Aperture",
    "Mesh",
    "Image",
    "Material",
    "Model",
    "Lamp",
    "Limits",
    "Scene",
    "Camera",
    "View",
    "Tile",
    "Frame",
)
_TYPES = {
    kind.__name__: kind for kind in (*_MESSAGES, Progress, Splats, Cloud, *(getattr(data, name) for name in _DATA))
}
_LENGTH = struct.Struct("<Q")
Part = Mesh | Image | Material | Model | Cloud


class _Held:
    """The parts of each channel's last scene. Both ends keep the same account."""

    def __init__(self) -> None:
        self._channels: dict[str, dict[str, Part]] = {}

    def parts(self) -> ChainMap[str, Part]:
        """By key. What is added lasts only as long as the result."""
        return ChainMap({}, *self._channels.values())

    def update(self, message: object) -> None:
        if isinstance(message, Close):
            self._channels.pop(message.channel, None)
        elif isinstance(message, Render | Watch) and (scene := message.scene):
            materials = [*scene.materials, scene.world]
            parts: list[Part] = [*scene.models, *(model.mesh for model in scene.models), *materials]
            parts += [image for material in materials for image in material.images]
            parts += [model.cloud for model in scene.splats]
            self._channels[message.channel] = {part.key: part for part in parts}


class Sender:
    def __init__(self, stream: IO[bytes], after: Render | None = None) -> None:
        """`after` is a message that both ends have already."""
        self._stream = stream
        self._held = _Held()
        self._held.update(after)

    def send(self, message: object) -> None:
        arrays: list[Array] = []
        known = self._held.parts()

        def encode(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                arrays.append(np.ascontiguousarray(value))
                return {"$": "array", "dtype": value.dtype.str, "shape": value.shape}
            if isinstance(value, np.generic):
                return value.item()
            if isinstance(value, Part):
                if (key := value.key) in known:
                    return {"$": "held", "key": key}
                known[key] = value
            # Dictionaries travel as pairs, since their keys can be a user's text.
            fields = {
                k: {"$": "dict", "items": list(v.items())} if isinstance(v, dict) else v for k, v in vars(value).items()
            }
            return {"$": type(value).__name__, **fields}

        text = json.dumps(message, default=encode).encode()
        self._held.update(message)
        self._stream.write(_LENGTH.pack(len(text)) + text)
        for array in arrays:
            self._stream.write(array.reshape(-1).view(np.uint8).data)
        self._stream.flush()


class Receiver:
    def __init__(self, stream: Any, after: Render | None = None) -> None:
        self._stream = stream
        self._held = _Held()
        self._held.update(after)

    def _read(self, shape: Any, dtype: Any = np.uint8) -> Array:
        array = np.empty(shape, dtype)
        if array.size and self._stream.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
            raise EOFError
        return array

    def receive(self) -> Any:
        """Raises EOFError once the other process is gone."""
        known = self._held.parts()

        def decode(fields: dict[str, Any]) -> Any:
            kind = fields.pop("$")
            if kind == "array":
                return self._read(fields["shape"], fields["dtype"])
            if kind == "dict":
                return dict(fields["items"])
            if kind == "held":
                return known[fields["key"]]
            value = _TYPES[kind](**fields)
            if isinstance(value, Part):
                known[value.key] = value
            return value

        (length,) = _LENGTH.unpack(self._read(_LENGTH.size).tobytes())
        message = json.loads(self._read(length).tobytes(), object_hook=decode)
        self._held.update(message)
        return message
