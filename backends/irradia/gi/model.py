"""The learned parts together, and their weights on disk."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn

from ..files import write_atomically
from .arrays import DEVICE
from .decoder import Decoder
from .hoct import Tokeniser
from .pitg import Attention


@dataclass(frozen=True)
class Architecture:
    """Widths of the networks. 0 stands for the part's plain counterpart."""

    tokeniser: int = 16
    attention: int = 24
    decoder: int = 48


class Model(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.tokeniser = Tokeniser(architecture.tokeniser) if architecture.tokeniser else None
        self.attention = Attention(architecture.attention) if architecture.attention else None
        self.decoder = Decoder(architecture.decoder)
        self.to(DEVICE)

    @staticmethod
    def load(path: Path) -> Model:
        with safe_open(path, "pt") as file:
            model = Model(Architecture(**json.loads(file.metadata()["architecture"])))
        model.load_state_dict(load_file(path))
        return model.eval().requires_grad_(False)

    def save(self, path: Path) -> None:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        write_atomically(path, save(tensors, {"architecture": json.dumps(asdict(self.architecture))}))
