"""Loads published weights, strictly, and without running any pickled code."""

from __future__ import annotations

import json
import pickle
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ...errors import IrradiaError
from ...gi.model import save_tensors
from .architecture import ADAPTIVESPLAT, ANYSPLAT, ARGUS, HIREFF, VGGT, Architecture
from .argus import Argus
from .dinov2 import Dinov2
from .hireff import Hireff
from .network import Network

_UNUSED = ("track_head.", "distill_")  # VGGT's tracker, and AnySplat's frozen teacher
# From the names that Hugging Face's transformers gives DINOv2's parameters.
_RENAMED = {
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def _tensors(file: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """With the file's metadata."""
    try:
        if file.suffix.lower() == ".safetensors":
            with safe_open(file, "pt") as opened:
                return {name: opened.get_tensor(name) for name in opened.keys()}, opened.metadata() or {}  # noqa: SIM118
        stored = torch.load(file, "cpu", weights_only=True)
        stored = next((stored[key] for key in ("state_dict", "model_state", "model") if key in stored), stored)
        return {name.removeprefix("module."): value for name, value in stored.items() if isinstance(value, Tensor)}, {}
    except pickle.UnpicklingError as error:
        raise IrradiaError(
            f"{file.name} is damaged or holds Python objects, and Irradia runs no pickled code. "
            "Ask its authors for the weights alone, as a .safetensors file."
        ) from error
    except (SafetensorError, RuntimeError, EOFError, AttributeError, KeyError, IndexError) as error:
        raise IrradiaError(f"{file.name} is damaged, or is not a checkpoint. Download it again.") from error


def _filled(module: nn.Module, state: dict[str, Tensor], file: Path) -> None:
    shapes = {name: value.shape for name, value in module.state_dict().items()}
    faults = {
        "lacks": [name for name in shapes if name not in state],
        "has the unknown": [name for name in state if name not in shapes],
        "has another shape for": [name for name in shapes if name in state and state[name].shape != shapes[name]],
    }
    for fault, names in faults.items():
        if names:
            more = f" and {len(names) - 1:,} more" * (len(names) > 1)
            raise IrradiaError(f"{file.name} is not a checkpoint that Irradia knows: it {fault} {names[0]}{more}.")
    module.load_state_dict({name: value.float() for name, value in state.items()}, assign=True)


def _describer(state: dict[str, Tensor], file: Path) -> Dinov2:
    for old, new in _RENAMED.items():
        state = {name.replace(old, new): value for name, value in state.items()}
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        state[name.replace("query", "qkv")] = torch.cat(parts)
    (_, places, width), depth = state["pos_embed"].shape, sum(name.endswith("ls1.gamma") for name in state)
    with torch.device("meta"):
        registers = state["register_tokens"].shape[1] if "register_tokens" in state else 0
        describer = Dinov2(width, depth, max(width // 64, 1), registers, round((places - 1) ** 0.5))
    _filled(describer, state, file)
    return describer.eval().requires_grad_(False)


def load(files: Sequence[Path]) -> Network | Dinov2:
    """On the CPU. Each file is laid over those before it. One of another size states its `Architecture` as metadata."""
    state: dict[str, Tensor] = {}
    metadata: dict[str, str] = {}
    for file in files:
        tensors, stated = _tensors(file)
        metadata |= stated
        if "embeddings.position_embeddings" in tensors:
            return _describer(tensors, file)
        # AnySplat wraps the network as an encoder, and its trainer wraps that, beside its own losses.
        wrapped = {
            found[1]: value
            for name, value in tensors.items()
            if (found := re.fullmatch(r"(?:model\.)?encoder\.(.+)", name))
        }
        state |= {name: value for name, value in (wrapped or tensors).items() if not name.startswith(_UNUSED)}
    if "architecture" in metadata:
        sizes = json.loads(metadata["architecture"])
        shape = Architecture(**sizes | {name: tuple(sizes[name]) for name in ("taps", "channels")})
    elif "aggregator.covisibility_token" in state:  # its point heads serve only in training, and may be left out
        shape = replace(ARGUS, has_point_head=any("point_head." in name for name in state))
    elif "mask_head.norm.weight" in state:
        shape = HIREFF
    elif "gaussian_param_head.mask_merge.weight" in state:
        shape = ADAPTIVESPLAT
    else:
        shape = ANYSPLAT if "gaussian_param_head.norm.weight" in state else VGGT
    with torch.device("meta"):
        network = (Argus if shape.reference_depth else Hireff if shape.side_width else Network)(shape)
    _filled(network, state, files[-1])
    return network


def save(network: Network, path: Path) -> None:
    """In half precision, with its architecture."""
    weights = {name: value.half() for name, value in network.state_dict().items()}
    save_tensors(path, weights, {"architecture": json.dumps(asdict(network.shape))})
