"""Pictures that a stage works out for each view. They live on disk, so that memory is flat and a run resumes."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..files import replacing
from ..gi.arrays import DEVICE


class Maps:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.get = lru_cache(20)(self._read)  # the caller must not change the result

    def _path(self, name: str, index: int) -> Path:
        return self.folder / f"{name}-{index:04}.npy"

    def _read(self, name: str, index: int) -> Tensor:
        return torch.from_numpy(np.load(self._path(name, index))).to(DEVICE)

    def put(self, name: str, index: int, planes: Tensor) -> None:
        with replacing(self._path(name, index)) as partial:
            np.save(partial, planes.contiguous().cpu().numpy())

    def ensure(self, name: str, index: int, work: Callable[[int], Tensor]) -> None:
        if not self._path(name, index).exists():
            self.put(name, index, work(index))

    def discard(self, name: str) -> None:
        for path in self.folder.glob(f"{name}-*.npy"):
            path.unlink()
