"""The optimisation loop, which can be stopped and resumed."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..model import save_tensors

_SAVE_EVERY = 100
_ADAM = ("step", "exp_avg", "exp_avg_sq")


def fit(
    module: nn.Module, loss: Callable[[np.random.Generator], Tensor], steps: int, rate: float, checkpoint: Path
) -> None:
    """Trains `module` up to step `steps`, going on from the checkpoint if there is one."""
    named = {name: each for name, each in module.named_parameters() if each.requires_grad}
    # Constants that act alone must travel much further than a layer's weights.
    groups = [[p for name, p in named.items() if name.endswith(("weight", "bias")) == layer] for layer in (True, False)]
    optimiser = torch.optim.Adam([{"params": group} for group in groups], betas=(0.9, 0.98))
    first = 0
    if checkpoint.exists():
        stored = load_file(checkpoint)
        first = int(stored["step"])
        module.load_state_dict({name: stored[name] for name in named}, strict=False)
        for name, parameter in named.items():
            optimiser.state[parameter] = {
                key: stored[f"{name}/{key}"].to("cpu" if key == "step" else parameter.device) for key in _ADAM
            }

    recent, started = [], time.perf_counter()
    for step in range(first, steps):
        pace = min((step + 1) / 30, 0.51 + 0.49 * math.cos(math.pi * step / steps))
        for group, factor in zip(optimiser.param_groups, (1, 8), strict=True):
            group["lr"] = rate * factor * pace
        value = loss(np.random.default_rng(step))
        optimiser.zero_grad()
        value.backward()
        if nn.utils.clip_grad_norm_(named.values(), 1).isfinite():
            optimiser.step()
            recent.append(value.item())
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            state = {f"{name}/{key}": optimiser.state[p][key] for name, p in named.items() for key in _ADAM}
            tensors = state | named | {"step": torch.tensor(step + 1)}
            save_tensors(checkpoint, tensors)
            seconds = time.perf_counter() - started
            print(
                f"{checkpoint.stem}: step {step + 1} of {steps}, loss {np.mean(recent):.4f}, {seconds:.0f} s",
                flush=True,
            )
            recent.clear()
