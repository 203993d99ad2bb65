"""The learned parts together, and their weights on disk."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ..files import write_atomically
from .arrays import DEVICE
from .decoder import Decoder
from .hoct import Tokeniser, Tokens, by_area
from .patches import Patches
from .pitg import Attention


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    write_atomically(path, save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, metadata))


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

    def tokens(self, patches: Patches) -> Tokens:
        return self.tokeniser(patches) if self.tokeniser else by_area(patches)

    @staticmethod
    def load(path: Path) -> Model:
        with safe_open(path, "pt") as file:
            model = Model(Architecture(**json.loads(file.metadata()["architecture"])))
        model.load_state_dict(load_file(path))
        return model.eval().requires_grad_(False)

    def save(self, path: Path) -> None:
        save_tensors(path, self.state_dict(), {"architecture": json.dumps(asdict(self.architecture))})
