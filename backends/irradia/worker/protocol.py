"""Messages between Blender and the worker: JSON, followed by the raw bytes of its arrays.

Only the dataclasses listed here can be built from a message. Meshes and images that the last scene
held are named by their keys and not sent again.
"""

from __future__ import annotations

import json
import struct
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ..scene import data
from ..scene.data import Array, Image, Mesh, Scene, View


@dataclass
class Render:
    scene: Scene
    view: View


@dataclass
class Cancel:
    """Ends the render in progress, if there is one."""


@dataclass
class Ready:
    device: str


@dataclass
class Done:
    """Each Render is answered last by one Done, finished or cancelled."""


@dataclass
class Failed:
    message: str


_DATA = ("Mesh", "Image", "Material", "Model", "Lamp", "Limits", "Scene", "Camera", "View", "Tile", "Progress")
_TYPES = {kind.__name__: kind for kind in (Render, Cancel, Ready, Done, Failed, *(getattr(data, n) for n in _DATA))}
_LENGTH = struct.Struct("<Q")


class Sender:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._held: set[str] = set()

    def send(self, message: object) -> None:
        arrays: list[Array] = []
        used: set[str] = set()

        def encode(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                arrays.append(np.ascontiguousarray(value))
                return {"$": "array", "dtype": value.dtype.str, "shape": value.shape}
            if isinstance(value, np.generic):
                return value.item()
            if isinstance(value, Mesh | Image):
                is_known = value.key in self._held or value.key in used
                used.add(value.key)
                if is_known:
                    return {"$": "held", "key": value.key}
            # Dictionaries travel as pairs, since their keys can be a user's text.
            fields = {
                k: {"$": "dict", "items": list(v.items())} if isinstance(v, dict) else v for k, v in vars(value).items()
            }
            return {"$": type(value).__name__, **fields}

        text = json.dumps(message, default=encode).encode()
        if isinstance(message, Render):
            self._held = used
        self._stream.write(_LENGTH.pack(len(text)) + text)
        for array in arrays:
            self._stream.write(array.reshape(-1).view(np.uint8).data)
        self._stream.flush()


class Receiver:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._held: dict[str, Mesh | Image] = {}

    def _read(self, shape: Any, dtype: Any = np.uint8) -> Array:
        array = np.empty(shape, dtype)
        if array.size and self._stream.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
            raise EOFError
        return array

    def receive(self) -> Any:
        """Raises EOFError once the other process is gone."""
        used: dict[str, Mesh | Image] = {}

        def decode(fields: dict[str, Any]) -> Any:
            kind = fields.pop("$")
            if kind == "array":
                return self._read(fields["shape"], fields["dtype"])
            if kind == "dict":
                return dict(fields["items"])
            value = used.get(fields["key"]) or self._held[fields["key"]] if kind == "held" else _TYPES[kind](**fields)
            if isinstance(value, Mesh | Image):
                used[value.key] = value
            return value

        (length,) = _LENGTH.unpack(self._read(_LENGTH.size).tobytes())
        message = json.loads(self._read(length).tobytes(), object_hook=decode)
        if isinstance(message, Render):
            self._held = used
        return message
