"""Runs per-pixel code as one Dr.Jit kernel on torch tensors, with gradients.

Eager torch is slower at the same arithmetic, as each operation passes over memory. Tensors here are
[..., C] with C a multiple of 4, and a kernel sees each pixel as a list of C floats.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import interrupt
from .arrays import Float, UInt32, dr, mi, read_row

Row = list[Float]


def load(tensor: Tensor, index: UInt32) -> Row:
    return read_row(Float(tensor.detach().reshape(-1)), tensor.shape[-1], index)


def store(rows: list[Row], shape: torch.Size) -> list[Tensor]:
    """Evaluates rows of a lane for each pixel, into tensors of [*shape, C]. C is padded with zeros."""
    padded = [row + [Float(0)] * (-len(row) % 4) for row in rows]
    targets = [dr.empty(Float, shape.numel() * len(row)) for row in padded]
    for target, row in zip(targets, padded, strict=True):
        dr.scatter(target, mi.ArrayXf(row), dr.arange(UInt32, shape.numel()))
    dr.eval(targets)
    interrupt.check()
    return [target.torch().reshape(*shape, -1) for target in targets]


def gradients(inputs: list[Row], objective: Callable[[], Float]) -> list[Row]:
    """Lane by lane."""
    dr.enable_grad(inputs)
    dr.backward_from(objective())
    return [[dr.grad(value) for value in row] for row in inputs]


class _Pixelwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., list[Row]], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.function, shape = function, tensors[0].shape[:-1]
        ctx.save_for_backward(*tensors)
        pixel = dr.arange(UInt32, shape.numel())
        return tuple(store(function(*(load(tensor, pixel) for tensor in tensors)), shape))

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        shape, needed = outer[0].shape[:-1], ctx.needs_input_grad[1:]
        pixel = dr.arange(UInt32, shape.numel())
        rows = [load(tensor, pixel) for tensor in ctx.saved_tensors]

        def objective() -> Float:
            pairs = zip(ctx.function(*rows), outer, strict=True)
            return sum(a * b for row, grad in pairs for a, b in zip(row, load(grad, pixel), strict=False))

        found = iter(store(gradients([row for row, need in zip(rows, needed, strict=True) if need], objective), shape))
        return None, *(next(found) if need else None for need in needed)


def pixelwise(function: Callable[..., list[Row]], *tensors: Tensor) -> tuple[Tensor, ...]:
    """`function` takes a row of each tensor, and returns a row of each result."""
    return _Pixelwise.apply(function, *tensors)
